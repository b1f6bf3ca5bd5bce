"""A recorded outcome, as people and programs write one."""

from typing import Any

from evalstack.core.cases import as_text, as_typed, excerpt, is_blank
from evalstack.core.errors import CaseError, Skip

_WORDS = dict.fromkeys(("pass", "passed", "success", "succeeded", "completed", "done", "ok", "correct"), True)
_WORDS |= dict.fromkeys(("fail", "failed", "failure", "incomplete", "incorrect", "wrong"), False)


def as_truth(value: Any) -> bool | None:
    """What a value such as `yes`, `passed` or `false` says, or None where it says neither."""
    typed = _WORDS.get(as_text(value).strip().lower(), as_typed(value))
    return typed if isinstance(typed, bool) else None


def outcome(value: Any, field: str) -> float:
    """A recorded outcome as a value from 0 to 1. Raises Skip for a blank, and CaseError for anything unreadable."""
    if is_blank(value):
        raise Skip(f"The case has no {field}.")
    truth = as_truth(value)
    number = as_typed(value) if truth is None else truth
    if not isinstance(number, int | float) or not 0 <= number <= 1:
        raise CaseError(
            f"`{field}` is `{excerpt(as_text(value), 30)}`, which is neither true or false nor from 0 to 1."
        )
    return float(number)
