"""More processes for LiteLLM when one cannot keep up. The limiters and the budget stay in the run's own process."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evalstack.core.errors import Halt
from evalstack.core.process.machine import usable_cores
from evalstack.core.results.outcomes import Outcome
from evalstack.models.calls.litellm_client import LiteLLMClient

_MOST_PROCESSES = 4  # beyond this they wait for the run's own process
_SATURATED = 0.8  # of a core; above it, calls spend more time in its queue than in its work
_WATCH_SECONDS = 1.0


@dataclass
class _Member:
    client: LiteLLMClient
    in_flight: int = 0


class LiteLLMPool:
    """Sends each request to the process that has the fewest. It starts with `first`, which its owner closes."""

    def __init__(self, first: LiteLLMClient) -> None:
        self._members = [_Member(first)]
        self._added: list[LiteLLMClient] = []
        self._growing: asyncio.Task[None] | None = None
        self._room = min(usable_cores(), _MOST_PROCESSES) - 1
        self._watched_from: tuple[float, float] | None = None  # the time, and the first process's CPU time then

    async def send(self, operation: str, arguments: dict[str, Any]) -> Outcome:
        member = min(self._members, key=lambda each: each.in_flight)
        member.in_flight += 1
        try:
            outcome = await member.client.send(operation, arguments)
        finally:
            member.in_flight -= 1
        if member is self._members[0]:  # the load is even, so one stands for all
            self._watch(outcome["cpu_seconds"])
        return outcome

    async def close(self) -> None:
        self._room = 0
        if self._growing:
            self._growing.cancel()
            await asyncio.wait([self._growing])
        for client in self._added:
            await client.disconnect()
            client.close()

    def _watch(self, cpu_seconds: float) -> None:
        if len(self._added) >= self._room or (self._growing and not self._growing.done()):
            return
        now = time.monotonic()
        since, cpu_before = self._watched_from = self._watched_from or (now, cpu_seconds)
        if now - since >= _WATCH_SECONDS:
            self._watched_from = None
            if cpu_seconds - cpu_before >= _SATURATED * (now - since):
                self._growing = asyncio.create_task(self._grow())

    async def _grow(self) -> None:
        self._added.append(client := LiteLLMClient(verbose=self._members[0].client.verbose))
        with suppress(Halt, OSError):  # the run goes on with those that it has
            await client.ready()
            self._members.append(_Member(client))
