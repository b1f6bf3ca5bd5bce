"""What a metric says of one case, and what a target answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

from evalstack.core.messages.answers import with_bare_answers
from evalstack.core.results.calls import Call

Status: TypeAlias = Literal["scored", "skipped", "error"]
SkipCause: TypeAlias = Literal["when", "sample", "stop_early", "passed", "output", "data"]

TOLERANCE = 1e-9  # so that nine of ten meets 0.9, whatever the rounding

CHOSEN: tuple[SkipCause, ...] = ("when", "sample")  # the spec never meant to score the case
PASSED: SkipCause = "passed"  # it passed the metric that `when` reads, and so needs no score
LOST: tuple[SkipCause, ...] = ("output", "data")  # the system's own output left it out, or it has nothing to score


@dataclass(slots=True)
class Score:
    """Scored, skipped and error are different things: only a scored case has a value."""

    value: float | None
    reason: str | None = None
    details: Mapping[str, Any] | None = None  # may quote the case
    counts: Mapping[str, float] | None = None  # sufficient statistics, summed over the cases of a report
    status: Status = "scored"
    skip_cause: SkipCause | None = None
    calls: Sequence[Call] = ()

    @classmethod
    def skipped(cls, reason: str, cause: SkipCause = "data") -> Self:
        return cls(None, reason, status="skipped", skip_cause=cause)

    @classmethod
    def error(cls, reason: str) -> Self:
        return cls(None, reason, status="error")


@dataclass(slots=True)
class Output:
    """The fields that a target adds to a case, or why it could not."""

    fields: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None
    calls: Sequence[Call] = ()

    def __post_init__(self) -> None:
        self.fields = with_bare_answers(self.fields)

    @property
    def status(self) -> str:
        return "produced" if self.error is None else "error"
