"""A judge's reply is read or refused, never guessed."""

import json
import re
from typing import Any

from evalstack.core.errors import CaseError
from evalstack.models.gateway import Reply, Unreadable
from evalstack.tasks.extraction import values_in

_THOUGHTS = re.compile(r"\A\s*<(think|thinking|reasoning)>.*?(</\1>|\Z)|\A(?![\s`]*(json)?\s*\{).*?</think>", re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*"')
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=lambda pairs: _unambiguous(pairs))


def answer_text(reply: Reply) -> str:
    """What the judge answered, without its reasoning."""
    if reply.get("finish_reason") == "length":
        raise CaseError("The reply was cut off by the token limit. Raise `max_tokens` in the model's `params`.")
    if reply.get("refusal") or reply.get("finish_reason") == "content_filter":
        raise CaseError(f"The model declined to answer. {reply.get('refusal') or ''}".strip())
    text = _THOUGHTS.sub("", reply.get("content") or "", count=1).strip()
    if not text:
        raise Unreadable("The reply is empty.")
    return text


def object_with(key: str, text: str) -> dict[str, Any] | None:
    """The object that gives `key`. Several that disagree are refused: one may be quoted from the judged text."""
    found = [candidate for candidate, _ in values_in(text, _OBJECT_START, _DECODER) if key in candidate]
    if any(candidate[key] != found[0][key] for candidate in found):
        raise Unreadable(f"The reply gives more than one `{key}`.")
    return found[-1] if found else None


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key.strip().lower(), value) is not value and found[key.strip().lower()] != value:
            raise Unreadable(f"The reply gives more than one `{key}`.")
    return found


def schema_of(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
