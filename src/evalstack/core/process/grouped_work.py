"""Blocking work that an event loop hands to a thread, where all items that wait are done in one go."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import Generic, TypeAlias, TypeVar

from evalstack.core.errors import EvalstackError

Item = TypeVar("Item")
Result = TypeVar("Result")
_Waiting: TypeAlias = tuple[Item, asyncio.Future[Result]]


class GroupedWork(Generic[Item, Result]):
    """Items that arrive while one group is being done form the next, so a slower store gets larger groups.

    `work` returns a result for each item.
    """

    def __init__(self, work: Callable[[list[Item]], Sequence[Result]], thread: Executor) -> None:
        self._work, self._thread = work, thread
        self._waiting: list[_Waiting[Item, Result]] = []
        self._working: asyncio.Task[None] | None = None
        self._is_urgent = asyncio.Event()

    async def do(self, item: Item, patience: float = 0) -> Result:
        """The item may wait `patience` seconds for company. It is done even if its caller is cancelled."""
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, result))
        if not patience:
            self._is_urgent.set()
        if not self._working or self._working.done():
            self._working = asyncio.create_task(self._work_off(patience))
        return await result

    async def finish(self) -> None:
        """Wait until every item has been done."""
        self._is_urgent.set()
        if self._working:
            await asyncio.shield(self._working)

    async def _work_off(self, patience: float) -> None:
        while self._waiting:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self._is_urgent.wait()
            self._is_urgent.clear()
            group, self._waiting = self._waiting, []
            await self._do_group(group)

    async def _do_group(self, group: list[_Waiting[Item, Result]]) -> None:
        try:
            items = [item for item, _ in group]
            results = await asyncio.get_running_loop().run_in_executor(self._thread, self._work, items)
        except Exception as error:
            is_of_one_item = len(group) > 1 and not isinstance(error, EvalstackError)
            for item, waiting in group:
                if is_of_one_item:  # which must not take the others with it
                    await self._do_group([(item, waiting)])
                elif not waiting.done():
                    waiting.set_exception(error)
        else:
            for (_, waiting), result in zip(group, results, strict=True):
                if not waiting.done():
                    waiting.set_result(result)
