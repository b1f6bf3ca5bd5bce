"""A metric is one declaration. Its options, version, signature and reference page all derive from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

from evalstack.core.cases import Fields
from evalstack.core.errors import Halt, Skip, describe
from evalstack.core.results.scores import Score
from evalstack.tasks.metric_hooks import Estimate, MetricHooks, Need, Totals

if TYPE_CHECKING:
    from evalstack.models.gateway import Session

__all__ = ["Estimate", "Layer", "Metric", "Need", "Totals", "outcome_of"]

Layer: TypeAlias = Literal["objective", "judge", "rag", "agent", "composite"]


class Metric(MetricHooks):
    """The base of every metric. A new one has a `name`, says what it `needs`, and writes one method, `score`.

        class EndsWith(Metric):
            name = "ends_with"
            needs = ("output",)
            suffix: str  # a field is an option in YAML

            def score(self, case):
                return case["output"].endswith(self.suffix)

    All else is optional, and is listed in `MetricHooks`.
    """

    name: ClassVar[str]  # by which a spec asks for it
    needs: ClassVar[tuple[Need, ...]] = ("output", "reference")  # the fields of a case that it is given
    layer: ClassVar[Layer] = "objective"  # the section of a spec in which it usually stands

    def score(self, case: Fields) -> Score | float:
        """Score one case, from 0 to 1. Raise Skip where the metric has no meaning for it."""
        raise NotImplementedError

    # Optional, in place of `score`.

    def score_all(self, cases: Sequence[Fields]) -> list[Score]:
        """Score several cases. Write this where a batch is faster than its cases one by one."""
        scores = []
        for case in cases:
            try:
                score = self.score(case)
                scores.append(score if isinstance(score, Score) else Score(float(score)))
            except Exception as error:
                scores.append(outcome_of(error))
        return scores

    async def assess(self, case: Fields, session: Session) -> Score:
        """Score one case by calling models. Write this for a metric that has `remote_models`."""
        raise NotImplementedError

    @classmethod
    def for_options(cls, options: Mapping[str, Any]) -> type[Metric]:
        """The class that scores with these options, for a metric that has several ways to work."""
        return cls


def outcome_of(error: BaseException) -> Score:
    """The score that an exception stands for: skipped or an error. A Halt is raised again, to stop the run."""
    if isinstance(error, Halt):
        raise error
    return Score.skipped(str(error)) if isinstance(error, Skip) else Score.error(describe(error))
