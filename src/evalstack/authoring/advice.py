"""Advice along the decision path. None of it stops a run."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evalstack.authoring.profile import Profile
from evalstack.specs.loader import Stack
from evalstack.stats.intervals import Z
from evalstack.tasks.metric import Metric
from evalstack.tasks.metrics.rubric import Rubric

_CLOSENESS = {"similarity", "bertscore", "answer_similarity"}
_EXACT = {"label": "classification", "number": "numeric", "json": "json_fields", "short": "exact_match"}
_VAGUE = re.compile(
    r"\b(good|great|nice|quality|appropriate|helpful|useful|excellent|acceptable|fine|best|better)\b", re.IGNORECASE
)
_PAIRS_PER_DROP = 7.85 * 0.1  # to find a drop four times in five, when a tenth of the pairs differ


@dataclass(frozen=True)
class Advice:
    topic: str
    reason: str
    lines: str = ""  # to add to the spec


class Adviser:
    def __init__(self, stack: Stack, is_calibrated: Callable[[str], bool]) -> None:
        self.stack, self.is_calibrated, self.profile = stack, is_calibrated, Profile.of(stack.dataset)
        self.metrics: dict[str, Metric] = {wired.id: wired.metric for wired in stack.metrics}
        self.kinds = {metric.name for metric in self.metrics.values()}
        self.judges = [metric for metric in self.metrics.values() if metric.lineage.judge]

    def advice(self) -> list[Advice]:
        return [*self._missing_layers(), *self._wrong_tools(), *self._judges(), *self._gates()]

    def _missing_layers(self) -> Iterator[Advice]:
        produced = {
            name
            for wired in self.stack.targets
            if not hasattr(wired.target, "python")
            for name in wired.target.provides()
        }
        fields = self.profile.fields | produced
        if "contexts" in fields and "faithfulness" not in self.kinds:
            reason = (
                "The answers have contexts, and nothing checks that they keep to them. A made-up answer can look right."
            )
            yield Advice("faithfulness", reason, "rag:\n  - faithfulness")
        if "tool_calls" in fields and "task_completion" not in self.kinds:
            reason = (
                "The system calls tools, and nothing checks that the task got done. The right steps can still fail."
            )
            yield Advice(
                "completion", reason, "agent:\n  - task_completion  # a judge; or {field: ...} for a recorded outcome"
            )

    def _wrong_tools(self) -> Iterator[Advice]:
        profile, exact = self.profile, _EXACT.get(self.profile.references or "")
        rubrics = [
            judge.label for judge in self.judges if isinstance(judge, Rubric) and judge.reference and not judge.when
        ]
        if (
            rubrics
            and exact
            and (profile.outputs_are_short or exact == "json_fields")
            and self.kinds.isdisjoint(_EXACT.values())
        ):
            reason = (
                "Each answer has one correct value, which an exact check scores for free and without a judge's "
                f"errors. `{rubrics[0]}` could take only the rest, with `when: {exact} < 1`."
            )
            yield Advice("exact check", reason, f"objective:\n  - {exact}")
        if (
            profile.references == "open"
            and self.kinds & {"bleu", "rouge", "chrf"}
            and not self.judges
            and self.kinds.isdisjoint(_CLOSENESS)
        ):
            reason = (
                "Word overlap is the only signal on open text. It punishes a right answer in other words, and "
                "rewards a wrong one in the same."
            )
            yield Advice("overlap alone", reason, "judge:\n  - use: correctness")
        if (
            profile.share_with_numbers >= 0.3
            and self.kinds & _CLOSENESS
            and not self.judges
            and self.kinds.isdisjoint({"numeric", "exact_match", "contains"})
        ):
            reason = (
                f"{profile.share_with_numbers:.0%} of the references hold a number, and similarity hardly tells "
                "30 from 300."
            )
            yield Advice("numbers", reason, "objective:\n  - numeric")

    def _judges(self) -> Iterator[Advice]:
        source = self.stack.spec.dataset
        for judge in self.judges:
            criteria = (
                (judge.criteria or "")
                if isinstance(judge, Rubric) and not getattr(judge.scale, "descriptions", True)
                else ""
            )
            if criteria and "{{" not in criteria and len(criteria.split()) < (12 if _VAGUE.search(criteria) else 4):
                reason = (
                    f"Two people would not apply the criteria of `{judge.label}` alike, and so neither will a "
                    "judge. Say what to look for."
                )
                yield Advice(
                    "vague rubric",
                    reason,
                    "scale:\n  fail: It misses a step that the question asks about.\n  pass: It covers each one.",
                )
            if (source.sql or source.traces) and not judge.sample and not judge.when:
                reason = (
                    f"`{judge.label}` judges all production traffic, so its bill grows with that. A sample gives "
                    "nearly the same figure."
                )
                yield Advice("sampling", reason, f"sample: 0.05  # under {judge.label}")

    def _gates(self) -> Iterator[Advice]:
        for gate in self.stack.spec.gates:
            metric = self.metrics[gate.metric]
            if (judge := metric.lineage.judge) and not self.is_calibrated(judge.hash):
                reason = (
                    f"`{gate.metric}` decides a gate, and was never set against people's labels. Label some "
                    "cases, then run `evalstack calibrate`."
                )
                yield Advice(
                    "calibration", reason, "human:\n  sample: 0.1  # or labels: {" + f"{gate.metric}: your_column}}"
                )
            cases = round(len(self.stack.dataset) * (metric.sample or 1))
            margin = gate.min is not None and 0 < gate.min < 1 and Z**2 * gate.min / (1 - gate.min)
            needed = math.ceil(
                max(margin or 0, _PAIRS_PER_DROP / max(5 * gate.max_drop, 0.1) ** 2 if gate.max_drop is not None else 0)
            )
            if 0 < cases < needed:
                reason = (
                    f"With {cases:,} cases, chance has much of a say in the gate on `{gate.metric}`. It takes "
                    f"about {needed:,} to tell anything."
                )
                yield Advice("too few cases", reason)


def advise(stack: Stack, is_calibrated: Callable[[str], bool]) -> list[Advice]:
    return list(dict.fromkeys(Adviser(stack, is_calibrated).advice()))
