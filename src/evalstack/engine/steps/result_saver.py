"""Storing the results of a step's calls as they finish, several in one commit."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from contextlib import asynccontextmanager

from evalstack.engine.steps.run_results import Finished
from evalstack.engine.walk import first_failure
from evalstack.registry.connection.store import StoreError


class ResultSaver:
    """Saves in one thread, so results that finish during one commit share the next.

    A failure of the store goes to `halt`. If it were raised, the task would be retried, and its calls made again.
    """

    def __init__(
        self, commit: Callable[[list[Finished]], None], thread: Executor, halt: Callable[[StoreError], None]
    ) -> None:
        self.finished: list[Finished] = []
        self.saved_at = time.monotonic()
        self._commit, self._thread, self._halt = commit, thread, halt
        self._failure: StoreError | None = None

    async def save(self) -> None:
        """Save all that has finished."""
        self.saved_at = time.monotonic()
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._thread, self._save_finished))
        if self._failure:
            self._halt(self._failure)

    @asynccontextmanager
    async def saving_every(self, seconds: float) -> AsyncIterator[None]:
        """Within the block no result waits longer, even while the other calls hang. At its end, all is saved."""

        async def keep_saving() -> None:
            while True:
                await asyncio.sleep(seconds)
                if self.finished:
                    await self.save()

        try:
            async with asyncio.TaskGroup() as tasks:
                saving = tasks.create_task(keep_saving())
                yield
                saving.cancel()
        except ExceptionGroup as failures:
            raise first_failure(failures) from None
        finally:
            self._failure = None  # what is paid for gets one more try
            await self.save()

    def _save_finished(self) -> None:
        if self._failure or not (group := self.finished[:]):
            return
        try:
            self._commit(group)
        except StoreError as error:
            self._failure = error
        else:
            del self.finished[: len(group)]
