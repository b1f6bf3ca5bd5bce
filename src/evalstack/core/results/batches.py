"""The record of a batch of requests at a provider, and where such records are kept."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from evalstack.core.results.outcomes import Outcome


@dataclass
class BatchRecord:
    """A batch at a provider, as the store keeps it."""

    name: str  # ours, which exists before the provider's
    model_version: str
    model: str
    endpoint: str | None  # without credentials
    size: int
    created_at: datetime
    provider_id: str | None = None
    files: list[str] = field(default_factory=list)  # what the provider still keeps of it; the upload comes first
    is_cancelled: bool = False
    is_collected: bool = False  # the replies are in its rows


@dataclass(frozen=True)
class BatchRow:
    """One request in a batch."""

    batch: str
    position: int
    key: bytes  # of the request. Unlike a call's key, it is the same for every trial
    sent: dict[str, Any]  # the parameters that were sent, and any messages after the request's own


class BatchLog(Protocol):
    """It keeps a row until its reply has become a call, and so each reply is used once."""

    def pending(self, model_version: str) -> list[BatchRecord]:
        """The batches that other runs have sent, or were sending when they ended."""

    def held_by_earlier_runs(self, model_version: str) -> dict[bytes, int]:
        """The keys of rows that runs still at work are waiting for, each with its run.

        Only runs that began before this one count, so that no two wait for each other.
        """

    def is_at_work(self, run: int) -> bool:
        """Whether this is another run, and still running."""

    def provider_ids(self) -> list[str]:
        """Of all the batches that it knows."""

    def usable_rows(self, batch: BatchRecord) -> list[BatchRow]:
        """The rows whose replies this run may take."""

    def add(self, batch: BatchRecord, rows: Sequence[BatchRow], known: Collection[str]) -> set[str]:
        """Store a batch, unless others than the `known` ones hold any of its requests. Returns their names."""

    def is_being_sent(self, names: Collection[str]) -> bool:
        """Whether a run that is still at work has yet to hand one of these batches to its provider."""

    def save(self, batch: BatchRecord) -> None:
        """Keep its id, its files and whether it was cancelled."""

    def take_over(self, batch: BatchRecord) -> None:
        """Make it this run's, so that cancelling this run cancels it."""

    def keep_replies(self, batch: BatchRecord, outcomes: Mapping[int, Outcome]) -> None:
        """Mark it as collected, and drop the rows that have no reply. Only the first to do so has an effect."""

    def replies(self, batch: BatchRecord) -> dict[int, Outcome] | None:
        """By position. None until it has been collected."""

    def remove(self, rows: Collection[BatchRow]) -> None: ...
