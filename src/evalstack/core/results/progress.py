"""How far a step has come, as the terminal shows it and the store keeps it."""

from dataclasses import dataclass, field
from typing import TypedDict


@dataclass
class Tally:
    """Counts of results: of one save, one task or a whole step."""

    done: int = 0
    computed: int = 0
    reused: int = 0
    errors: int = 0
    cost_usd: float = 0
    seconds: float = 0  # that a worker took

    def add(self, other: "Tally") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


class BatchProgress(TypedDict):
    """A batch that a step waits for."""

    id: str | None  # the provider's, once it has one
    model: str
    status: str
    done: int
    total: int


@dataclass(frozen=True)
class StepProgress:
    """How many of a step's results are in, and what they have cost so far."""

    step: str
    total: int
    done: int
    reused: int
    errors: int
    cost_usd: float
    batches: list[BatchProgress] = field(default_factory=list)
