"""A run's requests to batched models. It takes the limiter's place: each attempt at a request waits for a batch."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeAlias

from evalstack.core import limits
from evalstack.core.errors import INTERRUPTED, EvalstackError, Halt
from evalstack.core.results.batches import BatchLog, BatchRow
from evalstack.core.results.calls import Call
from evalstack.core.results.outcomes import Outcome
from evalstack.core.results.progress import BatchProgress
from evalstack.core.secrecy.redaction import revealed
from evalstack.models.batches.batch import Batch
from evalstack.models.batches.model_queue import ModelQueue
from evalstack.models.batches.service import PASSING, BatchService
from evalstack.models.batches.state import failed
from evalstack.models.budget import BudgetSpent
from evalstack.models.calls.chat import ChatAttempts
from evalstack.models.calls.litellm_client import LiteLLMClient
from evalstack.models.limiter import Failure
from evalstack.models.model import Model

_LIVE_TRIES = 3  # requests that go live, where each fails for a cause of its own
_CANCEL_SECONDS = 8


IsStored: TypeAlias = Callable[[], Awaitable[bool]]  # looks a request up again, and takes its reply if there is one


def _key_of(attempts: ChatAttempts) -> bytes:
    return attempts.model.version.key(attempts.request.content(), 0)


class _BatchRoute:
    """The way of one request's attempts: first a row that an earlier run sent, if there is one, and then new rows."""

    def __init__(self, queue: ModelQueue, attempts: ChatAttempts, key: bytes, is_stored: IsStored) -> None:
        request = attempts.request
        self.queue, self.messages, self.price_share = queue, request.messages, attempts.model.batch_price_share
        self.key, self.is_stored, self.was_stored = key, is_stored, False
        self.left_row = queue.claim(self.key)
        self.used_row: BatchRow | None = None

    async def send(self, call: Call, arguments: Callable[[], dict[str, Any]]) -> Outcome:
        sent = call.request | {"messages": call.request["messages"][len(self.messages) :]}
        outcome = await self._from_another_run(call) if self.left_row else None
        while outcome is None:
            if added := await self.queue.add(self.key, sent, arguments):
                self.used_row, outcome = added
                if "reply" not in outcome:  # a run that waited for this batch too may have used the row up
                    outcome = await self._from_another_run(call) or outcome
            else:
                self.left_row = self.queue.claim(self.key)
                outcome = await self._from_another_run(call)
        return outcome

    async def _from_another_run(self, call: Call) -> Outcome | None:
        """What came of the row that it has claimed, or else of that run's own use of the reply."""
        if row := self.left_row:
            self.left_row, outcome = None, await self.queue.outcome_of(row)
            if "reply" in outcome:  # its call must show what was sent then
                sent, own = revealed(row.sent, if_known=True), call.request["messages"][: len(self.messages)]
                call.request, self.used_row = sent | {"messages": [*own, *sent["messages"]]}, row
                return outcome
        if not await self.is_stored():
            return None
        self.was_stored = True
        return failed("Another run has stored its reply.", "refused", sent=False) | {"latency_ms": None}


class Batcher:
    """Sends a run's requests in batches, with a queue for each model.

    With `by_default`, every model is batched that does not say `batch: false`.
    """

    def __init__(self, log: BatchLog, client: LiteLLMClient, *, by_default: bool = False) -> None:
        self.log, self.client, self.by_default = log, client, by_default
        self._queues: dict[str, ModelQueue] = {}
        # Both by model version and the names of our parameters.
        self._live_turns: dict[tuple[str, ...], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._live_tries: Counter[tuple[str, ...]] = Counter()
        self._asking: set[asyncio.Task[Any]] = set()
        self._used: list[BatchRow] = []
        self._stopped: str | None = None  # why nothing more is sent
        self._is_given_up = False

    def takes(self, model: Model) -> bool:
        return model.is_batched(self.by_default)

    async def persist(self, attempts: ChatAttempts, live: Callable[[], Awaitable[None]], is_stored: IsStored) -> None:
        """Make attempts until one succeeds, as a limiter does. `live` does the same without a batch."""
        try:
            await self._persist(attempts, live, is_stored)
        except Halt as halt:
            self.give_up_after(halt)
            raise

    def progress(self, models: list[Model]) -> list[BatchProgress]:
        """The progress of these models' batches that are at work. Any thread may call it."""
        versions = dict.fromkeys(model.version.hash for model in models)
        queues = filter(None, map(self._queues.get, versions))
        return [each for queue in queues for each in _progress_of(queue)]

    def give_up_after(self, error: EvalstackError) -> None:
        """Stop waiting, or the cause would be told a day later. Batches at work go on, for the next run to pick up.

        What a spent budget has allowed is still waited for.
        """
        if isinstance(error, BudgetSpent) or self._stopped:
            return
        self._stop_sending(str(error))
        self._is_given_up = True
        for asking in self._asking:
            asking.cancel()

    async def cancel(self, cause: str) -> None:
        """Cancel the batches that are at work, as far as their providers answer soon."""
        self._stop_sending(cause)
        cancelling = [batch.cancel() for queue in self._queues.values() for batch in _unfinished(queue)]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*cancelling, return_exceptions=True), _CANCEL_SECONDS)

    async def close(self) -> None:
        self._stop_sending(INTERRUPTED)
        await asyncio.gather(*(queue.close() for queue in self._queues.values()))
        self._remove_used()

    def _queue(self, model: Model) -> ModelQueue:
        if self._stopped:
            raise Halt(self._stopped)
        if model.version.hash not in self._queues:
            self._queues[model.version.hash] = ModelQueue(BatchService(model, self.client), self.log)
        return self._queues[model.version.hash]

    async def _persist(self, attempts: ChatAttempts, live: Callable[[], Awaitable[None]], is_stored: IsStored) -> None:
        queue = self._queue(attempts.model)
        await asyncio.shield(queue.caught_up)
        if await queue.wait_for_earlier_runs(key := _key_of(attempts)) and await is_stored():
            return None
        if self._stopped:  # or it would take the other run's batch over
            raise Halt(self._stopped)
        route = _BatchRoute(queue, attempts, key, is_stored)
        if not route.left_row and await self._went_live(attempts, live):
            return None
        failures = 0
        while True:
            try:
                return await self._attempt(attempts, route)
            except Failure as failure:
                if route.was_stored:
                    return None
                if failure.kind == "fatal":
                    raise Halt(f"The model {attempts.model.model} cannot be used. {failure}") from None
                failures += failure.kind != "amended"
                if failure.kind not in ("amended", *PASSING) or failures == limits.ATTEMPTS:
                    raise

    async def _went_live(self, attempts: ChatAttempts, live: Callable[[], Awaitable[None]]) -> bool:
        """The first request of a kind goes live: a wrong key or a refused parameter shows now, and not in a day."""
        kind = (attempts.model.version.hash, *sorted(attempts.request.preferred))
        if not attempts.model.batch_rules.answers_live:
            return False
        async with self._live_turns[kind]:
            if self._live_tries[kind] >= _LIVE_TRIES:
                return False
            if self._stopped:
                raise Halt(self._stopped)
            try:
                await live()
            except Failure:
                self._live_tries[kind] += 1
                raise
            self._live_tries[kind] = _LIVE_TRIES
            return True

    async def _attempt(self, attempts: ChatAttempts, route: _BatchRoute) -> None:
        if self._stopped:
            raise Halt(self._stopped)
        task = asyncio.current_task()
        assert task
        self._asking.add(task)
        try:
            await attempts.attempt(route)
        except asyncio.CancelledError:
            if self._is_given_up:
                raise Halt(self._stopped) from None
            raise
        except Failure:
            self._note_used(route)
            raise
        else:
            self._note_used(route)
        finally:
            self._asking.discard(task)

    def _note_used(self, route: _BatchRoute) -> None:
        """Its call is recorded, so its row can go. The rows of one batch go together."""
        if route.used_row:
            self._used.append(route.used_row)
            route.used_row = None
            asyncio.get_running_loop().call_soon(self._remove_used)

    def _remove_used(self) -> None:
        used, self._used = self._used, []
        if used:
            with suppress(EvalstackError):  # the run's own writes report a failed store
                self.log.remove(used)

    def _stop_sending(self, cause: str) -> None:
        self._stopped = self._stopped or cause
        for queue in self._queues.values():
            queue.stop_sending()


def _unfinished(queue: ModelQueue) -> list[Batch]:
    return [batch for batch in list(queue.batches.values()) if not batch.record.is_collected]


def _progress_of(queue: ModelQueue) -> list[BatchProgress]:
    progress = [batch.progress() for batch in _unfinished(queue)]
    if held := queue.held_up:
        progress.append(
            BatchProgress(id=None, model=queue.model.model, status="with an earlier run", done=0, total=held)
        )
    return progress
