"""Column types that behave alike on SQLite and PostgreSQL, whatever the text."""

from datetime import UTC, datetime
from typing import Any, TypeAlias

import orjson
from sqlalchemy import BigInteger, Column, DateTime, Dialect, Integer, Row, Select, Table, Text, TypeDecorator

from evalstack.core.json_values.jsontext import dumps, without_surrogates

AnyRow: TypeAlias = Row[*tuple[Any, ...]]
PlainRow: TypeAlias = tuple[Any, ...]
Query: TypeAlias = Select[*tuple[Any, ...]]
Serial = BigInteger().with_variant(Integer, "sqlite")  # only INTEGER numbers itself in SQLite


def storable(text: str) -> str:
    """The text with a replacement for what cannot be stored: NUL in PostgreSQL, and a lone surrogate in both."""
    return without_surrogates(text).replace("\0", "\ufffd")


class AnyText(TypeDecorator[str]):
    """A text column that takes any string."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


class JsonText(TypeDecorator[Any]):
    """JSON in a text column: PostgreSQL's `jsonb` refuses `\\u0000`."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else orjson.loads(value)


class Moment(TypeDecorator[datetime]):
    """A column of times, which are always in UTC, because SQLite stores no zone."""

    impl, cache_ok = DateTime(timezone=True), True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def text_columns(table: Table) -> list[Column[Any]]:
    """The columns of a table that hold text or JSON."""
    return [column for column in table.c if isinstance(column.type, Text | AnyText | JsonText)]


def now() -> datetime:
    """The present moment, in UTC."""
    return datetime.now(UTC)
