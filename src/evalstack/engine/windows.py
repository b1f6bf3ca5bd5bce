"""Where a query's next window starts, and which earlier rows it takes along."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from evalstack.core import limits
from evalstack.core.cases import FAULT
from evalstack.core.disk.yamltext import parse_yaml
from evalstack.core.errors import Halt, InvalidInput
from evalstack.core.json_values.jsontext import encode
from evalstack.core.versions import digest
from evalstack.datasets.source import Query, Source, Window
from evalstack.datasets.windows import EarlierWindow, FindPosition, Position, lasting_part, query_hash
from evalstack.registry.connection.store import Store
from evalstack.registry.monitoring import windows
from evalstack.registry.monitoring.windows import Reader, WindowRow
from evalstack.registry.run_data import runs
from evalstack.reports.figures.windows import is_undecided
from evalstack.reports.report import Report
from evalstack.specs.loader import Stack

_UNREADABLE = encode({FAULT: ""})[:-2]  # how the fields of such a row begin


@contextmanager
def claiming(open_store: Callable[[], Store], flow: str | None) -> Iterator[FindPosition]:
    """Give a function that finds a query's position and locks it until the block ends.

    A position belongs to one run at a time, or its rows would be counted twice.
    """
    with ExitStack() as held:

        def claim(spec: str, source: Source, folder: Path, variables: Sequence[str], query: str) -> Position:
            store = open_store()
            reader = _reader(store, flow, spec, source, folder, variables)
            if not held.enter_context(store.exclusively(f"window {reader}")):
                raise Halt(f"Another run of `{spec}` is at work on its window. Try again when it has ended.")
            return _position(store, reader, source, folder, query)

        yield claim


def position_by_hand(
    store_url: str | None, spec: str, source: Source, folder: Path, variables: Sequence[str], query: str
) -> Position:
    """The position from which a run by hand would read, without locking it: for `check` and `try`."""
    store = Store.existing(store_url)
    if store is None:
        return Position()
    return _position(store, _reader(store, None, spec, source, folder, variables), source, folder, query)


def record_rows(store: Store, run: int, stack: Stack) -> None:
    """Note which rows a run has taken. They count as seen once it has closed its window."""
    if (reader := stack.window_reader) is None or stack.window is None:
        return
    dataset = stack.dataset
    assert len(reader.taken) == len(dataset)

    def rows() -> Iterator[WindowRow]:
        for position, record in enumerate(dataset.records(range(len(dataset)))):
            key, window_run, attempt = reader.taken[dataset.index_of(position)]
            may_retry = attempt < limits.ROW_ATTEMPTS and not record.fields.startswith(_UNREADABLE)
            yield WindowRow(position, window_run or run, key, attempt, may_retry)

    windows.add(store, run, reader.position.database, query_hash(reader.source, reader.outcomes), rows())


def _reader(
    store: Store, flow: str | None, spec: str, source: Source, folder: Path, variables: Sequence[str]
) -> Reader:
    """A variable in the query may pick a tenant or a table, whose rows no other value's run would read."""
    assert source.sql
    part = digest(encode(variables)).hex() if variables else ""
    return Reader(spec, _database(store, source.sql.url, folder) + part, flow)


def _database(store: Store, url: str, folder: Path) -> str:
    from evalstack.datasets.readers.sql import database_hash

    return database_hash(url, folder, store.path.parent if store.is_sqlite else None)


def _position(store: Store, reader: Reader, source: Source, folder: Path, query: str) -> Position:
    assert source.sql
    recent = windows.latest_closed(store, reader, limits.WINDOWS_READ_AGAIN)
    if not recent:
        return Position(reader.database, _start_from_format_0001(store, reader, source.sql, folder))
    failed: dict[int, dict[bytes, list[int]]] = defaultdict(lambda: defaultdict(list))
    last = runs.by_number(store, recent[0].number)
    report = Report.frozen_in(last) if last.status == "incomplete" else None
    for row in windows.to_retry(store, last.number, only_errors=not (report and is_undecided(report))):
        failed[row.window_run][lasting_part(row.row_key)].append(row.attempt)
    # Another query selects other rows or keys them otherwise, so that old rows would pass for late ones.
    watched = {run.number for run in recent if run.query == query and run.window_start < run.window_end}
    earlier = [
        EarlierWindow(
            run.number,
            Window(run.window_start, run.window_end),
            windows.seen(store, run.number) if run.number in watched else None,
            failed[run.number],
        )
        for run in windows.closed_among(store, reader, watched | failed.keys())
    ]
    last_end = recent[0].window_end
    recent_keys = partial(windows.keys_taken, store, reader, last_end - timedelta(days=1))
    quiet_since = windows.quiet_since(store, reader, query)
    earlier.sort(key=lambda each: each.run)
    has_had_rows = windows.has_had_rows(store, reader, query)
    return Position(reader.database, last_end, earlier, recent_keys, quiet_since, has_had_rows)


def _start_from_format_0001(store: Store, reader: Reader, query: Query, folder: Path) -> datetime | None:
    """Where the spec named its database, or a part of its query, by a variable, the first to ask gets the position.

    Any other starts no later than that, and no later than a first window does, so that it misses no row.
    """
    for run in windows.unattributed_ends(store, reader.spec, reader.flow):
        end: datetime = run.window_end
        url = _literal_url(run.spec_text)
        database = url and _database(store, url, folder)
        if database == reader.database:
            return end
        if database is None or reader.database.startswith(database):  # the latter has a variable in its query
            is_claimed = windows.has_any_position(store, reader.spec, reader.flow)
            return min(end, query.window(None).start) if is_claimed else end
    return None


def _literal_url(spec_text: str) -> str | None:
    from evalstack.datasets.readers.sql import is_literal_address

    with suppress(InvalidInput, KeyError, TypeError):
        url = str(parse_yaml(spec_text, "").data["dataset"]["sql"]["url"])
        return url if is_literal_address(url) else None
    return None
