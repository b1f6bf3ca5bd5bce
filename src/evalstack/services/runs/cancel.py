"""`cancel`: stopping a run from any process that can reach its store."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from evalstack.core.results.batches import BatchRecord
from evalstack.registry.connection.store import Store
from evalstack.registry.model_calls.batches import SqlBatchLog
from evalstack.registry.run_data import runs

_WAIT_SECONDS = 12
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class CancelledBatch:
    """A batch of a run that was asked to stop."""

    id: str | None  # the provider's
    problem: str | None  # why it may still be at work


@dataclass(frozen=True)
class Cancellation:
    """What came of asking a run to stop."""

    run: str
    was_running: bool
    status: str  # still `running` where its process has not answered in time
    batches: list[CancelledBatch]


def cancel(store_url: str | None, name: str) -> Cancellation:
    """Ask a run to stop, and wait until it has. What it computed is kept."""
    with closing(Store.read(store_url)) as store:
        run = runs.find(store, name)
        was_running = runs.status_of(run) == "running"
        log = SqlBatchLog(store, run.number)
        at_first = log.uncollected()
        if was_running:
            runs.request_cancel(store, run.number)
        status = _status_once_stopped(store, run.number)
        return Cancellation(run.id, was_running, status, _cancel_batches(log, at_first, Path(run.spec_path)))


def _status_once_stopped(store: Store, run: int) -> str:
    """Still `running` where it has not stopped in time."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        status = runs.status_of(runs.by_number(store, run))
        if status != "running" or time.monotonic() >= deadline:
            return status
        time.sleep(_POLL_SECONDS)


def _cancel_batches(log: SqlBatchLog, at_first: list[BatchRecord], spec: Path) -> list[CancelledBatch]:
    """A live run cancels its own. This is for one that was killed or interrupted, or could not."""
    problems = {}
    if left := log.uncollected():
        from evalstack.services.runs.cancel_batches import cancel_batches

        problems = cancel_batches(log, left, spec)
    records = {record.name: record for record in (*at_first, *left)}
    return [
        CancelledBatch(record.provider_id, None if record.is_cancelled else problems.get(name))
        for name, record in records.items()
    ]
