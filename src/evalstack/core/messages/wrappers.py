"""The forms in which an answer comes wrapped. The tests are strict, since any other JSON is the answer itself."""

from typing import Any

from evalstack.core.cases import as_list, as_text, excerpt
from evalstack.core.errors import CaseError
from evalstack.core.messages.endings import refuse_bad_ending
from evalstack.core.messages.keys import Logged, first, plain_keys
from evalstack.core.messages.model import UnknownForm
from evalstack.core.messages.parts import pieces_of
from evalstack.core.secrecy.secrets import scrub

_SPEAKERS = ("assistant", "user", "system", "developer", "tool", "ai", "human")
_TEXT_PARTS = ("text", "output_text", "refusal")
_KEYS_OF_A_TEXT_PART = frozenset(
    {"type", "text", "refusal", "annotations", "citations", "logprobs", "parsed", "parsed_output", "cache_control"}
    | {"id", "index", "phase", "state", "extras", "provider_metadata", "provider_options"}
)
_KEYS_OF_AN_ERROR = ({"message", "type", "param"}, {"message", "code", "status"})  # OpenAI's and Google's


def wrapped_items(value: Any) -> list[Any] | None:
    """The messages that a value holds, as items of a log. None where it wraps nothing."""
    if isinstance(value, dict):
        if (items := items_of_reply(value)) is not None:
            return items
        value = value["messages"] if value.keys() == {"messages"} else [value] if _is_message(value) else None
    if not isinstance(value, list):
        return None
    if any(map(_is_message, value)) and all(isinstance(item, dict) for item in value):
        return value
    if len(value) == 1 and (items := items_of_reply(value[0])) is not None:
        return items
    return [{"role": "assistant", "content": value}] if _are_parts(value) else None


def items_of_reply(value: Any) -> list[Any] | None:
    """The messages in a provider's whole reply, of which one that failed has none. None for any other value."""
    match plain_keys(value):
        case {"choices": [{"message": {"content": _} | {"tool_calls": _} | {"role": "assistant"} as message}, *_]}:
            return [{"role": "assistant"} | message]  # OpenAI's chat
        case {"object": "text_completion", "choices": [{"text": text}, *_]}:
            return [{"role": "assistant", "content": text}]
        case {"object": "response" | "chat.completion" | "text_completion"} as reply:
            return as_list(reply.get("output"))
        case {"type": "message", "role": "assistant", "content": list()}:  # Anthropic's
            return [value]
        case {"candidates": [{"content": {"parts": _} | {"role": "model"} as content}, *_]}:  # Gemini's
            return [content | {"role": "model"}]
        case {"output": {"message": {"role": "assistant"} as message}}:  # Bedrock's
            return [message]
        case {"message": {"role": "assistant"} as message} as reply if len(reply) == 1 or reply.keys() & {
            "done",
            "model",
            "finish_reason",
        }:  # Ollama's chat, and Cohere's
            return [message]
        case {"response": str(text), "done": bool(), "model": _}:  # Ollama's `generate`
            return [{"role": "assistant", "content": text}]
        case {"generations": [[{"message": dict(message)}, *_], *_]}:  # LangChain's
            return [message]
    return [] if _is_failed_reply(plain_keys(value)) else None


def _is_failed_reply(reply: Logged) -> bool:
    match reply:
        case {"candidates": [{"finishReason": _} | {"finish_reason": _}, *_]}:
            return True
        case {"prompt_feedback": {"blockReason": _} | {"block_reason": _}}:
            return True
        case {"error": dict(error)} if reply.keys() <= {"error", "type", "request_id"}:
            return reply.get("type") == "error" or any(keys <= error.keys() for keys in _KEYS_OF_AN_ERROR)
    return False


def refuse_failed_reply(value: Any, *, is_empty: bool) -> None:
    """Raise CaseError where a reply reports an error, or its ending shows that it is no answer."""
    reply = plain_keys(value)
    if error := reply.get("error"):
        said = as_text(plain_keys(error).get("message", error))
        raise CaseError(f'The reply is an error: "{excerpt(scrub(said))}".')
    refuse_bad_ending(value, is_empty=is_empty)


def _is_message(item: Any) -> bool:
    match item:
        case {"role": "model" | "user" | "assistant", "parts": list()} | {"role": "assistant", "tool_calls": list()}:
            return True
        case {"role": speaker, "content": str() | list() | None}:
            return speaker in _SPEAKERS
        case {"type": "ai" | "human", "content": str() | list()} | {"type": "ai" | "human", "data": {"content": _}}:
            return True
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": dict()}:
            return class_name.endswith("Message")
    return False


def _are_parts(items: list[Any]) -> bool:
    """Beside a provider's own form of thought, a part of an unknown kind is an error, and not a sign of other data."""
    parts = [plain_keys(item) for item in items]
    if any(map(_is_providers_thought, parts)):
        return True
    if not any(map(_is_text, parts)) or not all(parts):
        return False
    if any(part.get("type") in _TEXT_PARTS and not _is_text(part) for part in parts):
        return False
    try:
        list(pieces_of(items))
    except UnknownForm:
        return False
    return True


def _is_text(part: Logged) -> bool:
    if part.get("type") in _TEXT_PARTS:
        return isinstance(first(part, "text", "refusal"), str) and part.keys() <= _KEYS_OF_A_TEXT_PART
    return part.keys() == {"text", "thought_signature"}  # Gemini's


def _is_providers_thought(part: Logged) -> bool:
    match part:
        case {"type": "thinking", "thinking": _} | {"type": "redacted_thinking"} | {"thought": True, "text": _}:
            return True
        case {"type": "reasoning", "summary": list()} | {"reasoning_content": {"reasoningText": _}}:
            return True
    return False
