"""Tool calls that a system reports elsewhere than under `tool_calls`. Missed, a forbidden one would pass its gate."""

import re
from typing import Any

import orjson

from evalstack.core.errors import CaseError
from evalstack.core.json_values.json_paths import steps, values_along
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages.keys import first, plain_keys
from evalstack.core.messages.made_calls import CALLS_REPORTED
from evalstack.core.messages.replies import as_reply

_NAMES = ("tool_calls", "tools_called")
_LIST_OF_CALLS = re.compile(rb'"(tool_?calls|tools_?called)"\s*:\s*\[\s*[{"]', re.IGNORECASE)
_ANY_CALL = re.compile(rb"tool|function|_call", re.IGNORECASE)


def calls_under_other_names(fields: dict[str, Any]) -> dict[str, Any]:
    """The field `tool_calls`, where a function's mapping spells it as data files may."""
    calls = first(plain_keys(fields), *_NAMES)
    return {} if calls is None else {"tool_calls": calls}


def calls_within(answer: object) -> dict[str, Any]:
    """The field `tool_calls`, where a function's answer is data that holds calls, such as a bare list of them."""
    if isinstance(answer, str) or not _ANY_CALL.search(encoded := encode(answer)):
        return {}
    messages = as_reply(orjson.loads(encoded))
    start = max((at for at, message in enumerate(messages) if message.role == "user"), default=0)
    calls = [{"name": call.name, "arguments": call.arguments} for each in messages[start:] for call in each.calls]
    return {"tool_calls": calls} if calls else {}


def refuse_calls_elsewhere(reply: bytes, path: str) -> None:
    """Raise CaseError where a reply has nothing at the path of its calls, but lists calls elsewhere."""
    if found := _LIST_OF_CALLS.search(reply):
        what = f"The reply has nothing at `{path}`, but lists calls under `{found[1].decode()}`."
        raise CaseError(f"{what} Give their path in `fields: {{tool_calls: ...}}`.")


def without_calls_at(path: str, reply: Any) -> dict[str, Any]:
    """The fields of a reply that has nothing at the path of its calls, which may be mistyped.

    It is certainly right where it ends in the `tool_calls` of an assistant's message, as in OpenAI's form.
    """
    *way, key = steps(path)
    holders = list(values_along(reply, path))[len(way) :]
    is_right = key == "tool_calls" and any(plain_keys(each).get("role") == "assistant" for each in holders)
    return {"tool_calls": []} | ({} if is_right else {CALLS_REPORTED: False})
