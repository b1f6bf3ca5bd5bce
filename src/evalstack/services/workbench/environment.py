"""The app's own environment variables, which a workspace's `.env` must not outstay."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from evalstack.specs.workspace import unload_env

_in_use = threading.RLock()


@contextmanager
def reading_workspace() -> Iterator[None]:
    """A block in which a spec or a flow is read. The `.env` that this loads is gone after it, so that edits count."""
    with _in_use:
        try:
            yield
        finally:
            unload_env()


def for_a_process() -> dict[str, str]:
    """The variables that the app was started with, but for its token."""
    with _in_use:
        return {name: value for name, value in os.environ.items() if name != "EVALSTACK_UI_TOKEN"}
