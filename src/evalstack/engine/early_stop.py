"""`--stop-early`: cases are judged in a random order, until every gate on what is costly is decided."""

import threading
from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from evalstack.core.errors import invalid
from evalstack.core.files import shown
from evalstack.core.scores import CHOSEN, LOST, TOLERANCE, Score
from evalstack.datasets.dataset import Dataset
from evalstack.engine.compiler.plan import Plan, Step
from evalstack.engine.executors import is_light
from evalstack.engine.run_results import RunResults
from evalstack.reports.comparisons.baseline import STOPPED_EARLY
from evalstack.reports.evidence import EarlyVerdict, EarlyVerdicts
from evalstack.specs.sections import Gate
from evalstack.stats.betting import ALPHA, Bet
from evalstack.tasks.metric import Metric

_LOOK_AHEAD = 500


@dataclass
class _Wager:
    """On a gate's `min` or `max`, or on its `max_skipped`: the cases that were seen must show that for all, too."""

    step: Step
    metric: Metric
    rule: str
    limit: float

    def begin(self, size: int, alpha: float) -> None:
        self.bet = Bet(size, self._scaled(self.limit), alpha)

    def see(self, trials: list[Score]) -> None:
        """A case that says nothing of the rule is worth the threshold itself, which favours neither verdict."""
        values = self._losses(trials) if self.rule == "max_skipped" else self._values(trials)
        self.bet.see(self._scaled(fmean(values) if values else self.limit))

    def _values(self, trials: list[Score]) -> list[float]:
        pass_at = self.metric.pass_at
        values = (score.value for score in trials if score.value is not None)
        return [value if pass_at is None else value >= pass_at - TOLERANCE for value in values]

    def _losses(self, trials: list[Score]) -> list[float]:
        return [score.skip_cause in LOST for score in trials if score.skip_cause not in CHOSEN]

    def _scaled(self, value: float) -> float:
        floor = self.metric.floor if self.metric.pass_at is None and self.rule != "max_skipped" else 0
        share = (value - floor) / (1 - floor)
        return share if self.rule == "min" else 1 - share


class EarlyStop:
    def __init__(self, plan: Plan) -> None:
        self.plan, self._lock = plan, threading.Lock()
        self.costly: set[str] = set()  # and the steps that wait for such a one
        for step in plan.steps:
            if not is_light(step) or not self.costly.isdisjoint(step.after):
                self.costly.add(step.name)
        self._wagers = [
            wager for gate in plan.stack.spec.gates for step in plan.steps for wager in self._on(gate, step)
        ]
        if not self._wagers:
            fix = "It needs a `min` or `max` gate on a judge, or on the outputs of a target."
            raise invalid(shown(plan.stack.path), "--stop-early has nothing to decide.", fix)
        if _has_uneven_trials(plan.stack.dataset):
            what = "--stop-early draws rows, and would overweigh the cases that have more trials than others."
            raise invalid(shown(plan.stack.path), what, "Run without it.")
        for wager in self._wagers:
            wager.begin(len(plan.stack.dataset), ALPHA / len(self._wagers))

    @property
    def is_decided(self) -> bool:
        return all(wager.bet.verdict is not None for wager in self._wagers)

    def verdicts(self) -> EarlyVerdicts:
        return {
            (w.metric.label, w.step.target, w.rule, w.limit): EarlyVerdict(w.bet.verdict, w.bet.seen)
            for w in self._wagers
            if w.bet.verdict is not None
        }

    def update(self, results: RunResults, step: Step) -> None:
        """Strictly in the shuffled order: failures may be slower, so the order of arrival would flatter."""
        with self._lock:
            for wager in (wager for wager in self._wagers if wager.step is step):
                while wager.bet.verdict is None and self._advance(results, wager):
                    pass

    def skip_the_rest(self, results: RunResults) -> None:
        skipped = Score.skipped(STOPPED_EARLY, "stop_early")
        for step in (step for step in self.plan.steps if step.name in self.costly and step.layer):
            for chunk in self.plan.chunks:
                done = results.filled(step, chunk)
                records = zip(chunk, self.plan.stack.dataset.records(chunk), strict=True)
                slots = [
                    (at, trial)
                    for at, record in records
                    for trial in (range(step.trials) if step.trials else [record.trial])
                ]
                results.add(step, [(slot, None, skipped) for slot in slots if slot not in done])

    def _advance(self, results: RunResults, wager: _Wager) -> bool:
        """Whether there may be more. An error is no evidence either way, so nothing after it counts."""
        ahead = range(wager.bet.seen, min(wager.bet.seen + _LOOK_AHEAD, wager.bet.size))
        by_case: dict[int, list[Score]] = {}
        for (position, _), score in results.scores(wager.step.name, ahead).items():
            by_case.setdefault(position, []).append(score)
        for position in ahead:
            trials = by_case.get(position, [])
            if len(trials) < (wager.step.trials or 1) or any(score.status == "error" for score in trials):
                return False
            wager.see(trials)
        return True

    def _on(self, gate: Gate, step: Step) -> list[_Wager]:
        metric = step.work
        if step.name not in self.costly or not isinstance(metric, Metric) or not gate.covers(metric.label, step.target):
            return []
        if gate.max_drop is not None or gate.min_trials is not None or (metric.is_corpus and metric.pass_at is None):
            what = f"--stop-early decides only `min` and `max` gates on means, which that on `{metric.label}` is not."
            raise invalid(shown(self.plan.stack.path), what, "Run without it.")
        bounds = [rule for rule in ("min", "max") if getattr(gate, rule) is not None]
        return [_Wager(step, metric, rule, getattr(gate, rule)) for rule in (*bounds, "max_skipped") if bounds]


def _has_uneven_trials(dataset: Dataset) -> bool:
    if not dataset.columns.stored_name("trial"):
        return False
    trials = Counter(record.id for record in dataset.records(range(len(dataset))))
    return len(set(trials.values())) > 1
