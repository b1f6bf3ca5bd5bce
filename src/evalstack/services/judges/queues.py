"""The review queues of all runs: how far each is, and what its labels say of the judges."""

from dataclasses import dataclass
from datetime import datetime

from evalstack.labels.reviewing.progress import GivenLabels, Progress
from evalstack.registry.connection.store import Store
from evalstack.registry.queues import runs_with_queues
from evalstack.registry.records import StoredRun
from evalstack.registry.run_data import runs
from evalstack.reports.queue_results import QueueResult, queue_results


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


def list_queues(store: Store) -> list[Queue]:
    """Every queue that holds an output, newest first, however old its run."""
    known = GivenLabels(store)
    queues = (Queue.of(run, Progress.of(run, known)) for run in runs_with_queues(store))
    return [queue for queue in queues if queue.size]


def show_queue(store: Store, run: str) -> Queue:
    """One run's queue, which may be empty."""
    found = runs.find(store, run)
    return Queue.of(found, Progress.of(found, GivenLabels(store)))


def results_so_far(store: Store, run: str) -> list[QueueResult]:
    """Each judge's agreement with the queue's labels, and its corrected rate. No model is called."""
    return queue_results(store, runs.find(store, run))
