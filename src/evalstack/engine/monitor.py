"""A run's link to other processes: it writes its progress to the store, and obeys a request there to cancel."""

import threading
import time
from contextlib import suppress
from typing import Protocol

from evalstack.core.results.progress import StepProgress
from evalstack.registry.connection.store import Store, StoreError
from evalstack.registry.run_data import runs

_POLL_SECONDS = 0.2
_PROGRESS_SECONDS = 1


class Watched(Protocol):
    """Work that tells how far it has come, and that any thread may stop."""

    def progress(self) -> list[StepProgress]: ...

    def cancel(self) -> None: ...


class Monitor:
    """Writes a run's progress and watches for a request to cancel, until it is closed.

    It has a thread to itself, so that a busy or blocked event loop delays neither.
    """

    def __init__(self, store: Store, run: int, execution: Watched) -> None:
        self.store, self.run, self.execution = store, run, execution
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="monitor", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        written_at = time.monotonic()
        while not self._closed.wait(_POLL_SECONDS):
            with suppress(StoreError):  # the run's own writes report that
                if runs.is_cancelled(self.store, self.run):
                    self.execution.cancel()
                elif time.monotonic() - written_at >= _PROGRESS_SECONDS:
                    runs.note_progress(self.store, self.run, self.execution.progress())
                    written_at = time.monotonic()
