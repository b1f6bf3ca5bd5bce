"""Running a coroutine for a caller that may itself be inside an event loop, as a notebook's cell is."""

import asyncio
import os
import threading
from collections.abc import Coroutine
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
