"""The life of one batch. Each step is stored before the next, so that a later run can go on from any of them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from evalstack.core import limits
from evalstack.core.errors import Halt, listed
from evalstack.core.results.batches import BatchLog, BatchRecord
from evalstack.core.results.outcomes import Outcome
from evalstack.core.results.progress import BatchProgress
from evalstack.core.secrecy import secrets
from evalstack.models.batches.service import BatchService, pause
from evalstack.models.batches.state import BatchState, failed, is_queue_full
from evalstack.models.limiter import Failure

_PATIENT_ATTEMPTS = 40  # about half an hour without the provider
_BAD_ENDS = {"failed": "failed", "cancelled": "was cancelled", "gone": "is unknown to its provider"}


@dataclass
class Batch:
    """One batch at a provider: it is sent, watched, collected or cancelled."""

    record: BatchRecord
    service: BatchService
    log: BatchLog

    def __post_init__(self) -> None:
        self.state = BatchState("uploading" if self.record.provider_id is None else "validating")
        self.is_withheld = False
        self._outcomes: dict[int, Outcome] = {}
        self._was_seen_at_work = False
        self._alike: list[str] = []  # where its id was lost: batches at work that may be it, or someone else's
        self._changing = asyncio.Lock()  # a cancel must not pass a creation or a collection

    @property
    def is_turned_away(self) -> bool:
        """Whether the provider had no room for it."""
        return self.state.status == "failed" and is_queue_full(self.state.error)

    def progress(self) -> BatchProgress:
        record = self.record
        return BatchProgress(
            id=record.provider_id, model=record.model, status=self.state.status, done=self.state.done, total=record.size
        )

    def outcome(self, position: int) -> Outcome:
        """The outcome of a row, once the batch is over. One without a result goes into another batch."""
        missing = failed(f"The batch {self.record.provider_id} has no result for it: {self.state.status}.")
        outcome = self._outcomes.pop(position, missing)
        return outcome | {"latency_ms": None, "batch": self.record.provider_id}

    def withhold(self) -> None:
        """It is neither stored nor sent, since another run has sent some of its requests."""
        self.is_withheld = self.record.is_collected = True

    async def send(self, prepared: Sequence[dict[str, Any]]) -> None:
        """Hand it to the provider, once it is stored."""
        record = self.record
        async with self._changing:
            try:
                record.files = await self.service.do("upload", name=record.name, rows=prepared)
                self.log.save(record)
                self.state = await self._create([] if record.files else prepared)
            except Halt:
                with suppress(Halt):
                    await self._find_or_drop()
                raise
            self._was_seen_at_work = record.provider_id is not None
            self.log.save(record)

    async def catch_up(self) -> None:
        """Learn what became of a batch that an earlier run left, and finish what that run could not."""
        if self.record.is_collected:
            self.state, self._outcomes = BatchState("completed"), self.log.replies(self.record) or {}
            await self._delete_files()
        elif await self._find_or_drop():
            await self._look()

    async def wait(self) -> None:
        """Until it is over, its replies are stored and its files are deleted. Raises Halt where it came to nothing."""
        for number in count():
            if self.state.is_over:
                break
            await asyncio.sleep(pause(number))
            await self._look(_PATIENT_ATTEMPTS)
        await self._collect()
        is_news = self._was_seen_at_work and not (self.record.is_cancelled or self.is_turned_away)
        if is_news and (what := _BAD_ENDS.get(self.state.status)):
            cause = f"The batch {self.record.provider_id} of {self.record.model} {what}."
            raise Halt(f"{cause} {secrets.scrub(self.state.error)}".strip())

    async def cancel(self) -> None:
        """The rows that it has finished are billed, so they are collected: now, or else by the next run."""
        record = self.record
        async with self._changing:
            if record.is_collected:
                return
            if not await self._find_or_drop():
                if self._alike:
                    what = f"Its id was lost, and {listed(self._alike)} may be someone else's."
                    raise Halt(f"{what} If it is yours, cancel it in the provider's console.")
                return
        state = BatchState(**await self.service.do("state", 2, batch=record.provider_id))
        if state.status == "gone":
            raise Halt("Its provider does not know it. The key may be that of another account or project.")
        if state.is_at_work:
            await self.service.do("cancel", 2, batch=record.provider_id)
        record.is_cancelled = True
        self.log.save(record)
        for seconds in (0, pause(0)):
            if not record.is_collected:
                await asyncio.sleep(seconds)
                await self._look(1)
        await self._delete_files()  # the upload at least, where the provider takes minutes to stop

    async def _create(self, rows: Sequence[dict[str, Any]]) -> BatchState:
        record = self.record
        for number in range(limits.ATTEMPTS):
            try:
                record.provider_id = await self.service.once("create", name=record.name, files=record.files, rows=rows)
            except Failure as failure:
                if is_queue_full(str(failure)):
                    return BatchState("failed", error=str(failure))
                await self.service.wait_after(failure, number)
                if failure.kind != "limited":
                    await self._find()  # perhaps only the reply was lost
            if record.provider_id or self._alike:
                break
        return BatchState("validating" if record.provider_id else "unconfirmed")

    async def _find(self, attempts: int = limits.ATTEMPTS) -> None:
        """An id is taken only once it is proven, since that batch may then be cancelled and deleted."""
        record = self.record
        marks = {"files": record.files, "size": record.size, "began": record.created_at.timestamp()}
        self._alike = []
        for batch in await self.service.do("find", attempts, **marks, known=self.log.provider_ids()):
            if is_ours := await self.service.do("is_ours", attempts, batch=batch, name=record.name):
                record.provider_id, self._alike = batch, []
                return
            if is_ours is None:
                self._alike.append(batch)

    async def _find_or_drop(self, attempts: int = limits.ATTEMPTS) -> bool:
        """Whether its id is known. A kill may have come between its creation and the storing of that id."""
        if self.record.provider_id is None:
            await self._find(attempts)
            self.log.save(self.record)
        if self._alike:
            self.state = BatchState("unconfirmed")
        elif self.record.provider_id is None:
            self.state = BatchState("gone")
            await self._keep({})
        return self.record.provider_id is not None

    async def _look(self, attempts: int = limits.ATTEMPTS) -> None:
        if self.record.provider_id is None:
            async with self._changing:
                if not await self._find_or_drop(attempts):
                    return
        try:
            self.state = BatchState(**await self.service.do("state", attempts, batch=self.record.provider_id))
            self._was_seen_at_work |= self.state.is_at_work
            if self.state.is_over:
                await self._collect(attempts)
        except Halt as halt:
            raise Halt(f"{halt} The batch {self.record.provider_id} is kept for the next run.") from None

    async def _collect(self, attempts: int = limits.ATTEMPTS) -> None:
        record = self.record
        async with self._changing:
            if record.is_collected:
                return
            results = await self.service.do("results", attempts, name=record.name, files=self.state.files)
            if (of_another_run := self.log.replies(record)) is not None:  # which waited for it too, and came first
                self.state, self._outcomes, record.is_collected = BatchState("completed"), of_another_run, True
                return
            record.files = [*record.files, *results["files"]]
            await self._keep(dict(results["outcomes"]))

    async def _keep(self, outcomes: dict[int, Outcome]) -> None:
        self.log.keep_replies(self.record, outcomes)
        self._outcomes, self.record.is_collected = outcomes, True
        await self._delete_files()

    async def _delete_files(self) -> None:
        """One that cannot be deleted stays in the record, and the next run tries again."""
        for file in self.record.files:
            with suppress(Halt):
                await self.service.do("delete", 2, file=file)
                self.record.files = [other for other in self.record.files if other != file]
        self.log.save(self.record)
