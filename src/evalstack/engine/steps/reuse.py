"""Which stored results a run may reuse. A cache never hides a change."""

from dataclasses import dataclass

from evalstack.engine.compiler.plan import Step
from evalstack.tasks.metric import Metric
from evalstack.tasks.targets.base import Target


@dataclass(frozen=True)
class Reuse:
    """What a run was told of reusing earlier results."""

    fresh: bool = False
    fresh_targets: bool = False
    resumed: frozenset[int] = frozenset()  # runs whose work counts as this run's own

    def runs_for(self, step: Step) -> frozenset[int] | None:
        """The runs whose results the step may take; None for all."""
        if isinstance(step.work, Metric) and not step.work.is_reusable:
            return frozenset()
        is_live = isinstance(step.work, Target) and (step.work.is_live or self.fresh_targets)
        return self.resumed if self.fresh or is_live else None
