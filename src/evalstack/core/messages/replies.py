"""A provider's whole reply, where it stands in place of an answer: in a trace, or as what a function returned."""

from typing import Any

from evalstack.core.cases import as_list, as_text
from evalstack.core.json_values.cells import structure
from evalstack.core.messages.keys import plain_keys
from evalstack.core.messages.model import Message
from evalstack.core.messages.reading import is_conversation, read_messages
from evalstack.core.messages.wrappers import wrapped_items


def as_reply(value: Any) -> list[Message]:
    """The messages in a provider's reply. There are none in a value that is plain text or the answer's own data."""
    given = structure(value)
    if wrapped := wrapped_items(given):
        return read_messages(wrapped)
    items = as_list(given)
    if not all(isinstance(item, dict) for item in items):
        return []
    if is_conversation(items) and any(item.keys() & {"role", "type", "lc"} for item in items):
        return read_messages(items)
    if any(_is_reply_item(plain_keys(item)) for item in items):
        return read_messages([{"role": "assistant", "content": items}])
    has_calls = isinstance(given, dict) and plain_keys(given).keys() & {"tool_calls", "function_call"}
    return read_messages([{"role": "assistant"} | given]) if has_calls else []


def _is_reply_item(item: Any) -> bool:
    kind = as_text(item.get("type"))
    is_call = (
        kind.endswith(("_call", "-call", "tool_use")) or "tool_name" in item or (kind == "function" and kind in item)
    )
    return is_call or (kind == "text" and "text" in item)
