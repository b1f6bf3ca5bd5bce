"""A span, whichever tool exported it."""

import math
from datetime import UTC, datetime
from typing import Any, NamedTuple

from evalstack.core.cases import as_typed

KIND, INPUT, OUTPUT = "openinference.span.kind", "input.value", "output.value"
_LATEST_SECOND = 10**11


class Span(NamedTuple):
    """One step of a trace."""

    trace: str
    id: str
    parent: str
    name: str
    start: float  # in seconds; 0 for a record of the whole trace that has no time
    end: float
    error: str | None
    attributes: dict[str, Any]  # flat, by the names of OpenInference, GenAI or the Vercel AI SDK

    def get(self, *keys: str) -> Any:
        return first_of(self.attributes, *keys)


def first_of(values: Any, *keys: str) -> Any:
    """The value of the first of these keys that is not blank. None where `values` is no object."""
    if not isinstance(values, dict):
        return None
    return next((values[key] for key in keys if values.get(key) not in (None, "")), None)


def seconds(moment: Any) -> float:
    """A time in seconds since 1970.

    It may be given as a date, as JavaScript's pair of seconds and nanoseconds, or as a count in any unit of a second.
    """
    match as_typed(moment or 0):
        case [whole, nanoseconds]:
            return float(whole + nanoseconds / 1e9)
        case str(text):
            return seconds(datetime.fromisoformat(text))
        case datetime() as date:
            return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
        case count if math.isfinite(count):
            return float(next(count / unit for unit in (1, 1e3, 1e6, 1e9, math.inf) if count / unit < _LATEST_SECOND))
    raise ValueError("A span's start or end is not a time.")
