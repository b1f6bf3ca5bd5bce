"""Paths into JSON: `data.answer`, `$.choices[0].text`, `documents[*].text`."""

import re
from functools import lru_cache
from itertools import chain
from typing import Any

from evalstack.core import limits

INDEX = re.compile(r"\d{1,18}")  # int() refuses a very long number
_STEP = re.compile(r"""\.?\[(?:"([^"]*)"|'([^']*)'|(-?\d+|\*|))\]|\.?([^.\[\]]+)""")


@lru_cache(maxsize=256)
def steps(path: str) -> tuple[str, ...]:
    """The keys and indices that a path consists of. Raises ValueError where `path` is not one."""
    rest = re.sub(r"^\$(?=$|[.\[])", "", path)
    found = list(_STEP.finditer(rest))
    if "".join(step[0] for step in found) != rest:
        raise ValueError(f"`{path}` is not a path such as data.answer, choices[0].text or documents[*].text.")
    return tuple(step[step.lastindex or 0] or "*" for step in found)


def check_path(path: str) -> str:
    """Validate an option that holds a path. Raises ValueError where it is not one."""
    steps(path)
    return path


def value_at(value: Any, path: str, missing: Any = None) -> Any:
    """The value that a path leads to, or `missing` where it leads nowhere."""
    return _follow(value, steps(path), missing)


def values_along(value: Any, path: str) -> list[Any]:
    """The value itself, and each that a path goes through before its end."""
    return [_follow(value, steps(path)[:length], None) for length in range(len(steps(path)))]


def is_too_deep(value: Any) -> bool:
    """Whether a value is nested past the limit. Python's parser takes deeper JSON than can be written out again."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.NESTING):
        items = chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [item for item in items if isinstance(item, (dict, list))]):
            return False
    return True


def within_depth(value: Any) -> Any:
    """The value itself. Raises ValueError where it is nested past the limit."""
    if is_too_deep(value):
        raise ValueError(limits.TOO_DEEP)
    return value


def _follow(value: Any, path: tuple[str, ...], missing: Any) -> Any:
    for index, step in enumerate(path):
        if isinstance(value, list) and step == "*":
            followed = (_follow(item, path[index + 1 :], missing) for item in value)
            found = [item for item in followed if item is not missing]
            return found if found or not value else missing
        if isinstance(value, list) and _is_index(step, len(value)):
            value = value[int(step)]
        elif isinstance(value, dict) and step in value:
            value = value[step]
        else:
            return missing
    return value


def _is_index(step: str, length: int) -> bool:
    return bool(INDEX.fullmatch(step.removeprefix("-"))) and -length <= int(step) < length
