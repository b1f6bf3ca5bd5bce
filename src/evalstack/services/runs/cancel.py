"""`cancel`: stopping a run from any process that can reach its store."""

import time
from contextlib import closing
from dataclasses import dataclass

from evalstack.registry import runs
from evalstack.registry.store import Store

_WAIT_SECONDS = 10
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Cancellation:
    run: str
    was_running: bool
    status: str  # still `running` where its process has not answered in time


def cancel(store_url: str | None, name: str) -> Cancellation:
    """Ask a run to stop, and wait until it has. What it computed is kept."""
    with closing(Store.read(store_url)) as store:
        run = runs.find(store, name)
        was_running = runs.status_of(run) == "running"
        if was_running:
            runs.request_cancel(store, run.number)
        deadline = time.monotonic() + _WAIT_SECONDS
        while (
            status := runs.status_of(runs.by_number(store, run.number))
        ) == "running" and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return Cancellation(run.id, was_running, status)
