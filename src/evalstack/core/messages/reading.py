"""A logged conversation as messages.

The forms are those of OpenAI's chat and Responses APIs, Anthropic, Gemini, Bedrock, Ollama, the Vercel AI SDK,
LangChain, MCP and OpenTelemetry. They are told apart part by part, because gateways and frameworks mix them.
"""

from collections import defaultdict, deque
from typing import Any

import orjson

from evalstack.core.cases import as_list, as_text, is_blank
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages.items import ROLES, Item, is_bare_part, read_item
from evalstack.core.messages.keys import first, plain_keys
from evalstack.core.messages.model import Message, Part, ToolCall, ToolResult, UnknownForm
from evalstack.core.messages.parts import result_parts


def read_messages(log: Any) -> list[Message]:
    """Read a logged conversation.

    Raises UnknownForm, which names the message, where any part of `log` is not understood.
    """
    items, calls = items_of(log), _OpenCalls()
    approved = {item["approval_request_id"] for item in items if _is_approved_call(item)}
    return [
        message
        for index, item in enumerate(items)
        # A request for approval counts as the call, unless the call itself follows.
        if not (approved and isinstance(item, dict) and as_text(item.get("id")) in approved)
        for message in _messages(read_numbered_item(items, index), calls)
    ]


def messages_to_show(log: Any) -> list[Message]:
    """For people, and never for a score: a log that cannot be read is shown as it is, with the reason."""
    try:
        return read_messages(log)
    except UnknownForm as error:
        return [Message("system", (str(error), as_text(log)), failed=True)]


def items_of(log: Any) -> list[Any]:
    """The items of a list of messages, of a whole request, or of a list that holds one such list, as BFCL's does."""
    if isinstance(log, list) and any(hasattr(item, "model_dump") for item in log):  # from the user's own code
        log = orjson.loads(encode(log))
    request = plain_keys(log)
    if "role" not in request and isinstance(items := first(request, "messages", "contents", "input"), list):
        system = first(request, "system", "system_instruction", "instructions")
        return [{"role": "system", "content": plain_keys(system).get("parts", system)}, *items] if system else items
    match items := as_list(log):
        case [[dict(), *_] as inner]:
            return list(inner)
    return items


def is_conversation(value: Any) -> bool:
    """Whether a value that may be any data, such as a case's `input`, is a list of messages."""
    match value:
        case [[dict(), *_], *_]:
            return all(isinstance(turn, list) and all("role" in plain_keys(item) for item in turn) for turn in value)
        case [_, *_] if all(isinstance(item, dict) for item in value):
            return any(map(_is_message, value)) or all("content" in item and "type" not in item for item in value)
    return False


def _is_message(item: dict[str, Any]) -> bool:
    speaker = first(item, "role", "from", "type")
    has_content = not item.keys().isdisjoint(("content", "parts", "value", "data", "tool_calls"))
    is_spoken = has_content and ("role" in item or (isinstance(speaker, str) and speaker.lower() in ROLES))
    return is_spoken or "lc" in item or ("call_id" in item and is_bare_part(item))


def read_numbered_item(items: list[Any], index: int) -> Item:
    """Read one item of a log. An error names the item by its number."""
    try:
        return read_item(items[index])
    except UnknownForm as error:
        fix = "Convert it to OpenAI's chat form, or take it out of the log."
        raise UnknownForm(f"Message {index + 1} cannot be read. {error} {fix}") from None


def _is_approved_call(item: Any) -> bool:
    is_call = isinstance(item, dict) and item.get("type") == "mcp_call"
    return is_call and isinstance(item.get("approval_request_id"), str)


def _messages(item: Item, calls: "_OpenCalls") -> list[Message]:
    """Each result is a message of its own, and so is what is said and called between two results."""
    messages: list[Message] = []
    parts: list[Part] = []
    made: list[ToolCall] = []
    for piece in (*item.pieces, None):
        if isinstance(piece, ToolCall):
            made.append(piece)
        elif piece is not None and not isinstance(piece, ToolResult):
            parts.append(piece)
        else:
            if parts or made:
                calls.add(made)
                messages.append(Message("assistant" if made else item.role, tuple(parts), tuple(made), name=item.name))
                parts, made = [], []
            if piece is not None:
                messages.append(Message("tool", piece.parts, answers=calls.answered_by(piece), failed=piece.failed))
    is_silent_turn = not item.pieces and item.role in ("user", "assistant") and not item.is_part
    return [Message(item.role, name=item.name)] if is_silent_turn else messages


class _OpenCalls:
    """Finds the call that a result answers: by its id, else the first unanswered one of its tool, or of any."""

    def __init__(self) -> None:
        self._latest: dict[str, ToolCall] = {}  # ids are reused, so a result belongs to the latest call with its id
        self._waiting: dict[str | None, deque[ToolCall]] = defaultdict(deque)
        self._answered: set[int] = set()

    def add(self, calls: list[ToolCall]) -> None:
        if calls and self._answered:  # a new round: what is still open was never answered
            self._waiting.clear()
            self._answered.clear()
        for call in calls:
            self._latest |= {call.id: call} if call.id else {}
            self._waiting[call.name].append(call)
            self._waiting[None].append(call)

    def answered_by(self, result: ToolResult) -> ToolCall | None:
        call = self._latest.get(result.call_id or "")
        waiting = self._waiting[result.name] if result.name or not result.call_id else deque()
        while call is None and waiting:
            call = None if id(oldest := waiting.popleft()) in self._answered else oldest
        self._answered.add(id(call))
        return call


def text_of(content: Any) -> str:
    """The text of a message's content, whether that is a string or a list of parts. Images are left out."""
    return "\n".join(part for part in result_parts(content) if isinstance(part, str) and not is_blank(part))
