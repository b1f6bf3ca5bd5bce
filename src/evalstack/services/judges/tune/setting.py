"""The judge that is tuned, with its labels and the means to make candidates of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from evalstack.core.disk.files import shown
from evalstack.core.errors import invalid, suggest
from evalstack.labels.held_out import HeldOut
from evalstack.labels.levels import Levels
from evalstack.labels.outputs import JudgeLabels
from evalstack.registry.connection.store import Store
from evalstack.specs.loader import Stack
from evalstack.specs.variants import Variants, WrittenMetric
from evalstack.specs.wiring import WiredMetric
from evalstack.tasks.judging.judge import Judge


@dataclass(frozen=True)
class Proposal:
    """A candidate that has yet to be tested."""

    name: str
    changes: Mapping[str, Any]  # to the present judge's options, as YAML has them. None removes one
    wired: WiredMetric


@dataclass(frozen=True)
class Setting:
    """One judge of a spec, and all that is known of it before any call."""

    stack: Stack
    variants: Variants
    held: HeldOut
    written: WrittenMetric

    @classmethod
    def of(cls, stack: Stack, variants: Variants, store: Store, metric: str | None) -> Self:
        """Without `metric`, the spec's one judge that has labels."""
        judges = {wired.id: wired for wired in stack.metrics if isinstance(wired.metric, Judge)}
        if metric is not None and metric not in judges:
            raise invalid("--metric", f"This spec has no judge `{metric}`.", suggest(metric, judges))
        known = (JudgeLabels.read(wired, stack, store) for wired in judges.values() if metric in (None, wired.id))
        labelled = [judge for judge in known if judge and judge.labelled]
        if not labelled:
            what = f"`{metric}` has no labels by people." if metric else "No judge of this spec has labels by people."
            fix = "Name a column under `human.labels`, or use `evalstack review`. Labels by a model do not count."
            raise invalid(shown(stack.path), what, fix)
        if len(labelled) > 1:
            names = ", ".join(judge.wired.id for judge in labelled)
            raise invalid(shown(stack.path), "Several judges have labels.", f"Name one with --metric: {names}.")
        return cls(stack, variants, HeldOut(labelled[0]), variants.written(labelled[0].wired.id))

    @property
    def wired(self) -> WiredMetric:
        return self.held.judge.wired

    @property
    def judge(self) -> Judge:
        assert isinstance(self.wired.metric, Judge)
        return self.wired.metric

    def levels(self, pass_at: float | None = None) -> Levels:
        """On which the present judge is counted, or a candidate with this threshold."""
        labelling = self.held.judge.labelling
        pass_at = self.judge.pass_at if pass_at is None else pass_at
        return Levels(labelling, 1 if pass_at is None and labelling.is_share else pass_at)

    def propose(self, name: str, changes: Mapping[str, Any], source: str = "") -> Proposal:
        """A candidate under an id of its own, so that the judge's numbered versions stay those that were used."""
        words = " ".join(re.findall(r"[\w.-]*\w", name))
        trial = self.written.changed({**changes, "id": f"{self.wired.id[:40]}/{words[-50:]}", "screen": None})
        return Proposal(name, changes, self.variants.wired(trial, source or name))
