"""`--stop-early`: cases are judged in a random order, until every gate on what is costly is decided."""

import threading
from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from evalstack.core.disk.files import shown
from evalstack.core.errors import invalid
from evalstack.core.results.direction import reaches
from evalstack.core.results.scores import CHOSEN, LOST, Score
from evalstack.datasets.dataset import Dataset
from evalstack.engine.compiler.plan import Plan, Step
from evalstack.engine.steps.run_results import RunResults
from evalstack.engine.workers.executors import is_light
from evalstack.reports.comparisons.baseline import STOPPED_EARLY
from evalstack.reports.evidence import EarlyVerdict, EarlyVerdicts
from evalstack.specs.sections import Gate
from evalstack.stats.betting import ALPHA, BettingTest
from evalstack.tasks.metric import Metric

_LOOK_AHEAD = 500


@dataclass
class _RuleTest:
    """The sequential test of one rule of a gate: `min`, `max`, or the `max_skipped` that must hold beside them."""

    step: Step
    metric: Metric
    rule: str
    limit: float

    def begin(self, size: int, alpha: float) -> None:
        self.bet = BettingTest(size, self._scaled(self.limit), alpha)

    def see(self, trials: list[Score]) -> None:
        """A case that says nothing of the rule is worth the threshold itself, which favours neither verdict."""
        values = self._losses(trials) if self.rule == "max_skipped" else self._values(trials)
        self.bet.see(self._scaled(fmean(values) if values else self.limit))

    def _values(self, trials: list[Score]) -> list[float]:
        pass_at = self.metric.pass_at
        values = (score.value for score in trials if score.value is not None)
        return [value if pass_at is None else reaches(value, pass_at) for value in values]

    def _losses(self, trials: list[Score]) -> list[float]:
        return [score.skip_cause in LOST for score in trials if score.skip_cause not in CHOSEN]

    def _scaled(self, value: float) -> float:
        floor = self.metric.floor if self.metric.pass_at is None and self.rule != "max_skipped" else 0
        share = (value - floor) / (1 - floor)
        return share if self.rule == "min" else 1 - share


class EarlyStop:
    """Follows a run's scores, and says when every gate on its costly steps is decided."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self._lock = plan, threading.Lock()
        self.costly: set[str] = set()  # and the steps that wait for such a one
        for step in plan.steps:
            if not is_light(step) or not self.costly.isdisjoint(step.after):
                self.costly.add(step.name)
        self._tests = [
            test for gate in plan.stack.spec.gates for step in plan.steps for test in self._tests_of(gate, step)
        ]
        if not self._tests:
            fix = "It needs a `min` or `max` gate on a judge, or on the outputs of a target."
            raise invalid(shown(plan.stack.path), "--stop-early has nothing to decide.", fix)
        if _has_uneven_trials(plan.stack.dataset):
            what = "--stop-early draws rows, and would overweigh the cases that have more trials than others."
            raise invalid(shown(plan.stack.path), what, "Run without it.")
        for test in self._tests:
            test.begin(len(plan.stack.dataset), ALPHA / len(self._tests))

    @property
    def is_decided(self) -> bool:
        return all(test.bet.verdict is not None for test in self._tests)

    def verdicts(self) -> EarlyVerdicts:
        """The rules that are decided, each with how many cases that took."""
        return {
            (test.metric.label, test.step.target, test.rule, test.limit): EarlyVerdict(test.bet.verdict, test.bet.seen)
            for test in self._tests
            if test.bet.verdict is not None
        }

    def update(self, results: RunResults, step: Step) -> None:
        """Take in a step's new scores.

        Strictly in the shuffled order: failures may be slower, so the order of arrival would flatter.
        """
        with self._lock:
            for test in (test for test in self._tests if test.step is step):
                while test.bet.verdict is None and self._advance(results, test):
                    pass

    def skip_the_rest(self, results: RunResults) -> None:
        """Record every case that a costly metric has not scored as skipped for the early stop."""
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

    def _advance(self, results: RunResults, test: _RuleTest) -> bool:
        """Whether there may be more. An error is no evidence either way, so nothing after it counts."""
        ahead = range(test.bet.seen, min(test.bet.seen + _LOOK_AHEAD, test.bet.size))
        by_case: dict[int, list[Score]] = {}
        for (position, _), score in results.scores(test.step.name, ahead).items():
            by_case.setdefault(position, []).append(score)
        for position in ahead:
            trials = by_case.get(position, [])
            if len(trials) < (test.step.trials or 1) or any(score.status == "error" for score in trials):
                return False
            test.see(trials)
        return True

    def _tests_of(self, gate: Gate, step: Step) -> list[_RuleTest]:
        metric = step.work
        if step.name not in self.costly or not isinstance(metric, Metric) or not gate.covers(metric.label, step.target):
            return []
        if gate.max_drop is not None or gate.min_trials is not None or (metric.is_corpus and metric.pass_at is None):
            what = f"--stop-early decides only `min` and `max` gates on means, which that on `{metric.label}` is not."
            raise invalid(shown(self.plan.stack.path), what, "Run without it.")
        bounds = [rule for rule in ("min", "max") if getattr(gate, rule) is not None]
        return [_RuleTest(step, metric, rule, getattr(gate, rule)) for rule in (*bounds, "max_skipped") if bounds]


def _has_uneven_trials(dataset: Dataset) -> bool:
    if not dataset.columns.stored_name("trial"):
        return False
    trials = Counter(record.id for record in dataset.records(range(len(dataset))))
    return len(set(trials.values())) > 1
