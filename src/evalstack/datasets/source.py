"""The `dataset` section of a spec."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from evalstack.core.durations import Duration
from evalstack.core.options import Options, Texts
from evalstack.core.secrecy import secrets
from evalstack.core.time_zones import ZoneName


class Window(NamedTuple):
    """A stretch of time, with its start and without its end."""

    start: datetime
    end: datetime


_OPENING = r"\s*+(?:[\w.]*+\s*+\(\s*+){0,5}"  # a bound may stand within calls: datetime(:start)
_OUTER_LIMIT = re.compile(r"\b(limit|fetch\s+first)\s+\d+[^()]{0,40}$", re.IGNORECASE)


def _is_included(bound: str, query: str) -> bool | None:
    """None where the comparison is not one that can be told from the text."""
    found = re.search(rf"[<>](=?){_OPENING}:{bound}\b", query) or re.search(rf":{bound}\b[\s)]*+[<>](=?)", query)
    return bool(found[1]) if found else None


class Query(Options):
    """Rows from a database. With `:start` and `:end`, each run takes the window of time after the last one's."""

    url: str = Field(description="Any SQLAlchemy URL. A SQLite file is relative to the spec.")
    query: str = Field(description="Such as `SELECT * FROM chats WHERE at >= :start AND at < :end`.")
    late: Duration = Field(
        timedelta(minutes=1), description="How long a row may take to arrive. A window ends this long ago."
    )
    first: Duration = Field(timedelta(days=1), description="The length of the first window.")
    longest: Duration | None = Field(
        None, description="The longest window, so that a backlog is worked off over several runs."
    )
    time_as: Literal["timestamp", "iso", "epoch", "epoch_ms", "epoch_us", "epoch_ns"] | None = Field(
        None, description="How the bounds are sent. By default as timestamps; to SQLite, as the rows have them."
    )
    timezone: ZoneName | None = Field(
        None,
        description="The zone of the times in a column that stores none. UTC by default.",
    )

    @model_validator(mode="after")
    def _counts_each_row_once(self) -> Self:
        secrets.remember_url(self.url)
        if len(self.bounds) == 1:
            raise ValueError("A window needs both `:start` and `:end`.")
        included = {_is_included(name, self.query) for name in Window._fields}
        if included == {True} or re.search(rf"between\s{_OPENING}:start", self.query, re.IGNORECASE):
            raise ValueError("A row on the border would fall in two windows. Write `>= :start` and `< :end`.")
        if included == {False}:
            raise ValueError("A row on the border would fall in no window. Write `>= :start` and `< :end`.")
        if self.bounds and _OUTER_LIMIT.search(self.query):
            raise ValueError(
                "A window's rows past the limit would never be read. Use `longest`, or `sample` on a metric."
            )
        return self

    @property
    def bounds(self) -> list[str]:
        return [name for name in Window._fields if re.search(rf"(?<![:\w]):{name}\b", self.query)]

    def window(self, last_end: datetime | None) -> Window:
        end = (datetime.now(UTC) - self.late).replace(microsecond=0)
        start = last_end or (end - self.first).replace(microsecond=0)
        return Window(start, max(start, min(end, start + self.longest) if self.longest else end))


class Source(Options):
    """Where the cases come from."""

    path: str | None = Field(None, min_length=1, description="A file or a glob, relative to the spec.")
    sheet: str | None = Field(None, description="In a workbook, the sheet that has the cases.")
    cases: list[dict[str, Any]] | None = Field(None, description="Cases written into the spec.")
    sql: Query | None = Field(None, description="A query on any database.")
    traces: str | None = Field(None, min_length=1, description="OpenTelemetry exports in JSON: a file or a glob.")
    fields: dict[str, str] = Field({}, description="Our field names, each with your column: `{reference: gold}`.")
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, for a column of numbers such as `12.400` that leaves it open."
    )
    cluster: str | None = Field(None, description="The column that groups cases which are not independent.")
    slices: Texts = Field([], description="Columns by whose values every figure is also given.")

    @model_validator(mode="before")
    @classmethod
    def _just_a_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else {"cases": given} if isinstance(given, list) else given

    @field_validator("slices")
    @classmethod
    def _each_once(cls, slices: list[str]) -> list[str]:
        return list(dict.fromkeys(slices))

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        origins = ("path", "cases", "sql", "traces")
        if sum(getattr(self, origin) is not None for origin in origins) != 1:
            raise ValueError(f"Give exactly one of {', '.join(f'`{origin}`' for origin in origins)}.")
        return self
