"""A run's rows from a query: those of its own window of time, then late and failed ones of earlier windows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evalstack.core.cases import as_label, is_blank
from evalstack.core.errors import invalid
from evalstack.core.json_values.jsontext import encode
from evalstack.core.versions import digest
from evalstack.datasets.columns import Columns
from evalstack.datasets.rows import QUERY_ROW, Row
from evalstack.datasets.source import Query, Source, Window

if TYPE_CHECKING:
    from evalstack.datasets.readers.sql import Database

# Other columns, such as a rating, may be filled in later.
_TELLING_APART = ("input", "output", "messages", "tool_calls")
_DIGEST_BYTES = len(digest(b""))
_FARTHEST_BEHIND_UTC = timedelta(hours=12)


@dataclass(frozen=True)
class EarlierWindow:
    """The window of an earlier run, in which rows may have come late or failed."""

    run: int
    window: Window
    seen: Counter[bytes] | None  # by row key. None where late rows are no longer looked for
    failed: Mapping[bytes, Sequence[int]]  # by `lasting_part`, the attempts so far of each row that is to be retried


@dataclass(frozen=True)
class Position:
    """How far one spec has read one database, for one flow or by hand."""

    database: str = ""
    last_end: datetime | None = None
    earlier: Sequence[EarlierWindow] = ()
    recent_keys: Callable[[], Iterable[bytes]] = tuple  # of the rows that the last day's windows took
    quiet_since: datetime | None = None  # the query's first start, while no later window has had rows in its own run
    has_had_rows: bool = False  # the query, as it is now, in any window


# By the spec's name, dataset and folder, the values of the variables in its query, and its `query_hash`.
FindPosition = Callable[[str, Source, Path, Sequence[str], str], Position]


class TakenRow(NamedTuple):
    """A row that a run has read, and which attempt at it that is."""

    key: bytes
    window_run: int | None  # None for the run's own window
    attempt: int


def lasting_part(key: bytes) -> bytes:
    """Of a row's key, what an edit to its text leaves the same: the hash of its id, if it has one."""
    return key[:_DIGEST_BYTES]


def query_hash(source: Source, outcomes: Sequence[str]) -> str:
    """The hash of a query and of how its rows are read.

    While it stays the same, so do a window's rows and their keys.
    """
    assert source.sql
    reading = [source.sql.query.split(), source.fields, source.sql.timezone, sorted(set(outcomes))]
    return digest(encode(reading, canonical=True)).hex()


@dataclass
class WindowReader:
    """Reads one run's rows, and notes which it has taken."""

    source: Source
    query: Query
    position: Position
    folder: Path
    where: str
    outcomes: Sequence[str]  # further columns that metrics read as the system's answer or result
    window: Window = field(init=False)
    taken: list[TakenRow] = field(default_factory=list)  # one for each row that was given out

    def __post_init__(self) -> None:
        self.window = self.query.window(self.position.last_end)

    def rows(self) -> Iterator[Row]:
        from evalstack.datasets.readers.sql import connected

        self.taken = []
        ids: set[tuple[str, str]] = set()
        with connected(self.query, self.folder, self.where) as database:
            for row in self._keyed(database.rows(self.window)):
                ids.add(row.identity)
                yield self._take(row, None, 1)
            has_own_rows = bool(self.taken)
            for earlier in self.position.earlier:
                before = set(ids)
                for row, attempt in _late_or_failed(self._keyed(database.rows(earlier.window)), earlier):
                    if row.identity in before and row.id_column in row.values:  # the ids are unique only in a window
                        row.values[row.id_column] = f"{row.identity[0]} ({earlier.window.start:%Y-%m-%d %H:%M:%S})"
                    ids.add(row.identity)
                    yield self._take(row, earlier.run, attempt)
            if not has_own_rows and not self.query.timezone:
                self._refuse_local_times(database)

    def _take(self, row: "_KeyedRow", window_run: int | None, attempt: int) -> Row:
        self.taken.append(TakenRow(row.key, window_run, attempt))
        return Row(QUERY_ROW, len(self.taken), row.values)

    def _keyed(self, rows: Iterator[dict[str, Any]]) -> Iterator["_KeyedRow"]:
        columns = None
        for values in rows:
            if all(map(is_blank, values.values())):
                continue
            if columns is None:
                columns = Columns.match(values, self.source.fields)
                names = (*_TELLING_APART, *map(columns.stored_name, self.outcomes))
            case = columns.rename(values)
            identity = as_label(case.get("id")), as_label(case.get("trial"))
            content = {name: case[name] for name in names if name in case}
            # An answer that is written after its row was read makes a new row, or nothing would ever check it.
            parts = [identity, content] if identity[0] else [content or values]
            key = b"".join(digest(encode(part, canonical=True)) for part in parts)
            yield _KeyedRow(values, key, identity, columns.mapping.get("id", "") if identity[0] else "")

    def _refuse_local_times(self, database: "Database") -> None:
        """Local times west of Greenwich, read as UTC, lie hours before each window and would all be missed."""
        if (zone := database.zone_behind_utc) and self._has_new(database.rows(self.window, in_local_time=True)):
            what = f"This window is empty if the column's times are UTC, and has new rows if they are {zone} time."
            raise invalid(self.where, what, f"Say which they are: `timezone: UTC` or `timezone: {zone}`.")
        if since := self.position.quiet_since:
            before = Window(max(since, self.window.start - _FARTHEST_BEHIND_UTC), self.window.start)
            if self._has_new(database.rows(before)):
                what = "The windows are empty, and new rows have times so long before them that none would be read."
                fix = "If those are local times, name their zone, as in `timezone: America/Chicago`"
                raise invalid(self.where, what, f"{fix}. If not, set `timezone: UTC` and a longer `late`.")

    def _has_new(self, rows: Iterator[dict[str, Any]]) -> bool:
        new = {lasting_part(row.key) for row in self._keyed(rows)} - {lasting_part(row.key) for row in self.taken}
        return bool(new and new.difference(map(lasting_part, self.position.recent_keys())))


class _KeyedRow(NamedTuple):
    values: dict[str, Any]
    key: bytes
    identity: tuple[str, str]  # id and trial
    id_column: str


def _late_or_failed(rows: Iterator[_KeyedRow], earlier: EarlierWindow) -> Iterator[tuple[_KeyedRow, int]]:
    """Each with the number of its attempt. Rows that share a key are told apart by counting them."""
    met: Counter[bytes] = Counter()
    failed = {key: list(attempts) for key, attempts in earlier.failed.items()}
    for row in rows:
        met[row.key] += 1
        if attempts := failed.get(lasting_part(row.key)):  # the query may have been mended since
            yield row, attempts.pop(0) + 1
        elif earlier.seen is not None and met[row.key] > earlier.seen[row.key]:
            yield row, 1
