"""Which windows of a query have been read, and which of their rows were taken."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import exists, func, select

from evalstack.registry.connection.store import Store, batches
from evalstack.registry.tables import runs, scores, steps, window_rows, windows
from evalstack.registry.types import AnyRow, Query


@dataclass(frozen=True)
class Reader:
    """A spec that reads a database, by hand or in one flow. Each has a position of its own."""

    spec: str
    database: str
    flow: str | None  # None for runs by hand


class WindowRow(NamedTuple):
    """One row that a run took from a query."""

    position: int
    window_run: int
    row_key: bytes
    attempt: int
    may_retry: bool


class ClosedWindow(NamedTuple):
    """The window of a run in which every row has an outcome."""

    number: int  # the run's
    window_start: datetime
    window_end: datetime
    query: str  # its hash


class CarriedRows(NamedTuple):
    """How many of a run's rows came from earlier windows, and how many failed ones go on to the next run."""

    late: int
    retried: int
    to_retry: int
    given_up: int
    sound_to_retry: int  # rows without an error, which only an undecided window takes again
    sound_given_up: int


def add(store: Store, run: int, database: str, query: str, rows: Iterable[WindowRow]) -> None:
    """Record what a run read from, and which rows it took."""
    with store.writing() as connection:
        connection.execute(windows.insert(), {"run": run, "database": database, "query": query})
        for batch in batches(rows):
            connection.execute(window_rows.insert(), [{"run": run, **row._asdict()} for row in batch])


def latest_closed(store: Store, reader: Reader, limit: int) -> list[ClosedWindow]:
    """The reader's last windows in which every row has an outcome, newest first."""
    return [ClosedWindow(*row) for row in store.rows(_closed(reader).order_by(runs.c.number.desc()).limit(limit))]


def closed_among(store: Store, reader: Reader, numbers: Collection[int]) -> list[ClosedWindow]:
    """Those of these runs that are closed windows of the reader."""
    return [ClosedWindow(*row) for row in store.rows(_closed(reader).where(runs.c.number.in_(numbers)))]


def seen(store: Store, window_run: int) -> Counter[bytes]:
    """The keys of a window's rows that have an outcome, in its own run or a later one."""
    query = select(window_rows.c.row_key).join(runs, runs.c.number == window_rows.c.run)
    first_attempts = window_rows.c.window_run == window_run, window_rows.c.attempt == 1, runs.c.window_closed
    return Counter(row.row_key for row in store.stream(query.where(*first_attempts)))


def to_retry(store: Store, run: int, *, only_errors: bool) -> Sequence[AnyRow]:
    """The rows of a run that the next one takes again."""
    columns = window_rows.c.window_run, window_rows.c.row_key, window_rows.c.attempt
    query = select(*columns).where(window_rows.c.run == run, window_rows.c.may_retry)
    return store.rows(query.where(_has_error(run)) if only_errors else query)


def keys_taken(store: Store, reader: Reader, since: datetime) -> Iterable[bytes]:
    """The keys of the rows that were taken by windows which ended at `since` or later."""
    recent = _closed(reader).where(runs.c.window_end >= since).with_only_columns(runs.c.number)
    query = select(window_rows.c.row_key).where(window_rows.c.run.in_(recent))
    return (row.row_key for row in store.stream(query))


def quiet_since(store: Store, reader: Reader, query: str) -> datetime | None:
    """Where the first window of a query, by its hash, starts. None once a later one has had rows in its own run."""
    closed = _closed(reader).where(windows.c.query == query)
    if (first := store.first(closed.order_by(runs.c.number).limit(1))) is None:
        return None
    has_own_rows = exists().where(window_rows.c.run == runs.c.number, window_rows.c.window_run == runs.c.number)
    is_quiet = store.first(closed.where(runs.c.number > first.number, has_own_rows).limit(1)) is None
    return first.window_start if is_quiet else None


def has_had_rows(store: Store, reader: Reader, query: str) -> bool:
    """Whether any closed window of a query, by its hash, had a row."""
    return store.first(_closed(reader).where(windows.c.query == query, runs.c.cases > 0).limit(1)) is not None


def carried(store: Store, run: int) -> CarriedRows:
    """Count a run's late, retried and failed rows."""
    row, failed = window_rows.c, _has_error(run)
    late = (row.window_run != run) & (row.attempt == 1)
    retried, for_next_run, given_up = row.attempt > 1, failed & row.may_retry, failed & ~row.may_retry
    sound = ~failed & row.may_retry, ~failed & ~row.may_retry
    counts = (func.count().filter(kind) for kind in (late, retried, for_next_run, given_up, *sound))
    return CarriedRows(*store.rows(select(*counts).where(row.run == run))[0])


def unattributed_ends(store: Store, spec: str, flow: str | None) -> Sequence[AnyRow]:
    """For each text of the spec, the last window that was stored without its database, newest first.

    Format 0001 stored windows in this way.
    """
    end = func.max(runs.c.window_end).label("window_end")
    query = select(runs.c.spec_text, end).where(
        *_closed_by(spec, flow), ~exists().where(windows.c.run == runs.c.number)
    )
    return store.rows(query.group_by(runs.c.spec_text).order_by(end.desc()))


def has_any_position(store: Store, spec: str, flow: str | None) -> bool:
    """Whether the spec has a closed window on any known database."""
    return store.first(select(windows.c.run).join(runs).where(*_closed_by(spec, flow)).limit(1)) is not None


def _closed(reader: Reader) -> Query:
    query = select(runs.c.number, runs.c.window_start, runs.c.window_end, windows.c.query).join_from(runs, windows)
    return query.where(*_closed_by(reader.spec, reader.flow), windows.c.database == reader.database)


def _closed_by(spec: str, flow: str | None) -> tuple[Any, ...]:
    return runs.c.spec == spec, runs.c.flow == flow, runs.c.window_closed


def _has_error(run: int) -> Any:
    of_run = scores.c.step.in_(select(steps.c.id).where(steps.c.run == run))
    return window_rows.c.position.in_(select(scores.c.position).where(of_run, scores.c.status == "error"))
