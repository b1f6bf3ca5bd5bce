"""Conversations as they are really logged, in OpenAI's or Anthropic's form, read into one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evalstack.core.cases import as_list, as_text, is_blank
from evalstack.core.paths import within_depth

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "developer": "system"}
_ARGUMENT_KEYS = ("arguments", "args", "input", "input_parameters", "kwargs", "parameters", "params", "tool_input")


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Any  # None where none are given
    broken: bool = False  # its arguments are text that does not parse
    id: str | None = None

    def __str__(self) -> str:
        return f"{self.name}({as_text(self.arguments)})"


@dataclass(frozen=True, slots=True)
class Turn:
    role: str
    text: str
    calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None  # for a tool's result
    failed: bool = False


def tool_call(raw: Any) -> ToolCall:
    if not isinstance(raw, dict):
        return ToolCall(as_text(raw), None)
    body = raw["function"] if isinstance(raw.get("function"), dict) else raw
    name = as_text(body.get("name") or body.get("function") or body.get("tool"))
    arguments = next((body[key] for key in _ARGUMENT_KEYS if body.get(key) is not None), None)
    call_id = as_text(raw.get("call_id") or raw.get("id")) or None
    if isinstance(arguments, str):
        try:
            arguments = within_depth(json.loads(arguments)) if arguments.strip() else {}
        except (ValueError, RecursionError):
            return ToolCall(name, arguments, broken=True, id=call_id)
    return ToolCall(name, arguments, id=call_id)


def turns(messages: Any) -> Iterator[Turn]:
    latest: dict[str | None, ToolCall] = {}  # ids are reused, so a result belongs to the latest call with its id
    for message in map(_as_message, as_list(messages)):
        role = as_text(message.get("role") or message.get("type") or "user").lower()
        role, content = _ROLES.get(role, role), message.get("content")
        blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for result in [message] if role == "tool" and not results else results:
            call = latest.get(as_text(result.get("tool_call_id") or result.get("tool_use_id")) or None)
            failed = bool(result.get("is_error") or result.get("error")) or result.get("status") == "error"
            yield Turn("tool", text_of(result.get("content")), answers=call, failed=failed)
        if role == "tool":
            continue
        raw_calls = [*as_list(message.get("tool_calls")), *as_list(message.get("function_call"))]
        calls = tuple(map(tool_call, raw_calls or [block for block in blocks if block.get("type") == "tool_use"]))
        latest |= {call.id: call for call in calls}
        text = text_of(content)
        if calls or not results or text:
            yield Turn(role, text, calls)


def _as_message(item: Any) -> dict[str, Any]:
    """OpenAI's Responses API logs a call and its result as items of their own."""
    match item:
        case {"type": "function_call"}:
            return {"role": "assistant", "tool_calls": [item]}
        case {"type": "function_call_output"}:
            return {"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")}
    return item if isinstance(item, dict) else {"content": item}


def text_of(content: Any) -> str:
    """A message's text, whether that is a string or a list of parts."""
    if not isinstance(content, list):
        return as_text(content)
    parts = [part.get("text") if isinstance(part, dict) and "type" in part else part for part in content]
    return "\n".join(as_text(part) for part in parts if not is_blank(part))


def transcript(messages: Any) -> str:
    lines = []
    for turn in turns(messages):
        speaker = f"result of {turn.answers.name}" if turn.answers else turn.role
        if turn.text or not turn.calls:
            lines.append(f"[{speaker}{', an error' if turn.failed else ''}] {turn.text}")
        lines += [f"[{speaker} calls] {call}" for call in turn.calls]
    return "\n".join(lines)


def without_last_answer(messages: list[Any], answer: str) -> list[Any]:
    """A log may end with the very answer that is also the case's output."""
    last = list(turns(messages[-1:]))
    is_repeated = answer and last and (last[-1].role, last[-1].text, last[-1].calls) == ("assistant", answer, ())
    return messages[:-1] if is_repeated else messages
