"""The fork's side: it reads the request, becomes what its caller would have been, and runs the program.

The request is read only here, so the launcher never sees a caller's variables or arguments.
"""

import fcntl
import io
import os
import select
import signal
import socket
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from types import ModuleType
from typing import NoReturn

from evalstack.launcher.identity import Identity
from evalstack.launcher.messages import ENDED, STARTED, Request, notify


def serve(connection: socket.socket, identity: Identity, program: ModuleType) -> NoReturn:
    """Run the program for the caller at the other end, or exit without a word if that would show a difference."""
    code = 1
    try:
        request = Request.receive(connection)
        os.setsid()
        lowest = max(request.descriptors) + 1
        connection = socket.socket(fileno=_moved(connection.detach(), lowest))
        lifeline = _moved(request.lifeline, lowest)
        _die_with_caller(lifeline)
        os.fchdir(request.folder)
        os.close(request.folder)
        _take_environment(request)
        current = Identity(identity.program, request.environment)  # a launcher may since have noted more variables
        if not request.identity == identity.text == current.text or current.needs_a_secret:
            os._exit(0)
        if hasattr(program, "accepts") and not program.accepts(current):
            os._exit(0)
        _take_streams(request, lowest)
        _forget_shared_state()
        _take_signals(request)
        notify(connection, STARTED, os.getpid())
        code = _run(program)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, 0)  # what the program left running on purpose may stay
        os.closerange(0, connection.fileno())  # readers and locks need not wait until the memory is freed
        os.closerange(connection.fileno() + 1, 2**16)
        notify(connection, ENDED, code)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)


def _run(program: ModuleType) -> int:
    try:
        return int(program.main())
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _moved(descriptor: int, lowest: int) -> int:
    """Give a descriptor a number that is not one of the caller's."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, lowest)
    os.close(descriptor)
    return moved


def _die_with_caller(lifeline: int) -> None:
    """Have the kernel kill this process group when the pipe closes. That needs no thread, and no living launcher."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    closed = select.poll()
    closed.register(lifeline)
    if closed.poll(0):
        os._exit(1)


def _take_environment(request: Request) -> None:
    os.environ.clear()
    os.environ.update(request.environment)
    os.umask(request.umask)
    time.tzset()
    sys.argv[:] = request.arguments
    sys.path[:] = request.path or sys.path


def _take_streams(request: Request, lowest: int) -> None:
    # All are moved out of the way first, since one may have arrived under the number that another is to get.
    moved = {number: _moved(given, lowest) for number, given in request.descriptors.items()}
    for number, descriptor in moved.items():
        os.dup2(descriptor, number)
        os.close(descriptor)
    is_unbuffered = bool(os.environ.get("PYTHONUNBUFFERED"))
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        raw = io.FileIO(number, "w" if number else "r", closefd=False)
        raw.name = f"<{name}>"
        binary = io.BufferedReader(raw) if number == 0 else raw if is_unbuffered else io.BufferedWriter(raw)
        by_line = not is_unbuffered and (number == 2 or raw.isatty())
        encoding, errors = request.encodings[number]
        stream = io.TextIOWrapper(binary, encoding, errors, "\n", by_line, is_unbuffered)
        stream.mode = "w" if number else "r"  # type: ignore[misc]  # as Python's own have it
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _forget_shared_state() -> None:
    """No two forks may draw the same numbers. Python's own `random` sees to that by itself."""
    tempfile.tempdir = None
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _take_signals(request: Request) -> None:
    for number in range(1, 32):
        usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
        with suppress(OSError):  # the two that cannot be handled
            signal.signal(number, signal.SIG_IGN if number in request.ignored_signals else usual)
    signal.pthread_sigmask(signal.SIG_SETMASK, request.blocked_signals)
