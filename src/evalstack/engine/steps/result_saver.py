"""Storing the results of a step's calls as they finish, several in one commit."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor

from evalstack.engine.steps.run_results import Finished

_SOON_SECONDS = 0.05


class ResultSaver:
    """Saves in one thread, so results that finish during one commit share the next."""

    def __init__(self, commit: Callable[[list[Finished]], None], thread: Executor) -> None:
        self.finished: list[Finished] = []
        self.saved_at = time.monotonic()
        self._commit, self._thread = commit, thread
        self._saving: asyncio.Task[None] | None = None

    async def save(self) -> None:
        """Save all that has finished."""
        self.saved_at = time.monotonic()
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._thread, self._save_finished))

    def save_soon(self, tasks: asyncio.TaskGroup) -> None:
        """Have it saved within a moment, while the calls go on."""
        if self._saving is None or self._saving.done():
            self._saving = tasks.create_task(self._keep_saving())

    async def _keep_saving(self) -> None:
        while self.finished:
            await asyncio.sleep(_SOON_SECONDS)
            await self.save()

    def _save_finished(self) -> None:
        if group := self.finished[:]:
            self._commit(group)
            del self.finished[: len(group)]
