"""The command line as a program that runs alike in a process of its own and in a launcher's fork."""

import gc
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from evalstack.core.process.startup import own_this_process
from evalstack.launcher.identity import Identity

_forked_for: Identity | None = None


def main() -> int:
    """Run the command in the arguments, and return its exit code."""
    own_this_process()
    gc.set_threshold(200_000, 20, 100)  # imports and cases make many objects and few cycles
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from evalstack.cli.app import invoke

    code = invoke(sys.argv[1:])
    with suppress(BrokenPipeError):
        sys.stdout.flush()
        sys.stderr.flush()
    if _forked_for:
        start_launchers(_forked_for)
    return code


def start_launchers(identity: Identity) -> None:
    """See to it that the next command finds its imports done."""
    from evalstack.services.runtime import launchers

    launchers.start(identity)


def preload() -> None:
    """Do in a launcher what every command would otherwise do first."""
    from evalstack.services.runtime import launchers

    launchers.preload()
    launchers.import_package("evalstack.cli")
    from evalstack.cli.app import command_tree

    command_tree()


def preload_extras() -> None:
    """Do the same for local models."""
    from evalstack.services.runtime import launchers

    launchers.preload_local_models()


def accepts(identity: Identity) -> bool:
    """Whether this fork can run its command. Not if a `.env` sets a variable that had to be there for the imports."""
    global _forked_for
    from dotenv import dotenv_values

    from evalstack.core.disk.files import ENCODING
    from evalstack.specs.workspace import Workspace

    _forked_for = identity
    if "--rescore" in sys.argv:  # it reads a spec that only the store names, and so a `.env` that is not known yet
        return False
    try:
        folders = [Path.cwd(), *(Path(each).absolute().parent for each in sys.argv[2:] if Path(each).is_file())]
        files = {Workspace.around(folder).root / ".env" for folder in folders}
        if any(file.is_fifo() for file in files):  # a password manager's, which can be read only once
            return False
        names = {name for file in files for name in dotenv_values(file, encoding=ENCODING, interpolate=False)}
    except (OSError, ValueError):  # the command says what is wrong
        return False
    return not any(map(identity.is_frozen, names - os.environ.keys()))
