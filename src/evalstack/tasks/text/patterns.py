"""Users' regular expressions, which must not hang a run."""

from __future__ import annotations

import math
import re
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING

from evalstack.core import limits
from evalstack.core.errors import CaseError, Halt

if TYPE_CHECKING:
    from regex import Match, Pattern

_COUNTED_REPEAT = re.compile(r"([)}]?)\{(\d{1,12})")
_AS_IN_JAVASCRIPT = re.compile(r"/.+/(?:[gi]|gi|ig|gm|im|gim|gmi)")
_LARGEST_EXPANSION = 200_000  # the engine writes counted repeats out when it compiles
_MOST_TIMEOUTS = 5
_timeouts: Counter[str] = Counter()


@lru_cache(maxsize=1024)
def compiled(pattern: str, ignore_case: bool = False) -> Pattern[str]:
    """A user's pattern, compiled. Raises ValueError where it is invalid or too large."""
    import regex

    repeats = [(bool(grouped), int(count)) for grouped, count in _COUNTED_REPEAT.findall(pattern)]
    innermost = max((count for grouped, count in repeats if not grouped), default=1)
    if innermost * math.prod(max(count, 1) for grouped, count in repeats if grouped) > _LARGEST_EXPANSION:
        raise ValueError("The pattern's counted repeats are too large. Use `+` or `*`.")
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise ValueError(f"This is not a regular expression: {error}.") from None


def check_pattern(pattern: str) -> str:
    """Validate an option that holds a pattern. Raises ValueError."""
    if "\b" in pattern:
        raise ValueError("Within double quotes `\\b` is a backspace, not a word's edge. Use single quotes, or `\\\\b`.")
    if _AS_IN_JAVASCRIPT.fullmatch(pattern):
        raise ValueError("Write the pattern without slashes and flags, as in `(?i)sorry`. A real slash is `[/]`.")
    compiled(pattern)
    return pattern


def search(pattern: str, text: str, ignore_case: bool = False) -> Match[str] | None:
    """The first match in a text, or None. Raises CaseError where it takes too long, and Halt where it often does."""
    try:
        return compiled(pattern, ignore_case).search(text, timeout=limits.REGEX_SECONDS)
    except TimeoutError:
        _timeouts[pattern] += 1
    what = f"The pattern `{pattern}` took over {limits.REGEX_SECONDS:g} s"
    if _timeouts[pattern] % _MOST_TIMEOUTS == 0:
        raise Halt(f"{what} on {_MOST_TIMEOUTS} cases. Avoid a repeat within a repeat, such as (a+)+.")
    raise CaseError(f"{what} on this case.")
