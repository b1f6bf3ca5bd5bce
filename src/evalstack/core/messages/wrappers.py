"""The forms in which an answer comes wrapped. The tests are strict, since any other JSON is the answer itself."""

from collections.abc import Collection, Mapping
from typing import Any

from evalstack.core.cases import as_list, as_text, as_typed, excerpt
from evalstack.core.errors import CaseError
from evalstack.core.json_values.json_paths import value_at
from evalstack.core.messages.keys import Logged, first, first_text, plain_keys
from evalstack.core.messages.model import UnknownForm
from evalstack.core.messages.parts import pieces_of
from evalstack.core.secrecy.secrets import scrub
from evalstack.core.thoughts import without_thoughts

FILTERED = ("content_filter", "content-filter", "refusal", "safety", "prohibited_content", "blocklist", "recitation")

_SPEAKERS = ("assistant", "user", "system", "developer", "tool", "ai", "human")
_TEXT_PARTS = ("text", "output_text", "refusal")
_KEYS_OF_A_TEXT_PART = frozenset(
    {"type", "text", "refusal", "annotations", "citations", "logprobs", "parsed", "parsed_output", "cache_control"}
    | {"id", "index", "phase", "state", "extras", "provider_metadata", "provider_options"}
)
_KEYS_OF_AN_ERROR = ({"message", "type", "param"}, {"message", "code", "status"})  # OpenAI's and Google's
_NAMES_OF_AN_ERROR = ("error", "errors", "err", "error_message", "error_msg", "err_msg", "errmsg", "exception")
_ABOUT_A_FAILURE = frozenset(
    {"success", "ok", "is_error", "status", "status_code", "code", "error_code", "errcode", "type", "error_type"}
    | {"message", "msg", "detail", "details", "body", "traceback", "stack", "stack_trace"}
    | {"request_id", "trace_id", "timestamp", "retryable", "retry_after"}
)
_FLAGS_OF_AN_ERROR = (*_NAMES_OF_AN_ERROR, "is_error")
_BROKE = ("error", "timeout", "timed_out")
_FAILED = (*_BROKE, "failed", "failure")  # which may also be a checker's verdict
_ENDINGS = (
    *("choices[0].finish_reason", "candidates[0].finishReason", "candidates[0].finish_reason"),
    *("incomplete_details.reason", "stop_reason", "stopReason"),
)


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
    """Raise CaseError where a reply reports an error, or a filter left nothing of it."""
    reply = plain_keys(value)
    if error := reply.get("error"):
        said = as_text(plain_keys(error).get("message", error))
        raise CaseError(f'The reply is an error: "{excerpt(scrub(said))}".')
    if is_empty:
        refuse_filtered_reply(value)


def refuse_filtered_reply(value: Any) -> None:
    """Raise CaseError where a filter is why a reply has no answer."""
    is_filtered = any(as_text(value_at(value, path)).lower() in FILTERED for path in _ENDINGS)
    if is_filtered or first(plain_keys(plain_keys(value).get("prompt_feedback")), "block_reason"):
        raise CaseError("The provider's content filter withheld the answer.")


def reported_error(reply: Any, scored: Collection[str]) -> str | None:
    """What an object says went wrong, under any key but those that the spec has `scored` as fields."""
    said = plain_keys({key: reply[key] for key in reply if key not in scored}) if isinstance(reply, dict) else {}
    for key, value in said.items():
        if key in _NAMES_OF_AN_ERROR and value is not True and value and not _says_all_is_well(value):
            return str(value) or repr(value)  # an exception may have no message
    for key, value in said.items():
        is_flagged = value is False if key in ("success", "ok") else value is True and key in _FLAGS_OF_AN_ERROR
        if is_flagged or _is_status(key, value, _FAILED):
            return first_text(said, "message", "msg", "detail", "body") or f"{key}: {as_text(value)}"
    return None


def _says_all_is_well(error: Any) -> bool:
    """Some services always fill in their error's message, as in `errmsg: ok`."""
    return isinstance(error, str) and error.lower() in ("ok", "success")


def _is_status(key: str, value: Any, words: Collection[str]) -> bool:
    """Whether it is a status that is one of some words, or HTTP's code for a failure."""
    if key not in ("status", "status_code") or not isinstance(value, str | int):
        return False
    return str(value).lower() in words or (isinstance(code := as_typed(value), int) and code >= 400)


def lone_error(result: Any, scored: Collection[str]) -> str | None:
    """What went wrong, where a mapping, or a list of one, holds an error and nothing that could be an answer."""
    only = result[0] if isinstance(result, list) and len(result) == 1 else result
    return reported_error(only, scored) if _is_only_an_error(only) else None


def _is_only_an_error(result: Any) -> bool:
    """A list of `errors` may be a checker's answer, and so may `success: false` or `status: failed` alone."""
    said = {key: value for key, value in plain_keys(result).items() if value not in ("", [], {})}
    if rest := said.keys() - _ABOUT_A_FAILURE:
        return rest <= set(_NAMES_OF_AN_ERROR) - {"errors"}
    is_explained = len(said) > 1
    if said.get("is_error") is True or (is_explained and said.get("success") is False):
        return True
    return any(_is_status(key, value, _FAILED if is_explained else _BROKE) for key, value in said.items())


def has_no_answer(fields: Mapping[str, Any]) -> bool:
    """Whether a system gave neither an answer nor a call. Where it failed, its blank output would pass every ban."""
    output = fields["output"]
    is_blank = not without_thoughts(output).strip() if isinstance(output, str) else output in ([], {})
    return is_blank and not fields.get("tool_calls")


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
