"""What every command that runs a flow needs around it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalstack.services.runner import Runner


@contextmanager
def running(store: str | None, verbose: bool, dask: str | None = None) -> Iterator["Runner"]:
    """Whatever the user's own Python prints goes to standard error, so that `--json` stays one document."""
    from evalstack.cli.views.progress import ProgressDisplay
    from evalstack.services.environment import Environment
    from evalstack.services.runner import Runner

    with (
        redirect_stdout(sys.stderr),
        ProgressDisplay() as progress,
        Runner(Environment(store, dask, verbose, progress.watch)) as runner,
    ):
        yield runner
