"""Quick imports of large libraries, since start-up is most of a small run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_own_process = False


def own_this_process() -> None:
    """Say that the process is evalstack's own, and not a user's program, so that its heap may be frozen."""
    global _is_own_process
    _is_own_process = True


def is_own_process() -> bool:
    """Whether the process is evalstack's own."""
    return _is_own_process


@contextmanager
def heavy_import() -> Iterator[None]:
    """Import without the garbage collector, which otherwise spends a third of the time on objects that stay."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if _is_own_process:  # in a user's program, whatever is alive now would never be collected
            gc.freeze()
        elif not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # all is now in the oldest generation, and the collector need not carry it there
        if was_enabled:
            gc.enable()
