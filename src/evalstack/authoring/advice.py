"""Advice along the decision path. None of it stops a run."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evalstack.authoring.profile import Profile
from evalstack.specs.checks.screens import has_two_verdicts, why_all_are_judged
from evalstack.specs.loader import Stack
from evalstack.specs.sections import Gate
from evalstack.stats.significance import Z
from evalstack.tasks.judging.scales import Scale
from evalstack.tasks.metric import Metric
from evalstack.tasks.metrics.rubric import Rubric
from evalstack.tasks.targets.python import PythonTarget

_CLOSENESS = {"similarity", "bertscore", "answer_similarity"}
_OVERLAP = {"bleu", "rouge", "chrf"}
_SEE_NUMBERS = {"numeric", "math", "exact_match", "contains"}
_EXACT = {
    "letter": "choice",
    "expression": "math",
    "label": "classification",
    "number": "numeric",
    "json": "json_fields",
    "short": "exact_match",
}
_READ_FROM_PROSE = {"json_fields", "choice", "math"}
_VAGUE = re.compile(
    r"\b(good|great|nice|quality|appropriate|helpful|useful|excellent|acceptable|fine|best|better)\b", re.IGNORECASE
)
_BLEU_WORDS = 4
_WORTH_A_SCREEN = 1000  # cases: its pilot and its audit take 500
_PAIRS_PER_DROP = 7.85 * 0.1  # to find a drop four times in five, when a tenth of the pairs differ


@dataclass(frozen=True)
class Advice:
    """One suggestion for a spec, with its reason."""

    topic: str
    reason: str
    lines: str = ""  # to add to the spec


def advise(stack: Stack, is_calibrated: Callable[[str], bool]) -> list[Advice]:
    """All advice on a spec and its data. `is_calibrated` takes the hash of a judge's version."""
    return list(dict.fromkeys(_Adviser(stack, is_calibrated).advice()))


class _Adviser:
    def __init__(self, stack: Stack, is_calibrated: Callable[[str], bool]) -> None:
        self.stack, self.is_calibrated, self.profile = stack, is_calibrated, Profile.of(stack.dataset)
        self.metrics: dict[str, Metric] = {wired.id: wired.metric for wired in stack.metrics}
        self.kinds = {metric.name for metric in self.metrics.values()}
        self.judges = [metric for metric in self.metrics.values() if metric.lineage.judge]

    def advice(self) -> list[Advice]:
        return [
            *self._missing_layers(),
            *self._needless_judge(),
            *self._unfit_checks(),
            *self._weak_signals(),
            *self._judges(),
            *self._screens(),
            *self._gates(),
        ]

    def _missing_layers(self) -> Iterator[Advice]:
        targets = (wired.target for wired in self.stack.targets)
        declared = (target.provides() for target in targets if not isinstance(target.system, PythonTarget))
        fields = self.profile.fields.union(*declared)
        if "contexts" in fields and "faithfulness" not in self.kinds:
            yield Advice(
                "faithfulness",
                "Nothing checks that the answers keep to their contexts. A made-up answer can look right.",
                "rag:\n  - faithfulness",
            )
        if "tool_calls" in fields and "task_completion" not in self.kinds:
            yield Advice(
                "completion",
                "The system calls tools, and nothing checks that the task got done. The right steps can still fail.",
                "agent:\n  - task_completion  # a judge; or {field: ...} for a recorded outcome",
            )

    def _needless_judge(self) -> Iterator[Advice]:
        exact = _EXACT.get(self.profile.references or "")
        would_do = exact and (self.profile.outputs_are_short or exact in _READ_FROM_PROSE)
        rubrics = [judge for judge in self.judges if isinstance(judge, Rubric) and judge.reference and not judge.when]
        if rubrics and would_do and self.kinds.isdisjoint(_EXACT.values()):
            yield Advice(
                "exact check",
                "Each answer has one correct value, which an exact check scores for free and without a judge's errors. "
                f"`{rubrics[0].label}` could take only the rest, with `when: {exact} < 1`.",
                f"objective:\n  - {exact}",
            )

    def _unfit_checks(self) -> Iterator[Advice]:
        if self.profile.references == "expression" and "numeric" in self.kinds and "math" not in self.kinds:
            yield Advice(
                "expressions",
                "Some references are expressions, on which `numeric` has errors. `math` compares them.",
                "objective:\n  - math",
            )
        if "bleu" in self.kinds and "chrf" not in self.kinds and self.profile.usual_words < _BLEU_WORDS:
            yield Advice(
                "short texts",
                "BLEU counts runs of four words, and most of these texts are shorter. "
                "Where all are, it is 0 even for perfect answers. `chrf` counts characters.",
                "objective:\n  - chrf",
            )
        if self.profile.references == "letter" and "contains" in self.kinds and "choice" not in self.kinds:
            yield Advice(
                "letters",
                "The references are letters, and `contains` passes any answer that mentions the right one.",
                "objective:\n  - choice",
            )

    def _weak_signals(self) -> Iterator[Advice]:
        if self.judges:
            return
        profile, has_closeness = self.profile, bool(self.kinds & _CLOSENESS)
        if profile.references == "open" and self.kinds & _OVERLAP and not has_closeness:
            yield Advice(
                "overlap alone",
                "Word overlap is the only signal on open text. "
                "It punishes a right answer in other words, and rewards a wrong one in the same.",
                "judge:\n  - use: correctness",
            )
        if (share := profile.share_with_numbers) >= 0.3 and has_closeness and self.kinds.isdisjoint(_SEE_NUMBERS):
            yield Advice(
                "numbers",
                f"{share:.0%} of the references hold a number, and similarity hardly tells 30 from 300.",
                "objective:\n  - numeric",
            )

    def _judges(self) -> Iterator[Advice]:
        source = self.stack.spec.dataset
        for judge in self.judges:
            if isinstance(judge, Rubric) and _is_vague(judge):
                yield Advice(
                    "vague rubric",
                    f"Two people would not apply the criteria of `{judge.label}` alike, and so neither will a judge. "
                    "Say what to look for.",
                    "scale:\n  fail: It misses a step that the question asks about.\n  pass: It covers each one.",
                )
            if (source.sql or source.traces) and not judge.sample and not judge.when:
                yield Advice(
                    "sampling",
                    f"`{judge.label}` judges all production traffic, so its bill grows with that. "
                    "A sample gives nearly the same figure.",
                    f"sample: 0.05  # under {judge.label}",
                )

    def _screens(self) -> Iterator[Advice]:
        stack = self.stack
        for judge in self.metrics.values():
            gates = [gate for gate in stack.spec.gates if gate.metric == judge.label]
            obstacle = why_all_are_judged(judge.label, stack.metrics, gates)
            judged = len(stack.dataset) * stack.spec.repeats * (judge.sample or 1)
            is_hosted = judge.lineage.judge and judge.remote_models()
            would_pay = is_hosted and judged >= _WORTH_A_SCREEN and has_two_verdicts(judge)
            if judge.screen and obstacle:
                yield Advice("idle screen", f"The screen of `{judge.label}` will spare nothing, since {obstacle}.")
            elif would_pay and not (judge.screen or obstacle) and (lines := self._screen_lines(judge)):
                yield Advice(
                    "screen",
                    f"`{judge.label}` judges up to {judged:,.0f} cases. Cheaper metrics could settle the clear ones, "
                    "and the figure would still estimate the judge's own.",
                    lines,
                )

    def _screen_lines(self, judge: Metric) -> str | None:
        """A signal must have a value wherever the judge has one, and a comparison's must be of both its answers."""
        others = (wired for wired in self.stack.metrics if not (wired.waits_for or wired.metric.when))
        cheap = [wired.id for wired in others if not (wired.metric.remote_models() or wired.metric.sample)]
        if judge.compared() and not set(judge.compared().values()) <= set(self.stack.target_names):
            return None
        if cheap:
            return f"screen: [{', '.join(cheap)}]  # under {judge.label}"
        if "reference" in self.profile.fields and self.metrics.keys().isdisjoint({"token_f1", "contains"}):
            return f"screen: [token_f1, contains]  # under {judge.label}, with these two under `objective`"
        return None

    def _gates(self) -> Iterator[Advice]:
        for gate in self.stack.spec.gates:
            metric = self.metrics[gate.metric]
            if (judge := metric.lineage.judge) and not self.is_calibrated(judge.hash):
                yield Advice(
                    "calibration",
                    f"`{gate.metric}` decides a gate, and was never set against people's labels. "
                    "Label some cases, then run `evalstack calibrate`.",
                    f"human:\n  sample: 0.1  # or labels: {{{gate.metric}: your_column}}",
                )
            cases = round(len(self.stack.dataset) * (metric.sample or 1))
            if 0 < cases < (needed := _cases_needed(gate)):
                yield Advice(
                    "too few cases",
                    f"With {cases:,} cases, chance has much of a say in the gate on `{gate.metric}`. "
                    f"It takes about {needed:,} to tell anything.",
                )


def _is_vague(rubric: Rubric) -> bool:
    criteria = rubric.criteria or ""
    if not criteria or "{{" in criteria or not isinstance(rubric.scale, Scale) or rubric.scale.descriptions:
        return False
    return len(criteria.split()) < (12 if _VAGUE.search(criteria) else 4)


def _cases_needed(gate: Gate) -> int:
    """For the interval of a perfect run to clear `min`, and for a drop of five times `max_drop` to show."""
    for_min = Z**2 * gate.min / (1 - gate.min) if gate.min is not None and 0 < gate.min < 1 else 0
    for_drop = _PAIRS_PER_DROP / max(5 * gate.max_drop, 0.1) ** 2 if gate.max_drop is not None else 0
    return math.ceil(max(for_min, for_drop))
