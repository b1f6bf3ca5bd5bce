"""A recorded outcome, as people and programs write one."""

from typing import Any

from evalstack.core.cases import as_text, as_typed, excerpt, is_blank
from evalstack.core.errors import CaseError, Skip

_WORDS = dict.fromkeys(("pass", "passed", "success", "succeeded", "completed", "done", "ok", "correct"), True)
_WORDS |= dict.fromkeys(("fail", "failed", "failure", "incomplete", "incorrect", "wrong"), False)


def as_truth(value: Any) -> bool | None:
    typed = _WORDS.get(as_text(value).strip().lower(), as_typed(value))
    return typed if isinstance(typed, bool) else None


def outcome(value: Any, field: str) -> float:
    if is_blank(value):
        raise Skip(f"The case has no {field}.")
    number = as_typed(value) if as_truth(value) is None else as_truth(value)
    if not isinstance(number, int | float) or not 0 <= number <= 1:
        raise CaseError(
            f"`{field}` is `{excerpt(as_text(value), 30)}`, which is neither true or false nor from 0 to 1."
        )
    return float(number)
