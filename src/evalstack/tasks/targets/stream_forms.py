"""The streams of well-known APIs: where their events hold text and tool calls, and which event ends them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evalstack.core.cases import as_list, as_text
from evalstack.core.cells import structure
from evalstack.core.errors import CaseError
from evalstack.core.json_paths import value_at

Payload = dict[str, Any]


@dataclass
class _Call:
    id: str | None = None
    name: str = ""
    fragments: list[str] = field(default_factory=list)  # of its arguments


@dataclass
class Progress:
    """What the events so far have said, apart from their text."""

    has_ended: bool = False
    is_truncated: bool = False
    _calls: dict[str, _Call] = field(default_factory=dict)

    def end(self, reason: Any) -> None:
        if reason == "error":
            raise CaseError("The stream ended with an error.")
        self.has_ended = self.has_ended or bool(reason)
        self.is_truncated |= as_text(reason).lower() in ("length", "max_tokens", "max_output_tokens")

    def add_call(self, key: Any, call_id: Any, name: Any, arguments: Any) -> None:
        """A whole call or, under the key of an earlier one, a further part of it."""
        call = self._calls.setdefault(f"whole {len(self._calls)}" if key is None else as_text(key), _Call())
        if call_id and call.id and call_id != call.id:  # some services give every call the index 0
            self._calls[f"whole {len(self._calls)}"] = _Call(call.id, call.name, call.fragments)
            call.name, call.fragments = "", []
        call.id, call.name = as_text(call_id) or call.id, call.name or as_text(name)
        call.fragments.append(as_text(arguments))

    def calls(self) -> list[dict[str, Any]]:
        return [
            {"name": call.name, "arguments": structure("".join(call.fragments) or "{}")}
            | ({"id": call.id} if call.id else {})
            for call in self._calls.values()
        ]


class StreamForm(NamedTuple):
    """How to recognise and read the events of one API."""

    recognises: Callable[[Payload], bool]
    read: Callable[[Payload, Progress], str]  # returns the event's part of the answer


def _objects(value: Any) -> list[Payload]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def _openai_chat(event: Payload, progress: Progress) -> str:
    choice = next((choice for choice in _objects(event.get("choices")) if not choice.get("index")), {})
    for call in _objects(value_at(choice, "delta.tool_calls")):
        name, arguments = value_at(call, "function.name"), value_at(call, "function.arguments")
        progress.add_call(call.get("index"), call.get("id"), name, arguments)
    if call := value_at(choice, "delta.function_call"):
        progress.add_call("function_call", None, value_at(call, "name"), value_at(call, "arguments"))
    progress.end(choice.get("finish_reason"))
    content = value_at(choice, "delta.content") or value_at(choice, "delta.refusal") or choice.get("text")
    if isinstance(content, list):
        return "".join(as_text(part.get("text")) for part in _objects(content) if part.get("type") == "text")
    return as_text(content)


def _openai_responses(event: Payload, progress: Progress) -> str:
    kind, item_kind = event.get("type"), as_text(value_at(event, "item.type"))
    if kind == "response.output_item.done" and item_kind.endswith("_call"):
        item = event["item"]
        name, arguments = item.get("name") or item_kind.removesuffix("_call"), item.get("arguments", item.get("action"))
        progress.add_call(None, item.get("call_id") or item.get("id"), name, arguments or item.get("input"))
    if kind in ("response.completed", "response.incomplete"):
        progress.end(value_at(event, "response.incomplete_details.reason") or kind)
    return as_text(event.get("delta")) if kind in ("response.output_text.delta", "response.refusal.delta") else ""


def _anthropic(event: Payload, progress: Progress) -> str:
    if as_text(value_at(event, "content_block.type")).endswith("tool_use"):
        block = event["content_block"]
        progress.add_call(event.get("index"), block.get("id"), block.get("name"), block.get("input") or None)
    if fragment := value_at(event, "delta.partial_json"):
        progress.add_call(event.get("index"), None, None, fragment)
    progress.end(value_at(event, "delta.stop_reason") or event.get("type") == "message_stop")
    return as_text(value_at(event, "delta.text") or value_at(event, "content_block.text"))


def _ollama(event: Payload, progress: Progress) -> str:
    for call in _objects(value_at(event, "message.tool_calls")):
        progress.add_call(None, call.get("id"), value_at(call, "function.name"), value_at(call, "function.arguments"))
    progress.end(event.get("done") and (event.get("done_reason") or "stop"))
    return as_text(value_at(event, "message.content") or event.get("response"))


def _gemini(event: Payload, progress: Progress) -> str:
    parts = _objects(value_at(event, "candidates[0].content.parts"))
    for call in _objects([part.get("functionCall") for part in parts]):
        progress.add_call(None, call.get("id"), call.get("name"), call.get("args"))
    progress.end(value_at(event, "candidates[0].finishReason"))
    return "".join(as_text(part.get("text")) for part in parts if not part.get("thought"))


def _vercel(event: Payload, progress: Progress) -> str:
    kind = event.get("type")
    if kind == "abort":
        raise CaseError("The service aborted its stream.")
    if kind in ("tool-input-available", "tool-input-error"):
        progress.add_call(None, event.get("toolCallId"), event.get("toolName"), event.get("input"))
    progress.end(kind == "finish" and (event.get("finishReason") or "stop"))
    return as_text(event.get("delta")) if kind == "text-delta" else ""


_FORMS = (
    StreamForm(
        lambda event: any(c.keys() & {"delta", "finish_reason"} for c in _objects(event.get("choices"))), _openai_chat
    ),
    StreamForm(
        lambda event: event.get("type") in ("response.created", "response.output_text.delta"), _openai_responses
    ),
    StreamForm(lambda event: event.get("type") in ("content_block_start", "content_block_delta"), _anthropic),
    StreamForm(
        lambda event: isinstance(event.get("done"), bool) and bool(event.keys() & {"message", "response"}), _ollama
    ),
    StreamForm(lambda event: value_at(event, "candidates[0].content.parts") is not None, _gemini),
    StreamForm(lambda event: event.get("type") in ("text-start", "tool-input-available"), _vercel),
)


def form_of(payloads: Iterable[Payload]) -> StreamForm | None:
    """The known form that a stream's events are in, if any."""
    return next((form for payload in payloads for form in _FORMS if form.recognises(payload)), None)
