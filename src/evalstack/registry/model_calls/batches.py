"""Batches at providers, from before they are sent until each of their replies has become a call."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, fields
from datetime import timedelta

from sqlalchemy import ColumnElement, Executable, bindparam, delete, exists, select, update

from evalstack.core.results.batches import BatchRecord, BatchRow
from evalstack.core.results.outcomes import Outcome
from evalstack.core.secrecy.redaction import can_be_revealed, masked, revealed
from evalstack.registry.connection.store import Store
from evalstack.registry.model_calls.calls import fit_to_store
from evalstack.registry.run_data import runs
from evalstack.registry.tables import batch_rows, batches
from evalstack.registry.types import now

_FRESH = timedelta(days=2)  # a day for the provider, and a day to come back
_RECORD = select(*(batches.c[field.name] for field in fields(BatchRecord))).order_by(batches.c.created_at)
_ONE_ROW = (batch_rows.c.batch == bindparam("of")) & (batch_rows.c.position == bindparam("at"))
_DROP_FINISHED = delete(batches).where(
    batches.c.is_collected, batches.c.files == [], ~exists().where(batch_rows.c.batch == batches.c.name)
)


class SqlBatchLog:
    """With `is_fresh`, the run takes no reply from a batch that is older than a restart would explain."""

    def __init__(self, store: Store, run: int, *, is_fresh: bool = False) -> None:
        self.store, self.run, self.is_fresh = store, run, is_fresh

    def pending(self, model_version: str) -> list[BatchRecord]:
        """One that a live run is still sending would be taken for lost and dropped, and so be paid twice."""
        of_model, has_no_id = batches.c.model_version == model_version, batches.c.provider_id.is_(None)
        senders = {row.run for row in self.store.rows(select(batches.c.run).where(of_model, has_no_id))}
        ended = [run for run in senders if not self.is_at_work(run)]
        return self._records(of_model & (~has_no_id | batches.c.run.in_(ended)))

    def held_by_earlier_runs(self, model_version: str) -> dict[bytes, int]:
        if self.is_fresh:  # it would not reuse their calls
            return {}
        earlier = (batches.c.model_version == model_version) & (batches.c.run < self.run)
        live = [row.run for row in self.store.rows(select(batches.c.run).where(earlier).distinct())]
        held = earlier & batches.c.run.in_([run for run in live if self.is_at_work(run)])
        query = select(batch_rows.c.key, batches.c.run).where(held, batch_rows.c.batch == batches.c.name)
        return {row.key: row.run for row in self.store.rows(query)}

    def is_at_work(self, run: int) -> bool:
        return run != self.run and runs.status_of(runs.by_number(self.store, run)) == "running"

    def uncollected(self) -> list[BatchRecord]:
        """This run's batches that may still be at work."""
        return self._records((batches.c.run == self.run) & ~batches.c.is_collected)

    def provider_ids(self) -> list[str]:
        return [row.provider_id for row in self.store.rows(select(batches.c.provider_id)) if row.provider_id]

    def usable_rows(self, batch: BatchRecord) -> list[BatchRow]:
        if self.is_fresh and now() - batch.created_at > _FRESH:
            return []
        query = select(batch_rows.c.position, batch_rows.c.key, batch_rows.c.sent)
        rows = self.store.rows(query.where(batch_rows.c.batch == batch.name))
        return [BatchRow(batch.name, row.position, row.key, row.sent) for row in rows]

    def add(self, batch: BatchRecord, rows: Sequence[BatchRow], known: Collection[str]) -> set[str]:
        """It looks and writes in one step, so of two runs that gathered the same requests only one sends them."""
        unknown = (batches.c.model_version == batch.model_version) & batches.c.name.not_in([batch.name, *known])
        held = select(batch_rows.c.batch, batch_rows.c.key).where(unknown, batch_rows.c.batch == batches.c.name)
        keys, stored = {row.key for row in rows}, [vars(row) | {"sent": masked(row.sent)} for row in rows]

        def add() -> set[str]:
            with self.store.writing(alone=True) as connection:
                if connection.scalar(select(batches.c.name).where(batches.c.name == batch.name)):
                    return set()  # only the reply to the commit was lost
                if not (rivals := {row.batch for row in connection.execute(held) if row.key in keys}):
                    connection.execute(batches.insert(), [asdict(batch) | {"run": self.run}])
                    connection.execute(batch_rows.insert(), stored)
                return rivals

        return self.store.patiently(add)

    def is_being_sent(self, names: Collection[str]) -> bool:
        unsent = batches.c.name.in_(names), batches.c.provider_id.is_(None), ~batches.c.is_collected
        return any(self.is_at_work(row.run) for row in self.store.rows(select(batches.c.run).where(*unsent)))

    def save(self, batch: BatchRecord) -> None:
        facts = {"provider_id": batch.provider_id, "files": batch.files, "is_cancelled": batch.is_cancelled}
        self._write((update(batches).where(batches.c.name == batch.name).values(facts), None), (_DROP_FINISHED, None))

    def take_over(self, batch: BatchRecord) -> None:
        self._write((update(batches).where(batches.c.name == batch.name).values(run=self.run), None))

    def keep_replies(self, batch: BatchRecord, outcomes: Mapping[int, Outcome]) -> None:
        replies = [
            {"of": batch.name, "at": position, "outcome": outcome | {"reply": fit_to_store(outcome["reply"])}}
            for position, outcome in outcomes.items()
            if "reply" in outcome
        ]
        collect = update(batches).where(batches.c.name == batch.name, ~batches.c.is_collected)
        unanswered = (batch_rows.c.batch == batch.name) & batch_rows.c.outcome.is_(None)

        def keep() -> None:
            with self.store.writing() as connection:
                if connection.execute(collect.values(is_collected=True, files=batch.files)).rowcount:
                    if replies:
                        connection.execute(update(batch_rows).where(_ONE_ROW), replies)
                    connection.execute(delete(batch_rows).where(unanswered))

        self.store.patiently(keep)

    def replies(self, batch: BatchRecord) -> dict[int, Outcome] | None:
        if self._records((batches.c.name == batch.name) & ~batches.c.is_collected):
            return None
        rows = self.store.rows(select(batch_rows).where(batch_rows.c.batch == batch.name))
        return {row.position: revealed(row.outcome) for row in rows if can_be_revealed(row.outcome)}

    def remove(self, rows: Collection[BatchRow]) -> None:
        places = [{"of": row.batch, "at": row.position} for row in rows]
        self._write((delete(batch_rows).where(_ONE_ROW), places), (_DROP_FINISHED, None))

    def _records(self, condition: ColumnElement[bool]) -> list[BatchRecord]:
        return [BatchRecord(**row._asdict()) for row in self.store.rows(_RECORD.where(condition))]

    def _write(self, *statements: tuple[Executable, Sequence[Mapping[str, object]] | None]) -> None:
        """In one transaction, which is safe to repeat."""

        def write() -> None:
            with self.store.writing() as connection:
                for statement, rows in statements:
                    connection.execute(statement, rows)

        self.store.patiently(write)
