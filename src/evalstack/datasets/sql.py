"""Rows from the user's own query, one window of time after another."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import DateTime, NullPool, bindparam, create_engine, make_url, text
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
        bounds = [_bound(name, moment, query) for name, moment in window._asdict().items()] if window else []
        engine = create_engine(url, poolclass=NullPool)
        with engine.connect() as connection:
            rows = connection.execution_options(yield_per=1000).execute(text(query.query).bindparams(*bounds))
            for number, row in enumerate(rows.mappings(), 1):
                yield Row("the query's row", number, dict(row))
    except ImportError as error:
        raise invalid(where, f"This database needs a driver that is not installed: {error}.") from None
    except SQLAlchemyError as error:
        cause = secrets.scrub(str(getattr(error, "orig", error)).strip().partition("\n")[0])
        raise invalid(where, f"The query failed: {cause}") from None


def _bound(name: str, moment: datetime, query: Query) -> Any:
    utc = moment.astimezone(UTC)
    if query.time_as == "timestamp":
        return bindparam(name, utc, DateTime(timezone=True))
    forms = {"iso": utc.isoformat()[:19], "epoch": int(utc.timestamp()), "epoch_ms": int(utc.timestamp()) * 1000}
    return bindparam(name, forms[query.time_as])
