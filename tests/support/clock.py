"""An event loop on a simulated clock, which jumps to the next timer whenever nothing is left to do."""

import asyncio
import selectors
from contextlib import closing, contextmanager
from types import SimpleNamespace
from unittest.mock import patch


class _Skipping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and no timer is set"
        self.now += timeout and timeout + 1e-9
        return super().select(0)


@contextmanager
def simulated_time(module):
    """The loop. `module`, which reads `time.monotonic`, is given the same clock."""
    selector = _Skipping()
    with closing(asyncio.SelectorEventLoop(selector)) as loop:
        loop.time = lambda: selector.now
        with patch(f"{module}.time", SimpleNamespace(monotonic=loop.time)):
            yield loop
