"""What a judge answered: its reply without its thoughts, and the JSON objects in it."""

import json
import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evalstack.core import thoughts
from evalstack.core.errors import CaseError
from evalstack.models.gateway import Reply, Unreadable
from evalstack.tasks.judging.judged_text import JudgedText
from evalstack.tasks.text.json_spans import Span, spans_in

_START_OF_THOUGHTS = re.compile(rf"\s*({thoughts.OPENING}|<reasoning>)", re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*"')
_ESCAPE = re.compile(r'\\(["\\/bfnrt]|u[0-9a-fA-F]{4})?')
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class Answer:
    """A judge's reply without its thoughts, and the text that it may quote."""

    text: str  # with its backslashes made legal for JSON
    judged: JudgedText
    is_cut_in_doubt: bool = False  # the tag that ended the thoughts may have been a quotation

    @property
    def prose(self) -> str:
        """The text for people to read, with single backslashes."""
        return self.text.replace("\\\\", "\\")


def answer_in(reply: Reply, judged: JudgedText) -> Answer:
    """The answer in a judge's reply.

    Raises Unreadable where asking again may help, and another CaseError where it would not.
    """
    if reply.get("finish_reason") == "length":
        raise CaseError("The reply was cut off by the token limit. Raise `max_tokens` in the model's `params`.")
    if reply.get("refusal") or reply.get("finish_reason") == "content_filter":
        raise CaseError(f"The model declined to answer. {reply.get('refusal') or ''}".strip())
    content = _with_legal_escapes(reply.get("content") or "")
    start = _end_of_thoughts(content, bool(reply.get("reasoning")), judged)
    if not (text := content[start:].strip()):
        raise Unreadable("The reply is empty.")
    return Answer(text, judged, is_cut_in_doubt=start > 0 and judged.holds_end_of_thoughts)


def _end_of_thoughts(content: str, has_reasoning: bool, judged: JudgedText) -> int:
    """Where the answer starts: after the last closing tag that is not within a JSON object.

    LiteLLM and many servers move the text up to the *first* closing tag into `reasoning`. If that tag was a quotation,
    the content begins with the rest of the thoughts. Some chat templates open the thoughts in the prompt, so a closing
    tag counts without an opening one, unless it may be a quotation.
    """
    opening = _START_OF_THOUGHTS.match(content)
    if not (opening or has_reasoning) and ("</think>" not in content or judged.holds_end_of_thoughts):
        return 0
    unopened = "</think(?:ing)?>" if has_reasoning else "</think>"
    closing = re.escape(f"{opening[1][0]}/{opening[1][1:]}") if opening else unopened
    if ends := [tag.end() for tag in re.finditer(closing, content)]:
        edges = [edge for span in objects_in(content) for edge in (span.start + 1, span.end)]
        ends = [end for end in ends if bisect(edges, end) % 2 == 0]  # after an odd number, an object is open
    return max(ends, default=len(content) if opening else 0)


def _with_legal_escapes(text: str) -> str:
    r"""Double each backslash that starts no escape of JSON, as in `\sqrt` or `C:\Users`."""
    return _ESCAPE.sub(lambda escape: escape[0] if escape[1] else r"\\", text)


def objects_in(text: str, decoder: json.JSONDecoder = _DECODER) -> Iterator[Span]:
    """The outermost JSON objects in a model's answer."""
    return spans_in(text, _OBJECT_START, decoder)


def schema_of(**properties: Any) -> dict[str, Any]:
    """The JSON Schema of an object that has just these properties."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
