"""The command line: parse, call, show. Each command imports what it needs when it is called."""

import gc
import os
import signal
import sys
from contextlib import suppress

from evalstack.core.startup import own_this_process


def main() -> None:
    """The `evalstack` program: run the command in the arguments, and exit with its code."""
    own_this_process()
    gc.set_threshold(200_000, 20, 100)  # imports and cases make many objects and few cycles
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from evalstack.cli.app import invoke

    code = invoke(sys.argv[1:])
    with suppress(BrokenPipeError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(code)  # all is stored by now; waiting for abandoned threads and freeing modules would only take time
