"""What the store keeps of a step beside its version: all that a report needs, and that changes no score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalstack.core.cases import Case, as_label
from evalstack.core.results.direction import Direction
from evalstack.core.versions import in_sample


@dataclass(frozen=True)
class ReviewQueue:
    """The cases that go to people: whole clusters, drawn by hash, so that the same data gives the same queue."""

    share: float
    salt: str
    cluster_field: str | None

    def holds(self, case: Case) -> bool:
        return self.draws(as_label(case.fields.get(self.cluster_field or "")) or case.id)

    def draws(self, cluster_or_id: str) -> bool:
        return in_sample(cluster_or_id, self.share, self.salt)


@dataclass(frozen=True)
class ReviewQuestion:
    """What a person is asked, to give the label that a judge's score is compared with."""

    guide: str
    scale: dict[str, Any]  # as a spec would give it
    is_share: bool  # the judge's value is a share, and a person says whether it is all
    calls_are_context: bool = False  # the judge reads `tool_calls` only as a part of the conversation


@dataclass(frozen=True)
class StepSettings:
    """The column `steps.settings`. A new field needs a default, which then stands for it in earlier runs."""

    name: str
    after: Sequence[str]  # the names of the steps whose results it reads
    trials: int
    inputs: Mapping[str, Sequence[str]]  # for each of its fields, the kind and the name of the source
    families: Sequence[str] = ()  # of its models
    queue: ReviewQueue | None = None

    # The rest is of metrics only.
    kind: str = ""  # the name of a built-in metric, or `python`
    signature: str = ""
    floor: float = 0  # the lowest value that it can give
    scale: tuple[float, float] | None = None  # the judge's own, from which values were brought to 0 to 1
    parts: dict[str, float] = field(default_factory=dict)  # of a composite, with their shares
    pass_at: float | None = None
    when: str | None = None
    undirected: Sequence[str] = ()  # the metrics that `when` reads, of which nothing says which way is better
    sample: float | None = None
    sample_filled: bool = False  # the sample was too small for a gate, and so was made larger
    screen: Sequence[str] = ()  # the names of its signals
    review: ReviewQuestion | None = None
    random_labels: Sequence[str] = ()  # the columns whose labels are a random sample
    lower_is_better: bool = False
    answer_columns: Sequence[str] = ()  # those of the data that it takes for an answer, an outcome or a label of one
    needs_calls: bool = False  # it would take the silence of a function or a service for "no call was made"

    @property
    def direction(self) -> Direction:
        return Direction(self.lower_is_better, self.pass_at)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "StepSettings":
        queue, review, scale = stored.get("queue"), stored.get("review"), stored.get("scale")
        nested: dict[str, Any] = {
            "queue": queue and ReviewQueue(**queue),
            "review": review and ReviewQuestion(**review),
            "scale": scale and tuple(scale),
        }
        return cls(**stored | nested)
