"""Rows from the user's own query, one window of time after another."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, DateTime, NullPool, bindparam, create_engine, make_url, text
from sqlalchemy.exc import SQLAlchemyError

from evalstack.core import secrets
from evalstack.core.errors import invalid
from evalstack.core.files import shown
from evalstack.datasets.rows import Row
from evalstack.datasets.source import Query, Window


def read_query(query: Query, window: Window | None, folder: Path, where: str) -> Iterator[Row]:
    """It runs in a transaction that is rolled back."""
    try:
        url = make_url(query.url)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        elif url.get_backend_name() == "sqlite" and url.database:
            if not (file := folder / url.database).exists():  # connecting would create it
                raise invalid(where, f"There is no database {shown(file)}.")
            url = url.set(database=file.as_uri(), query={"mode": "ro", "uri": "true"})
        engine = create_engine(url, poolclass=NullPool)
        with engine.connect() as connection:
            bounds = _bounds(window, query.time_as or _stored_form(connection, query, window)) if window else []
            rows = connection.execution_options(yield_per=1000).execute(text(query.query).bindparams(*bounds))
            for number, row in enumerate(rows.mappings(), 1):
                yield Row("the query's row", number, dict(row))
    except ImportError as error:
        raise invalid(where, f"This database needs a driver that is not installed: {error}.") from None
    except SQLAlchemyError as error:
        cause = secrets.scrub(str(getattr(error, "orig", error)).strip().partition("\n")[0])
        raise invalid(where, f"The query failed: {cause}") from None


def _stored_form(connection: Connection, query: Query, window: Window) -> str:
    """SQLite has no type for times, and a bound in another form than the column's finds the wrong rows or none."""

    def finds(*bounds: Any) -> bool:
        with connection.execute(text(query.query), dict(zip(window._fields, bounds, strict=True))) as rows:
            return rows.first() is not None

    if connection.dialect.name != "sqlite" or finds("~", ""):
        return "timestamp"
    if any(finds(f"{day}T", f"{day}U") for day in {moment.astimezone(UTC).date() for moment in window}):
        return "iso"
    epochs = (form for form in ("epoch", "epoch_ms") if finds(*(bound.value for bound in _bounds(window, form))))
    return next(epochs, "timestamp")


def _bounds(window: Window, form: str) -> list[Any]:
    return [_bound(name, moment.astimezone(UTC), form) for name, moment in window._asdict().items()]


def _bound(name: str, utc: datetime, form: str) -> Any:
    if form == "timestamp":
        return bindparam(name, utc, DateTime(timezone=True))
    forms = {"iso": utc.isoformat()[:19], "epoch": int(utc.timestamp()), "epoch_ms": int(utc.timestamp()) * 1000}
    return bindparam(name, forms[form])
