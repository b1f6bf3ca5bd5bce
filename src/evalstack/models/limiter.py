"""One limiter for each service: it backs off when told to, recovers, and tries passing faults again."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal, TypeAlias, TypeVar

from evalstack.core import limits
from evalstack.core.errors import CaseError, Halt

T = TypeVar("T")
FailureKind: TypeAlias = Literal["passing", "unreachable", "limited", "refused", "too_long", "fatal"]

_STAGGER = 0.003  # the most that requests are held apart: those that start together stay in step, and queue for the CPU
_FIRST_DELAY = 0.5
_LONGEST_WAIT = 600
_UNREACHABLE_CALLS = 8


class Failure(CaseError):
    """One attempt failed. Its kind decides whether another follows."""

    def __init__(self, kind: FailureKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind, self.retry_after = kind, retry_after


def kind_of_status(status: int) -> FailureKind:
    if status == 429:
        return "limited"
    if status in (401, 402, 403, 404, 405):
        return "fatal"
    return "passing" if status in (408, 409, 425) or status >= 500 else "refused"


def seconds_to_wait(retry_after: str | None) -> float | None:
    """The header `Retry-After` holds seconds or a date."""
    with suppress(TypeError, ValueError):
        return max(0.0, float(retry_after or ""))
    with suppress(TypeError, ValueError):
        return max(0.0, (parsedate_to_datetime(retry_after or "") - datetime.now(UTC)).total_seconds())
    return None


class Limiter:
    def __init__(self, name: str, concurrency: int) -> None:
        self.name, self.concurrency = name, concurrency
        self._request_seconds = self._token_seconds = 0.0
        self._allowed = float(concurrency)
        self._in_flight = self._unreachable = 0
        self._gap = _STAGGER
        self._next_request = self._next_token = self._backed_off_at = 0.0
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()
        self._halted: str | None = None

    def tighten(
        self,
        concurrency: int | None = None,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
    ) -> None:
        """Each declaration of a service brings its limits, and the strictest hold."""
        self.concurrency = min(self.concurrency, concurrency or self.concurrency)
        self._allowed = min(self._allowed, self.concurrency)
        self._request_seconds = max(self._request_seconds, 60 / requests_per_minute if requests_per_minute else 0)
        self._token_seconds = max(self._token_seconds, 60 / tokens_per_minute if tokens_per_minute else 0)

    async def persist(self, attempt: Callable[[], Awaitable[T]], tokens: float = 0) -> T:
        """The result of the first attempt that succeeds. Each attempt holds a slot until it returns."""
        for number in range(1, limits.ATTEMPTS + 1):
            async with self._slot(tokens):
                started = time.monotonic()
                try:
                    result = await attempt()
                except Failure as failure:
                    delay = self._after(failure, number, started)
                else:
                    self._unreachable = 0
                    self._gap = min(self._gap, 0.9 * (time.monotonic() - started) / self.concurrency)
                    self._allowed = min(self.concurrency, self._allowed + 1 / self._allowed**0.5 / 4)
                    return result
            await asyncio.sleep(delay)
        raise AssertionError("the last attempt returns or raises")

    def correct(self, tokens: float) -> None:
        """Account for tokens beyond the estimate or, where negative, short of it."""
        self._next_token += tokens * self._token_seconds

    def _after(self, failure: Failure, number: int, started: float) -> float:
        """The seconds until the next attempt. Raises where there is none."""
        last = number == limits.ATTEMPTS
        self._unreachable += failure.kind == "unreachable" and last
        wait = failure.retry_after or 0
        if failure.kind == "fatal" or self._unreachable >= _UNREACHABLE_CALLS or wait > _LONGEST_WAIT:
            later = f" It asks to wait {wait / 60:.0f} minutes." if wait > _LONGEST_WAIT else ""
            self._halted = self._halted or f"{self.name} cannot be used. {failure}{later}"
            raise Halt(self._halted) from None
        if failure.kind in ("refused", "too_long") or last:
            raise failure
        delay = failure.retry_after
        if delay is None:
            delay = _FIRST_DELAY * 2 ** (number - 1) * random.uniform(0.5, 1.5)
        if failure.kind == "limited":
            self._back_off(delay, started)
        return delay

    def _back_off(self, delay: float, started: float) -> None:
        now = time.monotonic()
        self._next_request = max(self._next_request, now + delay)
        if started >= self._backed_off_at:  # calls that were already in flight report the same overload
            self._allowed, self._backed_off_at = max(1.0, min(self._allowed, self._in_flight) / 2), now

    @asynccontextmanager
    async def _slot(self, tokens: float) -> AsyncIterator[None]:
        async with self._queue:
            while not self._halted:
                if self._in_flight >= int(self._allowed):
                    self._freed.clear()
                    await self._freed.wait()
                elif (wait := max(self._next_request, self._next_token) - time.monotonic()) > 0:
                    await asyncio.sleep(min(wait, 0.25))  # a correction can shorten the wait
                else:
                    break
            if self._halted:
                raise Halt(self._halted)
            now = time.monotonic()
            paced = max(self._next_request, now - self._gap) + self._gap  # a timer's lateness does not add up
            self._next_request = max(paced, now + self._request_seconds) if self._request_seconds else paced
            self._next_token = now + tokens * self._token_seconds
            self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self._freed.set()
