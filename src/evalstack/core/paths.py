"""Paths into JSON: `data.answer`, `$.choices[0].text`, `documents[*].text`."""

import re
from functools import lru_cache
from typing import Any

from evalstack.core import limits

INDEX = re.compile(r"\d{1,18}")  # int() refuses a very long number
_STEP = re.compile(r"""\.?\[(?:"([^"]*)"|'([^']*)'|(-?\d+|\*|))\]|\.?([^.\[\]]+)""")


@lru_cache(maxsize=256)
def steps(path: str) -> tuple[str, ...]:
    """Raises ValueError where `path` is not one."""
    rest = re.sub(r"^\$(?=$|[.\[])", "", path)
    found = list(_STEP.finditer(rest))
    if "".join(step[0] for step in found) != rest:
        raise ValueError(f"`{path}` is not a path such as data.answer, choices[0].text or documents[*].text.")
    return tuple(step[step.lastindex or 0] or "*" for step in found)


def check_path(path: str) -> str:
    steps(path)
    return path


def value_at(value: Any, path: str, missing: Any = None) -> Any:
    return _follow(value, steps(path), missing)


def within_depth(value: Any) -> Any:
    """Raises ValueError past the limit: Python's parser takes deeper JSON than can be written out again."""
    level = [value]
    for _ in range(limits.NESTING + 1):
        if not (inner := [each for each in level if isinstance(each, dict | list)]):
            return value
        level = [item for each in inner for item in (each.values() if isinstance(each, dict) else each)]
    raise ValueError(f"Values are nested over {limits.NESTING} deep.")


def _follow(value: Any, path: tuple[str, ...], missing: Any) -> Any:
    for index, step in enumerate(path):
        if isinstance(value, list) and step == "*":
            items = [_follow(item, path[index + 1 :], missing) for item in value]
            return (
                missing if items and all(item is missing for item in items) else [i for i in items if i is not missing]
            )
        if (
            isinstance(value, list)
            and INDEX.fullmatch(step.removeprefix("-"))
            and -len(value) <= int(step) < len(value)
        ):
            value = value[int(step)]
        elif isinstance(value, dict) and step in value:
            value = value[step]
        else:
            return missing
    return value
