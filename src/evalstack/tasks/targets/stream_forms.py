"""The streams of well-known APIs: where their events hold text and tool calls, and which event ends them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evalstack.core.cases import as_list, as_text
from evalstack.core.errors import CaseError
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.json_paths import value_at
from evalstack.core.messages import ToolCall
from evalstack.core.messages.endings import fault_of_ending
from evalstack.core.messages.parts import pieces_of

Payload = dict[str, Any]


@dataclass
class _Call:
    id: str | None = None
    name: str = ""
    fragments: list[str] = field(default_factory=list)  # of its arguments

    def goes_on_with(self, call_id: str, name: str, fragment: str) -> bool:
        """An index alone does not tell: each step of an agent starts again at 0, and some services never count."""
        if call_id and self.id and call_id != self.id:
            return False
        if not (name and self.name):
            return True
        starts_anew = fragment.startswith("{") and isinstance(structure("".join(self.fragments)), dict)
        return name == self.name and not starts_anew


@dataclass
class Progress:
    """What the events so far have said, apart from their text."""

    has_ended: bool = False
    is_truncated: bool = False
    ending: str = ""
    _calls: list[_Call] = field(default_factory=list)
    _latest: dict[str, _Call] = field(default_factory=dict)  # by their keys

    def end(self, reason: Any) -> None:
        if reason and isinstance(reason, str):
            self.ending = reason
            self.refuse_bad_ending(is_empty=False)
        self.has_ended = self.has_ended or bool(reason)
        self.is_truncated |= as_text(reason).lower() in ("length", "max_tokens", "max_output_tokens")

    def refuse_bad_ending(self, *, is_empty: bool) -> None:
        if fault := fault_of_ending(self.ending, is_empty=is_empty):
            raise CaseError(fault)

    def add_whole_calls(self, parts: list[Payload]) -> None:
        """Parts in a form that logs have too. One of no known form is refused, since it may be a call."""
        for call in (piece for piece in pieces_of(parts) if isinstance(piece, ToolCall)):
            self.add_call(None, call.id, call.name, call.arguments)

    def add_call(self, key: Any, call_id: Any, name: Any, arguments: Any) -> None:
        """A whole call or, under the key of an earlier one, a further part of it."""
        call_id, name, fragment = as_text(call_id), as_text(name), as_text(arguments)
        call = None if key is None else self._latest.get(as_text(key))
        if call is None or not call.goes_on_with(call_id, name, fragment):
            call = self._latest[as_text(key)] = _Call()
            self._calls.append(call)
        call.id, call.name = call_id or call.id, call.name or name
        call.fragments.append(fragment)

    def calls(self) -> list[dict[str, Any]]:
        return [
            {"name": call.name, "arguments": structure("".join(call.fragments) or "{}")}
            | ({"id": call.id} if call.id else {})
            for call in self._calls
        ]


class StreamForm(NamedTuple):
    """How to recognise and read the events of one API."""

    recognises: Callable[[Payload], bool]
    # It gives the event's part of the answer, or None where the event has no place for one.
    read: Callable[[Payload, Progress], str | None]


def _objects(value: Any) -> list[Payload]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def _text(*places: Any) -> str | None:
    """The first text that is not empty. An empty one is an answer, while a stream with no text at all is misread."""
    texts = [as_text(place) for place in places if place is not None]
    return next(filter(None, texts), "") if texts else None


def _text_of_parts(parts: Iterable[Payload]) -> str | None:
    texts = [as_text(part["text"]) for part in parts if "text" in part]
    return "".join(texts) if texts else None


def _openai_chat(event: Payload, progress: Progress) -> str | None:
    choice = next((choice for choice in _objects(event.get("choices")) if not choice.get("index")), {})
    said = choice.get("delta", choice.get("message"))  # some services send the whole reply as one event
    for call in _objects(value_at(said, "tool_calls")):
        name, arguments = value_at(call, "function.name"), value_at(call, "function.arguments")
        progress.add_call(call.get("index"), call.get("id"), name, arguments)
    if call := value_at(said, "function_call"):
        progress.add_call("function_call", None, value_at(call, "name"), value_at(call, "arguments"))
    progress.end(choice.get("finish_reason"))
    if value_at(said, "role") == "tool":  # an agent's server may pass on what its tools returned
        return None
    if isinstance(content := value_at(said, "content"), list):
        return _text_of_parts(part for part in _objects(content) if part.get("type") == "text")
    return _text(content, value_at(said, "refusal"), choice.get("text"))


def _openai_responses(event: Payload, progress: Progress) -> str | None:
    kind = event.get("type")
    if kind == "response.output_item.done" and as_text(value_at(event, "item.type")).endswith(("_call", "_request")):
        progress.add_whole_calls([event["item"]])
    if kind in ("response.completed", "response.incomplete"):
        progress.end(value_at(event, "response.incomplete_details.reason") or kind)
    return _text(event.get("delta")) if kind in ("response.output_text.delta", "response.refusal.delta") else None


def _anthropic(event: Payload, progress: Progress) -> str | None:
    if as_text(value_at(event, "content_block.type")).endswith("tool_use"):
        block = event["content_block"]
        progress.add_call(event.get("index"), block.get("id"), block.get("name"), block.get("input") or None)
    if fragment := value_at(event, "delta.partial_json"):
        progress.add_call(event.get("index"), None, None, fragment)
    progress.end(value_at(event, "delta.stop_reason") or event.get("type") == "message_stop")
    return _text(value_at(event, "delta.text"), value_at(event, "content_block.text"))


def _ollama(event: Payload, progress: Progress) -> str | None:
    for call in _objects(value_at(event, "message.tool_calls")):
        progress.add_call(None, call.get("id"), value_at(call, "function.name"), value_at(call, "function.arguments"))
    progress.end(event.get("done") and (event.get("done_reason") or "stop"))
    return _text(value_at(event, "message.content"), event.get("response"))


def _gemini(event: Payload, progress: Progress) -> str | None:
    parts = _objects(value_at(event, "candidates[0].content.parts"))
    progress.add_whole_calls(parts)
    progress.end(value_at(event, "candidates[0].finishReason"))
    return _text_of_parts(part for part in parts if not part.get("thought"))


def _vercel(event: Payload, progress: Progress) -> str | None:
    kind = event.get("type")
    if kind == "abort":
        raise CaseError("The service aborted its stream.")
    if kind in ("tool-input-available", "tool-input-error"):
        progress.add_call(None, event.get("toolCallId"), event.get("toolName"), event.get("input"))
    progress.end(kind == "finish" and (event.get("finishReason") or "stop"))
    return _text(event.get("delta")) if kind == "text-delta" else None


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
