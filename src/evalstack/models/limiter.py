"""One limiter for each service: it backs off when told to, recovers, and tries passing faults again."""

import asyncio
import math
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

from evalstack.core import limits
from evalstack.core.errors import CaseError, Halt
from evalstack.core.results.outcomes import FailureKind

T = TypeVar("T")
FAULTS_OF_ONE_CASE = ("refused", "too_long", "flagged", "forbidden")

_STAGGER = 0.002  # the most that requests are held apart: those that start together stay in step, and queue for the CPU
_FIRST_DELAY = 0.5
_RECOVERY = 0.25  # slots that a success wins back, when only one is open
_LONGEST_WAIT = 600
_LOST_CALLS = 8  # in a row, unreachable or forbidden


class Failure(CaseError):
    """One attempt failed. Its kind decides whether another follows."""

    def __init__(self, kind: FailureKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind, self.retry_after = kind, retry_after


def kind_of_status(status: int) -> FailureKind:
    """The kind of failure that an HTTP status stands for, where the reply says no more."""
    if status == 429:
        return "limited"
    if status in (401, 402, 403, 404, 405, 407):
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
    """Paces the calls to one service, and tries them again.

    With `starts_slowly`, one call goes alone, and each reply lets one more be in flight.
    """

    def __init__(self, name: str, concurrency: int, *, starts_slowly: bool = False) -> None:
        self.name, self.concurrency, self._starts_slowly = name, concurrency, starts_slowly
        self._request_seconds = self._token_seconds = 0.0
        self._allowed = float(concurrency)
        self.waiting = 0  # requests that have no slot yet
        self._in_flight = self._lost = self._answered = 0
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
        number = 0
        while True:
            async with self._slot(tokens):
                started = time.monotonic()
                try:
                    result = await self._with_amendments(attempt, tokens)
                except Failure as failure:
                    number += 1
                    delay = self._after(failure, number, started)
                else:
                    self._lost, self._answered = 0, self._answered + 1
                    self._gap = min(self._gap, 0.9 * (time.monotonic() - started) / self.concurrency)
                    growth = _RECOVERY / math.sqrt(self._allowed)  # gentler as it nears the overload again
                    self._allowed = min(self.concurrency, self._allowed + growth)
                    return result
            await asyncio.sleep(delay)

    async def _with_amendments(self, attempt: Callable[[], Awaitable[T]], tokens: float) -> T:
        """An amended request keeps its slot, so that those in the queue gain from what it learns."""
        while True:
            try:
                return await attempt()
            except Failure as failure:
                if failure.kind != "amended":
                    raise
            self._next_request += self._request_seconds
            self.correct(tokens)

    def correct(self, tokens: float) -> None:
        """Account for tokens beyond the estimate or, where negative, short of it."""
        self._next_token += tokens * self._token_seconds

    def _after(self, failure: Failure, number: int, started: float) -> float:
        """The seconds until the next attempt. Raises where there is none."""
        last = number == limits.ATTEMPTS
        self._lost += failure.kind == "forbidden" or (failure.kind == "unreachable" and last)
        is_fatal = failure.kind == "fatal" or (failure.kind == "forbidden" and not self._answered)
        wait = failure.retry_after or 0
        if is_fatal or self._lost >= _LOST_CALLS or wait > _LONGEST_WAIT:
            later = f" It asks to wait {wait / 60:.0f} minutes." if wait > _LONGEST_WAIT else ""
            self._halted = self._halted or f"{self.name} cannot be used. {failure}{later}"
            raise Halt(self._halted) from None
        if failure.kind in FAULTS_OF_ONE_CASE or last:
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
        self.waiting += 1
        try:
            await self._take_slot(tokens)
        finally:
            self.waiting -= 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self._freed.set()

    async def _take_slot(self, tokens: float) -> None:
        async with self._queue:
            while not self._halted:
                if self._in_flight >= int(self._allowed) or (self._starts_slowly and self._in_flight > self._answered):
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
