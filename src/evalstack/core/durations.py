"""Lengths of time as people write them: `20s`, `15m`, `1h30m`, `90 days`."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import PlainValidator

_UNITS = {"s|secs?|seconds?": 1, "m|mins?|minutes?": 60, "h|hrs?|hours?": 3600, "d|days?": 86_400, "w|weeks?": 604_800}
_PART = re.compile(r"(\d{1,5}(?:\.\d+)?)\s*([a-z]+)\s*")


def duration(given: Any) -> timedelta:
    """The length of time that a text such as `1h30m` names. Raises ValueError where it names none."""
    text = str(given).strip().lower()
    parts = [
        (float(n), size)
        for n, unit in _PART.findall(text)
        for names, size in _UNITS.items()
        if re.fullmatch(names, unit)
    ]
    if not parts or len(parts) != len(_PART.findall(text)) or _PART.sub("", text):
        raise ValueError(f"`{given}` is not a length of time, such as 20s, 15m, 2h or 90d.")
    return timedelta(seconds=min(sum(n * size for n, size in parts), 100 * 365 * 86_400))


Duration = Annotated[timedelta, PlainValidator(duration, json_schema_input_type=str)]
