"""The user's own database, and the rows of a query on it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, DateTime, NullPool, bindparam, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from evalstack.core.disk.files import shown
from evalstack.core.errors import invalid
from evalstack.core.json_values.jsontext import encode
from evalstack.core.process.postgres import driver_arguments
from evalstack.core.secrecy import secrets
from evalstack.core.versions import digest
from evalstack.datasets.rows import QUERY_ROW, Row, repeated_names
from evalstack.datasets.source import Query, Window

_USUAL_PORTS = {"postgresql": 5432, "mysql": 3306, "mariadb": 3306, "mssql": 1433}
_TICKS_IN_A_SECOND = {"epoch": 1, "epoch_ms": 10**3, "epoch_us": 10**6, "epoch_ns": 10**9}
_LOCATING_OPTIONS = (
    *("host", "hostaddr", "port", "unix_socket", "service", "service_name"),
    *("dbname", "database", "catalog", "schema", "options"),
)


class Database:
    """A query on an open connection."""

    def __init__(self, connection: Connection, query: Query, where: str) -> None:
        self.connection, self.query, self.where = connection, query, where
        self.has_session_zone = connection.dialect.name == "postgresql"
        self.zone_behind_utc = self._zone_behind_utc() if query.bounds and not query.timezone else None

    def rows(self, window: Window | None, *, in_local_time: bool = False) -> Iterator[dict[str, Any]]:
        """The query's rows, within a window if one is given.

        With `in_local_time`, the times in a column that has no zone are taken to be those of `zone_behind_utc`.
        """
        connection, query, bounds = self.connection, self.query, []
        if window:
            zone: tzinfo | None = ZoneInfo(query.timezone) if query.timezone else UTC
            if self.has_session_zone:  # PostgreSQL compares such a column in the session's zone
                name = self.zone_behind_utc if in_local_time else query.timezone or "UTC"
                connection.execute(text("SELECT set_config('TimeZone', :zone, true)"), {"zone": name})
            elif in_local_time:
                zone = None  # this machine's
            window = Window(*(moment.astimezone(zone) for moment in window))
            bounds = _bounds(window, query.time_as or _stored_form(connection, query, window))
        with connection.execute(text(query.query).bindparams(*bounds), execution_options={"yield_per": 1000}) as rows:
            names = list(rows.keys())
            has_repeats = bool(repeated_names(names))
            for cells in rows:
                values = dict(zip(names, cells, strict=True))
                if has_repeats:
                    self._refuse_hidden_cells(zip(names, cells, strict=True), values)
                yield values

    def _refuse_hidden_cells(self, cells: Iterable[tuple[str, object]], kept: dict[str, Any]) -> None:
        """A join may repeat the column that it joins on, which does no harm."""
        for name, cell in cells:
            if cell is not kept[name] and cell != kept[name]:
                what = f"Two columns of the query are called `{name}`, and they differ."
                raise invalid(self.where, what, "Select only one, or rename the other with AS.")

    def _zone_behind_utc(self) -> str | None:
        """The name of the local zone, if it lies west of Greenwich: the server's, or for a file this machine's."""
        if self.has_session_zone:
            behind = "SELECT current_setting('TimeZone') WHERE extract(timezone FROM now()) < 0"
            return self.connection.exec_driver_sql(behind).scalar()
        is_behind = (datetime.now().astimezone().utcoffset() or timedelta()) < timedelta()
        if not (is_behind and self.connection.dialect.name == "sqlite"):
            return None
        from tzlocal import get_localzone_name

        return get_localzone_name() or "<its name>"


@contextmanager
def connected(query: Query, folder: Path, where: str) -> Iterator[Database]:
    """Open the user's database, in a transaction that is rolled back."""
    try:
        url = make_url(query.url)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        elif url.get_backend_name() == "sqlite" and url.database:
            if not (file := folder / url.database).exists():  # connecting would create it
                raise invalid(where, f"There is no database {shown(file)}.")
            url = url.set(database=file.as_uri(), query={"mode": "ro", "uri": "true"})
        engine = create_engine(url, poolclass=NullPool, connect_args=driver_arguments(url.get_driver_name()))
        with engine.connect() as connection:
            yield Database(connection, query, where)
    except ImportError as error:
        raise invalid(where, f"This database needs a driver that is not installed: {error}.") from None
    except SQLAlchemyError as error:
        cause = secrets.scrub(str(getattr(error, "orig", error)).strip().partition("\n")[0])
        raise invalid(where, f"The query failed: {cause}") from None


def read_query(query: Query, folder: Path, where: str) -> Iterator[Row]:
    """The rows of a query without a window."""
    with connected(query, folder, where) as database:
        for number, values in enumerate(database.rows(None), 1):
            yield Row(QUERY_ROW, number, values)


def database_hash(address: str, folder: Path, store_folder: Path | None) -> str:
    """The same for one database, whatever the driver and the credentials. A file may move along with the store."""
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):  # connecting reports it
        return ""
    backend = "postgresql" if url.drivername == "postgres" else url.get_backend_name()
    if backend in ("sqlite", "duckdb"):
        file = folder / (url.database or "")
        return digest(os.fsencode(os.path.relpath(file, store_folder or "/"))).hex()
    tenant = (url.username or "").replace("@", ".").partition(".")[2]  # poolers pick the database by `user.project`
    options = {name: url.query[name] for name in _LOCATING_OPTIONS if name in url.query}
    if not url.host:  # as with ODBC, where one option holds the whole address
        options |= {name: value for name, value in url.query.items() if name == "odbc_connect"}
    place = backend, (url.host or "").lower(), url.port or _USUAL_PORTS.get(backend), url.database, tenant, options
    return digest(encode(place, canonical=True)).hex()


def is_literal_address(address: str) -> bool:
    """Whether an address in a stored spec still tells which database it was."""
    located = address.rpartition("@")[2]
    return "://" in address and "${" not in located and "[secret" not in located


def _stored_form(connection: Connection, query: Query, window: Window) -> str:
    """SQLite has no type for times, and a bound in another form than the column's finds the wrong rows or none."""

    def finds(*bounds: Any) -> bool:
        with connection.execute(text(query.query), dict(zip(window._fields, bounds, strict=True))) as rows:
            return rows.first() is not None

    if connection.dialect.name != "sqlite" or finds("~", ""):
        return "timestamp"
    if any(finds(f"{day}T", f"{day}U") for day in {moment.date() for moment in window}):
        return "iso"
    epochs = (form for form in _TICKS_IN_A_SECOND if finds(*(bound.value for bound in _bounds(window, form))))
    return next(epochs, "timestamp")


def _bounds(window: Window, form: str) -> list[Any]:
    return [_bound(name, moment, form) for name, moment in window._asdict().items()]


def _bound(name: str, moment: datetime, form: str) -> Any:
    if form == "timestamp":
        return bindparam(name, moment, DateTime(timezone=True))
    if form == "iso":
        return bindparam(name, moment.isoformat()[:19])
    return bindparam(name, int(moment.timestamp()) * _TICKS_IN_A_SECOND[form])
