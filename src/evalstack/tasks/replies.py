"""A judge's reply is read or refused, never guessed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evalstack.core.errors import CaseError
from evalstack.models.gateway import Reply, Unreadable

_THOUGHTS = re.compile(r"\A\s*<(think|thinking|reasoning)>.*?(</\1>|\Z)|\A(?![\s`]*(json)?\s*\{).*?</think>", re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*"')
_FAILED_STARTS = 50  # each may scan to the end of the reply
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


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects in a text, with their keys in lower case."""
    position = failures = 0
    while failures < _FAILED_STARTS and (start := _OBJECT_START.search(text, position)):
        try:
            found, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position, failures = start.end(), failures + 1
        else:
            yield found


def object_with(key: str, text: str) -> dict[str, Any] | None:
    """The object that gives `key`. Several that disagree are refused: one may be quoted from the judged text."""
    found = [candidate for candidate in objects_in(text) if key in candidate]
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
