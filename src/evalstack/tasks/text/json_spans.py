"""The JSON values that stand within a longer text."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalstack.core.json_values.json_paths import within_depth
from evalstack.core.limits import FAILED_JSON_STARTS


class Span(NamedTuple):
    """A JSON value, and where it stands in a text."""

    content: Any
    start: int
    end: int


def spans_in(text: str, opening: re.Pattern[str], decoder: json.JSONDecoder) -> Iterator[Span]:
    """The outermost values that start with `opening`. What was read of a broken one holds no value of its own."""
    position = failures = 0
    while failures < FAILED_JSON_STARTS and (start := opening.search(text, position)):
        try:
            content, position = decoder.raw_decode(text, start.start())
            within_depth(content)
        except (ValueError, RecursionError) as error:
            position, failures = max(position, start.end(), getattr(error, "pos", 0)), failures + 1
        else:
            yield Span(content, start.start(), position)
