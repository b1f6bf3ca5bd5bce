"""The answer within a longer output."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalstack.core import paths
from evalstack.core.cases import as_text
from evalstack.tasks import patterns

_FENCE = re.compile(r"```\w*[ \t]*\n(.*?)```", re.DOTALL)
_OPENING = re.compile(r"[\[{]")
_FAILED_STARTS = 50  # each may scan to the end of the text


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=_no_constant)


def check_extract(rule: str) -> str:
    return rule if rule == "json" else paths.check_path(rule) if rule.startswith("$") else patterns.check_pattern(rule)


def extracted(rule: str, output: Any) -> Any:
    """Blank where the output has no such part: that is the system's own bad answer."""
    if rule == "json" or rule.startswith("$"):
        try:
            document = json_within(output)
        except ValueError:
            return ""
        return as_text(document) if rule == "json" else paths.value_at(document, rule, "")
    if (found := patterns.search(rule, as_text(output))) is None:
        return ""
    return next((group for group in found.groups() if group is not None), found[0])


def parse_json(value: Any) -> Any:
    """Text is parsed, strictly, and any other value is JSON already. Raises ValueError."""
    try:
        return paths.within_depth(_DECODER.decode(as_text(value))) if value is None or isinstance(value, str) else value
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def json_within(value: Any) -> Any:
    """The whole text, a code block, or else the longest object or list in it. Raises ValueError."""
    try:
        return parse_json(value)
    except ValueError:
        text = as_text(value)
        if text.lstrip().startswith("{") and not text.rstrip().endswith("}") and text.count("{") > text.count("}"):
            raise  # cut short: a part of it that parses is not the answer
        if blocks := _FENCE.findall(text):
            for block in blocks[:-1]:
                with suppress(ValueError):
                    return parse_json(block)
            return parse_json(blocks[-1])
        if found := max(values_in(text, _OPENING, _DECODER), key=lambda candidate: candidate[1], default=None):
            return found[0]
        raise


def values_in(text: str, opening: re.Pattern[str], decoder: json.JSONDecoder) -> Iterator[tuple[Any, int]]:
    """The outermost JSON values that start at `opening`, each with its length."""
    position = failures = 0
    while failures < _FAILED_STARTS and (start := opening.search(text, position)):
        try:
            found, position = decoder.raw_decode(text, start.start())
            paths.within_depth(found)
        except (ValueError, RecursionError) as error:  # what lies within the broken part is no value of its own
            position, failures = max(position, start.end(), getattr(error, "pos", 0)), failures + 1
        else:
            yield found, position - start.start()
