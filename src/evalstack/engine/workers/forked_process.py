"""A process that computes for the run, and is a copy of it: it starts at once, with all that has been imported."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from evalstack.core.process.startup import is_own_process

T = TypeVar("T")


def can_fork() -> bool:
    """Whether a copy of this process is safe. A lock that another thread holds would stay held in it for ever."""
    return sys.platform == "linux" and is_own_process() and threading.active_count() == 1


def ignore_ctrl_c() -> None:
    """For a process that its parent ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class ForkedProcess(Executor):
    """Does one call at a time, and ends with its parent. It starts no thread until it is given work.

    Close the store first: a copy of an open SQLite connection believes in locks that it does not hold.
    """

    def __init__(self, prepare: Callable[[], None] = ignore_ctrl_c) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, prepare))
        self._process.start()
        theirs.close()
        self._waiting = ThreadPoolExecutor(1, "forked-process")

    def submit(self, function: Callable[..., T], /, *arguments: Any, **named: Any) -> Future[T]:
        return self._waiting.submit(self._call, function, arguments, named)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """End it at once. What it had not committed is undone."""
        self._process.kill()
        self._waiting.shutdown(wait, cancel_futures=cancel_futures)
        self._process.join()
        self._pipe.close()

    def _call(self, function: Callable[..., T], arguments: tuple[Any, ...], named: dict[str, Any]) -> T:
        import cloudpickle  # type: ignore[import-untyped]

        request = cloudpickle.dumps((function, arguments, named))
        try:
            self._pipe.send_bytes(request)
            reply = self._pipe.recv_bytes()
        except (EOFError, OSError):
            raise BrokenExecutor("A process that computes scores was killed, perhaps for lack of memory.") from None
        result: T
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result


def _serve(pipe: Connection, prepare: Callable[[], None]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _let_go_of_files(but_for={2, pipe.fileno()})
    prepare()
    with suppress(EOFError, OSError):  # the parent has ended
        while True:
            request = pipe.recv_bytes()
            reply: tuple[object, Exception | None]
            try:
                function, arguments, named = pickle.loads(request)
                reply = function(*arguments, **named), None
            except Exception as error:
                reply = None, error
            pipe.send(reply)
    os._exit(0)  # what the parent would do at its exit is not ours to do


def _let_go_of_files(but_for: set[int]) -> None:
    """The parent's locks and pipes must end with it. Their numbers stay taken, since its objects still name them."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in {int(path.name) for path in Path("/proc/self/fd").iterdir()} - but_for - {nothing}:
        os.dup2(nothing, number)
