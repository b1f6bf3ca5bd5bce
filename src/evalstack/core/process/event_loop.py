"""Running a coroutine for a caller that may itself be inside an event loop, as a notebook's cell is."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_lasting: dict[int, asyncio.AbstractEventLoop] = {}  # by process, since a fork does not take its thread along
_starting = threading.Lock()


def on_lasting_loop(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """On one loop that is never closed: a program's async client keeps its connections from one call to the next."""
    with _starting:
        if (loop := _lasting.get(os.getpid())) is None:
            loop = _lasting[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="async functions", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


async def in_own_thread(function: Callable[[], T]) -> T:
    """Call the user's code, which may hang. A pool would wait for such a call when the program exits."""
    outcome = Future[T]()

    def work() -> None:
        try:
            outcome.set_result(function())
        except (Exception, SystemExit) as error:
            # An asyncio future refuses to carry StopIteration, and its caller would wait for ever.
            outcome.set_exception(RuntimeError("StopIteration") if isinstance(error, StopIteration) else error)

    outcome.set_running_or_notify_cancel()
    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine and return its result.

    On a loop and a thread of its own. If the caller is interrupted, the coroutine is cancelled.
    """
    loop, outcome = asyncio.new_event_loop(), Future[T]()
    task = loop.create_task(coroutine)

    def run() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop):
                result = loop.run_until_complete(task)
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(result)

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result()
    finally:
        if not loop.is_closed():
            loop.call_soon_threadsafe(task.cancel)
