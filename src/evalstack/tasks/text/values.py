"""JSON values compared as JSON means them."""

from functools import partial
from typing import Any


def same(first: Any, second: Any) -> bool:
    """Whether two JSON values are equal.

    Key order is ignored and list order is not. 1 equals 1.0, but not `true`, as Python would have it, or "1".
    """
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(value, second[key]) for key, value in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second))
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)


def within(part: Any, whole: Any, *, empty_is_exact: bool = False) -> bool:
    """Like `same`, but an object of `whole` may have further keys. With `empty_is_exact`, `{}` allows none."""
    holds = partial(within, empty_is_exact=empty_is_exact)
    if isinstance(part, dict) and isinstance(whole, dict) and (part or not empty_is_exact):
        return all(key in whole and holds(value, whole[key]) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(holds, part, whole))
    return same(part, whole)
