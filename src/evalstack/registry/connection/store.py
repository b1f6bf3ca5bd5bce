"""A connection to the store, whose schema is brought up to date when it is opened."""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, Self, TypeVar

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Executable,
    Table,
    create_engine,
    event,
    inspect,
    make_url,
    or_,
    text,
)
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from evalstack.core.disk.files import locked
from evalstack.core.errors import EvalstackError, invalid, missing_extra
from evalstack.core.process.postgres import driver_arguments
from evalstack.core.secrecy import secrets
from evalstack.core.versions import digest
from evalstack.registry import tables
from evalstack.registry.connection.location import create_private, sqlite_file, store_url
from evalstack.registry.connection.postgres_lock import transaction_lock
from evalstack.registry.types import AnyRow, PlainRow

T = TypeVar("T")

VERSION_TABLE = "evalstack_schema"
_BUSY_SECONDS = 60
_OUTAGE_SECONDS = 30  # enough for a restart or a failover
_PLAIN_PAGE = 500  # rows; more at once would wake the garbage collector
_SHORTEST_SPAN = 50  # ids
_ADVISORY_LOCK = 0x6576616C  # "eval"


class StoreError(EvalstackError):
    """The database failed: a lost connection, a full disk."""


class _Outage(StoreError):
    """A server that answered before is away, and may come back."""


class Store:
    """The SQLite or PostgreSQL database that holds runs, results and lineage. Threads may share it."""

    def __init__(self, url: str) -> None:
        self.is_sqlite = url.startswith("sqlite")
        self.url, self.name = url, url if self.is_sqlite else secrets.without_credentials(url)
        self._was_reached = False
        self._away_since: float | None = None
        if not (url.startswith("postgresql") or (self.is_sqlite and self.path.is_absolute())):
            fix = "Use sqlite:///path/store.db or postgresql://user@host/database."
            raise invalid(self.name, "The store must be a SQLite file or a PostgreSQL database.", fix)
        if not self.is_sqlite and not find_spec("psycopg"):
            raise invalid(self.name, "PostgreSQL needs its driver.", missing_extra("postgres"))
        arguments = {"timeout": _BUSY_SECONDS, "isolation_level": None} if self.is_sqlite else {"connect_timeout": 10}
        try:
            address = self._address()
            arguments |= driver_arguments(address.get_driver_name())
            self.engine = create_engine(address, connect_args=arguments, hide_parameters=True, max_overflow=-1)
        except (ArgumentError, ValueError, ImportError) as error:
            raise invalid(self.name, f"This is not a store's address: {secrets.scrub(str(error))}") from None
        if self.is_sqlite:
            event.listen(self.engine, "connect", _tune_sqlite)
        else:  # it warns of a failed batch beside the error that it raises
            logging.getLogger("psycopg").setLevel(logging.ERROR)

    @classmethod
    def open(cls, given: str | None = None) -> Self:
        """Open a store for writing, and create it where there is none."""
        store = cls(store_url(given))
        try:
            if store.is_sqlite and not store.path.exists():
                create_private(store.path)
            store._upgrade()
        except OSError as error:
            raise invalid(
                store.name, f"The store cannot be created: {error.strerror}.", "Name another with --store."
            ) from None
        except (StoreError, DBAPIError) as error:
            cause = error.__cause__ if isinstance(error, StoreError) else error
            raise invalid(store.name, f"The store cannot be opened: {_cause(cause)}", "Check --store.") from None
        return store

    @classmethod
    def existing(cls, given: str | None = None) -> Self | None:
        """Open a store if there is one. It is None where there is no SQLite file yet."""
        store = cls(store_url(given))
        return None if store.is_sqlite and not store.path.exists() else cls.open(given)

    @classmethod
    def read(cls, given: str | None = None) -> Self:
        """Open a store that must exist, for a command that only looks."""
        if (store := cls.existing(given)) is None:
            raise invalid(
                store_url(given), "There is no store here yet.", "Run a spec first, or name one with --store."
            )
        return store

    @property
    def path(self) -> Path:
        return sqlite_file(self.url)[0]

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection whose failures are raised as StoreError."""
        try:
            with self.engine.connect() as connection:
                self._was_reached = True
                yield connection
                self._away_since = None
        except (OperationalError, InterfaceError) as error:
            is_lost = error.connection_invalidated or error.statement is None  # or else it could not connect
            kind = _Outage if is_lost and self._was_reached and not self.is_sqlite else StoreError
            raise kind(f"The store {self.name} failed: {_cause(error)}") from error

    def patiently(self, work: Callable[[], T]) -> T:
        """Wait out a restart of the server. `work` must be safe to repeat: a commit's reply may be what was lost."""
        while True:
            try:
                return work()
            except _Outage:
                # One clock for all callers, or each would wait anew for a server that stays away.
                since = self._away_since = self._away_since or time.monotonic()
                if time.monotonic() - since > _OUTAGE_SECONDS:
                    raise
                time.sleep(0.2)

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[Connection]:
        """One transaction. With `alone`, no other that asks for it runs beside it; in SQLite none ever does."""
        with self.reading() as connection, connection.begin():
            if self.is_sqlite:  # a reader that turns writer fails at once, whatever the time-out
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif alone:
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _ADVISORY_LOCK})
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection that sees the store as it was at one moment, whatever is written meanwhile."""
        with self.reading() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def exclusively(self, name: str) -> Iterator[bool]:
        """Whether this process has the lock of that name. A kill releases it."""
        key = int.from_bytes(digest(name.encode())[:7])
        if self.is_sqlite:
            with locked(self.path.with_name(f".{self.path.name}.{key:x}.lock"), wait=False) as lock:
                yield lock is not None
            return
        with self.reading() as connection, transaction_lock(connection, key) as is_taken:
            yield is_taken

    def rows(self, query: Executable, parameters: Mapping[str, Any] | None = None) -> Sequence[AnyRow]:
        return self._read(lambda connection: connection.execute(query, parameters).all())

    def first(self, query: Executable, parameters: Mapping[str, Any] | None = None) -> AnyRow | None:
        return self._read(lambda connection: connection.execute(query, parameters).first())

    def stream(self, query: Executable) -> Iterator[AnyRow]:
        """The rows of a query, without holding all of them in memory."""
        return chain.from_iterable(self.pages(query))

    def pages(self, query: Executable) -> Iterator[Sequence[AnyRow]]:
        """The rows of a query, some thousand at a time."""
        with self.reading() as connection:
            yield from connection.execution_options(yield_per=5000).execute(query).partitions()

    def plain_stream(self, query: Executable) -> Iterator[PlainRow]:
        """As `stream`, and twice as fast. The rows have no names, and may hold only numbers, text and bytes."""
        return chain.from_iterable(self._plain_pages(query))

    def columns(self, query: Executable) -> Iterator[tuple[PlainRow, ...]]:
        """The rows of `plain_stream` a page at a time, as a tuple for each column."""
        return (tuple(zip(*rows, strict=True)) for rows in self._plain_pages(query))

    def _plain_pages(self, query: Executable) -> Iterator[Sequence[Any]]:
        if not self.is_sqlite:  # a server's cursor has been read from before we get it
            yield from self.pages(query)
            return
        with self.reading() as connection, connection.execute(query) as result:
            try:
                yield from iter(partial(result.cursor.fetchmany, _PLAIN_PAGE), [])
            except sqlite3.OperationalError as error:
                raise OperationalError(str(query), None, error) from error

    def execute(self, statement: Executable, rows: Sequence[Mapping[str, Any]] | None = None) -> None:
        """Run a statement in a transaction of its own: once, or once for each of `rows`."""
        if rows is None or rows:
            with self.writing() as connection:
                connection.execute(statement, rows)

    def insert(self, table: Table) -> Any:
        """An insert that can say what to do on a conflict."""
        if self.is_sqlite:
            from sqlalchemy.dialects.sqlite import insert as sqlite_insert

            return sqlite_insert(table)
        from sqlalchemy.dialects.postgresql import insert as postgresql_insert

        return postgresql_insert(table)

    def _address(self) -> URL:
        if not self.is_sqlite:
            return make_url(self.url)
        file, options = sqlite_file(self.url)
        return make_url(f"{self.url.partition(':')[0]}:///{options}").set(database=str(file))

    def _read(self, fetch: Callable[[Connection], T]) -> T:
        def attempt() -> T:
            with self.reading() as connection:
                return fetch(connection)

        return self.patiently(attempt)

    def _upgrade(self) -> None:
        with self.reading() as connection:
            if _revision(connection) == tables.REVISION:
                return
        with self.writing(alone=True) as connection:
            revision = _revision(connection)
            if revision is None:
                self._create(connection)
            elif revision > tables.REVISION:
                what = f"This store was made by a newer evalstack (format {revision}, not {tables.REVISION})."
                raise invalid(self.name, what, "Upgrade evalstack. The store was not changed.")
            elif revision != tables.REVISION:
                migrate(connection)

    def _create(self, connection: Connection) -> None:
        """Straight from the tables: importing Alembic would add a fifth to a small run."""
        if taken := sorted(set(inspect(connection).get_table_names()) & set(tables.metadata.tables)):
            what = f"This database has tables of its own named {', '.join(taken)}."
            raise invalid(self.name, what, "Give evalstack a database or a schema to itself.")
        tables.metadata.create_all(connection, checkfirst=False)
        connection.exec_driver_sql(tables.SCORE_LINEAGE)
        connection.exec_driver_sql(f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
        connection.exec_driver_sql(f"INSERT INTO {VERSION_TABLE} VALUES ('{tables.REVISION}')")


def migrate(connection: Connection, revision: str = "head") -> None:
    """Bring the schema up to a revision."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "evalstack.registry:migrations")
    command.upgrade(config, revision)


def batches(items: Iterable[T], size: int = 1000) -> Iterator[list[T]]:
    """The items in lists of `size`, the last of which may be shorter."""
    iterator = iter(items)
    return iter(lambda: list(islice(iterator, size)), [])


def among(column: Any, positions: Sequence[int]) -> Iterator[Any]:
    """Conditions that together select `positions`."""
    if isinstance(positions, range):
        yield column.between(positions.start, positions.stop - 1)
    else:
        yield from map(column.in_, batches(sorted(set(positions))))


def one_of(column: ColumnElement[Any], numbers: Iterable[int]) -> ColumnElement[bool]:
    """Selects some thousand ids. Most follow one another, and a span is far quicker than a list."""
    ranked = enumerate(sorted(set(numbers)))
    spans = [[number for _, number in span] for _, span in groupby(ranked, lambda at: at[1] - at[0])]
    listed = [number for span in spans if len(span) < _SHORTEST_SPAN for number in span]
    long = [column.between(span[0], span[-1]) for span in spans if len(span) >= _SHORTEST_SPAN]
    return or_(*long) if long and not listed else or_(*long, column.in_(listed))


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def _cause(error: BaseException | None) -> str:
    return secrets.scrub(str(getattr(error, "orig", error)).strip().partition("\n")[0]).rstrip(".") + "."


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:  # the switch to WAL does not wait for a lock, as all else does
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA cache_size=-32000")
