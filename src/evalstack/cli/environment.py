"""What a command that may start a run needs around it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from evalstack.cli.views.progress import ProgressDisplay
from evalstack.services.runtime.environment import Environment


@contextmanager
def terminal_environment(store: str | None, verbose: bool, dask: str | None = None) -> Iterator[Environment]:
    """An environment whose runs show their progress in the terminal.

    Whatever the user's own Python prints meanwhile goes to standard error, so that `--json` stays one document.
    """
    with redirect_stdout(sys.stderr), ProgressDisplay() as progress:
        yield Environment(store, dask, verbose, progress.watch)
