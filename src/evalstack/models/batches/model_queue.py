"""One model's requests on their way into batches, and the rows that earlier runs left for it."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from secrets import token_hex
from typing import Any, TypeAlias

from evalstack.core.errors import Halt
from evalstack.core.json_values.jsontext import encode
from evalstack.core.results.batches import BatchLog, BatchRecord, BatchRow
from evalstack.core.results.outcomes import Outcome
from evalstack.models.batches.batch import Batch
from evalstack.models.batches.service import LAST_POLL_SECONDS, BatchService, pause
from evalstack.models.batches.state import failed
from evalstack.models.limiter import Failure

Json: TypeAlias = dict[str, Any]

QUIET_SECONDS = 1.0  # without a new request, after which those that wait are sent
_ROW_FRAME_BYTES = 200  # the id and the address around a row's body
_PREPARED_AT_ONCE = 4  # so that live calls do not queue behind thousands


@dataclass(frozen=True)
class _Waiting:
    key: bytes
    sent: Json
    prepared: Json
    size: int
    placed: asyncio.Future[BatchRow]


class ModelQueue:
    """Gathers one model's requests into batches, and hands each request the outcome of its row."""

    def __init__(self, service: BatchService, log: BatchLog) -> None:
        self.service, self.log, self.model = service, log, service.model
        self.batches: dict[str, Batch] = {}  # those that this run sent or waits for
        self._left: dict[bytes, list[tuple[Batch, BatchRow]]] = defaultdict(list)
        self._seen: set[str] = set()  # the batches that are its own, or whose rows it has looked at
        self._waiting: deque[_Waiting] = deque()
        self._watching: dict[str, asyncio.Task[None]] = {}
        self._sending: asyncio.Task[None] | None = None
        self._is_stopped = False
        self._tasks: list[asyncio.Task[None]] = []
        self._preparing = asyncio.Semaphore(_PREPARED_AT_ONCE)
        self._arriving, self._waiting_bytes, self._last_arrival = 0, 0, 0.0
        self._room: int | None = None  # rows that the provider takes at a time, once it has turned a batch away
        self._held: dict[bytes, int] = {}  # requests that earlier runs are waiting for, with those runs
        self._earlier_runs_ended: asyncio.Task[None] | None = None
        self.held_up = 0  # requests that wait for those runs to end
        self.caught_up = self._start(self._catch_up())

    async def wait_for_earlier_runs(self, key: bytes) -> bool:
        """Whether another run had this request. It has then ended, with the later rounds that both would have sent."""
        if key not in self._held:
            return False
        self._earlier_runs_ended = self._earlier_runs_ended or self._start(self._until_earlier_runs_end())
        self.held_up += 1
        try:
            await asyncio.shield(self._earlier_runs_ended)
        finally:
            self.held_up -= 1
        return True

    def claim(self, key: bytes) -> BatchRow | None:
        """A row for this request that an earlier run has sent."""
        if not self._left.get(key):
            return None
        batch, row = self._left[key].pop()
        if row.batch not in self.batches:
            self.log.take_over(batch.record)
            self._watch(batch, batch.wait())
        return row

    async def outcome_of(self, row: BatchRow) -> Outcome:
        await asyncio.shield(self._watching[row.batch])
        return self.batches[row.batch].outcome(row.position)

    async def add(
        self, key: bytes, sent: Json, arguments: Callable[[], Json]
    ) -> tuple[BatchRow | None, Outcome] | None:
        """Put a request into the next batch, and wait for what comes of it.

        None where that batch was withheld. There may then be a row of another run to claim.
        """
        while True:
            try:
                placed = await self._enqueue(key, sent, arguments)
            except Failure as failure:
                return None, failed(str(failure), failure.kind, sent=False) | {"latency_ms": None}
            row = await placed
            outcome = await self.outcome_of(row)
            if self.batches[row.batch].is_withheld:
                return None
            if not self.batches[row.batch].is_turned_away:
                return row, outcome

    def stop_sending(self) -> None:
        self._is_stopped = True
        if self._sending:
            self._sending.cancel()

    async def close(self) -> None:
        self.stop_sending()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _catch_up(self) -> None:
        self._held = self.log.held_by_earlier_runs(self.model.version.hash)
        await self._find_left_rows()

    async def _until_earlier_runs_end(self) -> None:
        for number in count():
            if self._is_stopped:
                return
            if not any(map(self.log.is_at_work, set(self._held.values()))):
                break
            await asyncio.sleep(pause(number))
        await self._find_left_rows()  # they may have been killed with batches at work

    async def _find_left_rows(self) -> None:
        found: list[tuple[Batch, BatchRow]] = []
        for record in self.log.pending(self.model.version.hash):
            if record.name not in self.batches:
                batch = Batch(record, self.service, self.log)
                await batch.catch_up()
                found += [(batch, row) for row in self.log.usable_rows(record)]
        watched = [(batch, row) for left in self._left.values() for batch, row in left if row.batch in self.batches]
        self._left.clear()
        for batch, row in [*watched, *((batch, row) for batch, row in found if row.batch not in self.batches)]:
            self._left[row.key].append((batch, row))
            self._seen.add(row.batch)

    async def _enqueue(self, key: bytes, sent: Json, arguments: Callable[[], Json]) -> asyncio.Future[BatchRow]:
        """Rows are made only as fast as they are sent, so that about one batch is in memory, images and all."""
        self._arriving += 1
        try:
            async with self._preparing:
                while self._is_full():
                    await asyncio.sleep(QUIET_SECONDS / 4)
                prepared = await self.service.once("prepare", request=arguments())
        finally:
            self._arriving -= 1
        size, placed = len(encode(prepared)) + _ROW_FRAME_BYTES, asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(key, sent, prepared, size, placed))
        self._waiting_bytes, self._last_arrival = self._waiting_bytes + size, time.monotonic()
        if not self._is_stopped and (self._sending is None or self._sending.done()):
            self._sending = self._start(self._send_all())
        return placed

    def _is_full(self) -> bool:
        rules = self.model.batch_rules
        return len(self._waiting) >= rules.rows or self._waiting_bytes >= rules.size_bytes

    async def _send_all(self) -> None:
        while self._waiting:
            await self._until_quiet()
            if self._room is not None and (running := self._running()):
                await asyncio.wait(running)
            else:
                await self._send(self._take())

    async def _until_quiet(self) -> None:
        """The more batches are at work, the longer the next one gathers, or a slow source would make hundreds."""
        while not self._is_full():
            quiet = min(LAST_POLL_SECONDS, QUIET_SECONDS * 2 ** min(len(self._running()), 20))
            if not self._arriving and time.monotonic() - self._last_arrival >= quiet:
                return
            await asyncio.sleep(QUIET_SECONDS / 4)

    def _take(self) -> list[_Waiting]:
        rules, taken = self.model.batch_rules, [self._waiting.popleft()]
        size, most = taken[0].size, min(rules.rows, self._room or rules.rows)
        while self._waiting and len(taken) < most and size + self._waiting[0].size <= rules.size_bytes:
            taken.append(self._waiting.popleft())
            size += taken[-1].size
        self._waiting_bytes -= size
        return taken

    async def _send(self, taken: list[_Waiting]) -> None:
        model = self.model
        record = BatchRecord(
            token_hex(8), model.version.hash, model.model, model.public_endpoint, len(taken), datetime.now(UTC)
        )
        rows = [BatchRow(record.name, position, each.key, each.sent) for position, each in enumerate(taken)]
        batch = Batch(record, self.service, self.log)
        sending = self._start(self._send_unless_sent(batch, rows, [each.prepared for each in taken]))
        self._watch(batch, self._follow_to_end(batch, sending, is_alone=not self._running()))
        for each, row in zip(taken, rows, strict=True):
            each.placed.set_result(row)
        await asyncio.wait([sending])

    async def _send_unless_sent(self, batch: Batch, rows: list[BatchRow], prepared: list[Json]) -> None:
        """Another run may have sent the same requests while this one gathered them."""
        if any(self._left.get(row.key) for row in rows):
            batch.withhold()
        elif rivals := self.log.add(batch.record, rows, self._seen):
            batch.withhold()
            for number in count():
                if not self.log.is_being_sent(rivals):
                    break
                await asyncio.sleep(pause(number))
            await self._find_left_rows()
            self._seen |= rivals
        else:
            self._seen.add(batch.record.name)
            await batch.send(prepared)

    async def _follow_to_end(self, batch: Batch, sending: asyncio.Task[None], is_alone: bool) -> None:
        await sending
        if batch.is_withheld:
            return
        await batch.wait()
        if batch.is_turned_away:  # the limit on queued tokens differs by account, and no API tells it
            self._room = batch.record.size // 2 if is_alone else batch.record.size
            if not self._room:
                self.stop_sending()
                what = f"The provider's queue for {self.model.model} is full. {batch.state.error}"
                raise Halt(f"{what} Run again when the account's other batches have ended.")

    def _watch(self, batch: Batch, work: Coroutine[None, None, None]) -> None:
        self.batches[batch.record.name], self._watching[batch.record.name] = batch, self._start(work)

    def _running(self) -> list[asyncio.Task[None]]:
        return [task for task in self._watching.values() if not task.done()]

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]
