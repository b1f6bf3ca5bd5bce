"""The log of calls as the event loop uses it: it reads and commits in a thread, for many calls at once."""

from concurrent.futures import ThreadPoolExecutor

from evalstack.core.errors import EvalstackError, Halt
from evalstack.core.process.grouped_work import GroupedWork
from evalstack.core.results.calls import Call, CallLog, KeyedCall

_LOOKUP_PATIENCE = 0.025


class GroupedLog:
    """Others may write to the store in `thread` too, and then never wait for SQLite's lock."""

    def __init__(self, log: CallLog) -> None:
        self.thread = ThreadPoolExecutor(1, "calls")
        self._log = log
        self._lookups = GroupedWork(log.find, self.thread)
        self._commits = GroupedWork(self._commit, self.thread)
        self._failure: str | None = None

    def halt_if_failed(self) -> None:
        """Raises Halt once a commit has failed, so that no reply is bought that cannot be kept."""
        if self._failure:
            raise Halt(self._failure)

    async def find(self, key: bytes, *, can_wait: bool) -> Call | None:
        """A request that would only join a long queue can wait, and share its lookup with others."""
        return await self._lookups.do(key, _LOOKUP_PATIENCE if can_wait else 0)

    async def record(self, call: Call, key: bytes | None) -> None:
        """Returns once the call is committed."""
        await self._commits.do((call, key))

    async def close(self) -> None:
        """Replies that have arrived are paid for, so they are committed although nobody waits for them."""
        await self._commits.finish()
        await self._lookups.finish()
        self.thread.shutdown(wait=False)

    def _commit(self, calls: list[KeyedCall]) -> list[None]:
        try:
            self._log.record(calls)
        except EvalstackError as error:
            self._failure = str(error)
            raise
        return [None] * len(calls)
