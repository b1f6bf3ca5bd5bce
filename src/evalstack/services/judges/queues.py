"""The review queues of all runs: how far each is, and what its labels say of the judges."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from evalstack.labels.reviewing.progress import GivenLabels, Progress
from evalstack.registry.connection.store import Store
from evalstack.registry.queues import runs_with_queues
from evalstack.registry.records import StoredRun
from evalstack.registry.run_data import runs
from evalstack.reports.queue_results import QueueResult, queue_results

QUEUES_AT_ONCE = 25


@dataclass(frozen=True)
class Queue:
    """A run's queue in brief. Equal outputs count once."""

    run: str
    spec: str
    started_at: datetime
    judges: list[str]
    size: int
    labelled: int  # by anyone
    by_rater: dict[str, int]
    is_pruned: bool

    @property
    def is_open(self) -> bool:
        return self.labelled < self.size

    @classmethod
    def of(cls, run: StoredRun, progress: Progress) -> "Queue":
        judges = sorted({entry.asked.metric for entry in progress.given})
        counts = progress.size, progress.labelled, progress.by_rater
        return cls(run.id, run.spec, run.started_at, judges, *counts, is_pruned=bool(run.pruned_at))


@dataclass(frozen=True)
class QueueList:
    """One page of queues, newest first."""

    queues: list[Queue]
    older: int | None  # the `before` that gives the next page, if there is one
    has_any: bool  # whether any run has a queue, open or not


def list_queues(store: Store | None, *, finished: bool = False, before: int | None = None) -> QueueList:
    """The open queues or the finished ones, however old their runs. Only as many are read as fill the page."""
    if store is None:
        return QueueList([], None, has_any=False)
    known, queuing = GivenLabels(store), runs_with_queues(store)
    older = (run for run in queuing if before is None or run.number < before)
    read = ((run.number, Queue.of(run, Progress.of(run, known))) for run in older)
    wanted = ((number, queue) for number, queue in read if queue.size and queue.is_open != finished)
    found = list(islice(wanted, QUEUES_AT_ONCE + 1))
    page = dict(found[:QUEUES_AT_ONCE])
    has_any = bool(page) or any(Progress.of(run, known).size for run in queuing)
    return QueueList(list(page.values()), min(page) if len(found) > len(page) else None, has_any)


def show_queue(store: Store, run: str) -> Queue:
    """One run's queue, which may be empty."""
    found = runs.find(store, run)
    return Queue.of(found, Progress.of(found, GivenLabels(store)))


def results_so_far(store: Store, run: str) -> list[QueueResult]:
    """Each judge's agreement with the queue's labels, and its corrected rate. No model is called."""
    return queue_results(store, runs.find(store, run))
