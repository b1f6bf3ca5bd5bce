"""The content of one message, as text, images, calls and results. A part of no known form is refused."""

from collections.abc import Iterator
from typing import Any

from evalstack.core.cases import as_list, as_text, excerpt, is_blank
from evalstack.core.messages.calls import BUILT_IN_TOOLS, tool_call
from evalstack.core.messages.keys import Logged, first, first_text, plain_keys, snake_case
from evalstack.core.messages.media import media_in
from evalstack.core.messages.model import Image, Part, Piece, ToolCall, ToolResult, UnknownForm

_TEXTS = frozenset({"text", "input_text", "output_text", "text_plain", "refusal"})
CALLS = frozenset(
    {"function", "function_call", "custom_tool_call", "mcp_call", "mcp_approval_request", "tool_call"}
    | {"tool_use", "server_tool_use", "mcp_tool_use", "server_tool_call", "invalid_tool_call"}
    | {f"{tool}_call" for tool in BUILT_IN_TOOLS}
)
RESULTS = frozenset(
    {"function_call_output", "custom_tool_call_output", "tool_search_output", "function_result"}
    | {"function_response", "tool_response", "tool_call_response", "server_tool_call_response"}
    | {"tool_result", "tool_error"}
    | {f"{tool}_call_output" for tool in BUILT_IN_TOOLS}
)
# These say nothing to the other side and call nothing: thoughts, citations, lists of tools and marks for a cache or UI.
SILENT = frozenset(
    {"thinking", "redacted_thinking", "reasoning", "redacted_reasoning", "reasoning_content", "thought"}
    | {"source", "source_url", "source_document", "step_start", "cache_point", "thought_signature"}
    | {"mcp_list_tools", "mcp_approval_response", "tool_approval_request", "tool_approval_response"}
)
_BESIDE_CONTENT = frozenset(
    {"thought", "thought_signature", "cache_control", "video_metadata", "media_resolution", "part_metadata"}
)
_OUTCOMES = ("output", "outputs", "result", "results", "response", "content", "tools")
_ERROR_OUTPUTS = ("error_text", "error_json", "execution_denied")


def pieces_of(content: Any) -> list[Piece]:
    """The texts, images, calls and results in a message's content, in their order."""
    if content is None or isinstance(content, str):
        return [content] if content else []
    pieces: list[Piece] = []
    for raw in as_list(content):
        if isinstance(raw, dict):
            pieces += _part(raw)
        elif isinstance(raw, list):
            raise _unknown("a list within its content", raw)
        elif text := as_text(raw):
            pieces.append(text)
    return pieces


def _part(raw: dict[str, Any]) -> Iterator[Piece]:
    part = plain_keys(raw)
    if kind := snake_case(as_text(part.get("type"))):
        yield from _typed(kind, part, raw)
        return
    # Gemini and Bedrock name a part by its key.
    for key in (key for key in part if key not in _BESIDE_CONTENT):
        if key == "text":
            yield from () if part.get("thought") else pieces_of(part[key])
        else:
            yield from _typed(key, plain_keys(part[key]), {key: part[key]})


def _typed(kind: str, part: Logged, raw: dict[str, Any]) -> Iterator[Piece]:
    if kind in _TEXTS:
        text = first(part, "text", "content", "refusal", "value")
        yield from pieces_of(text.get("value", [text]) if isinstance(text, dict) else text)
    elif kind in CALLS:
        yield from call_with_result(raw)
    elif kind in RESULTS or kind.endswith("_tool_result"):
        yield result_of(part, failed=kind == "tool_error")
    elif kind in SILENT or as_text(raw.get("type")).startswith("data-"):
        return
    elif kind == "tool_invocation":
        yield from call_with_result(part.get("tool_invocation", dict(part)))
    elif kind == "dynamic_tool" or (kind.startswith("tool_") and "state" in part):
        yield from call_with_result(raw)
    elif kind == "executable_code":
        yield ToolCall("code_execution", dict(part))
    elif kind == "code_execution_result":
        failed = part.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
        yield ToolResult(None, "code_execution", result_parts(part.get("output")), failed)
    elif (quoted := _quoted_text(kind, part)) is not None:
        yield from pieces_of(quoted)
    elif media := media_in(raw):
        yield media
    else:
        raise _unknown(f"a part of the unknown kind `{excerpt(as_text(raw.get('type', next(iter(raw)))), 40)}`", raw)


def _quoted_text(kind: str, part: Logged) -> Any:
    """The content of a part that wraps text: a document, a search result, or what a guardrail is to read."""
    source = plain_keys(part.get("source"))
    match kind:
        case "document" if source.get("type") == "text":
            return source.get("data")
        case "document":
            return first(source, "content", "text")
        case "search_result" | "citations_content":
            return part.get("content")
        case "guard_content":
            return plain_keys(part.get("text")).get("text")
        case "resource":
            return plain_keys(part.get("resource")).get("text")
        case "resource_link":
            return part.get("uri")
        case "non_standard":
            return part.get("value")
    return None


def call_with_result(raw: Any) -> Iterator[Piece]:
    """A call that a server ran, or that a UI shows, is logged together with its result."""
    yield (call := tool_call(raw))
    logged = plain_keys(raw)
    if logged.get("type") == "image_generation_call" and "result" in logged:
        yield ToolResult(call.id, call.name, result_parts([{"type": "image", "data": logged["result"]}]))
    elif logged.keys() & {"output", "outputs", "result", "results", "error", "error_text"}:
        result = result_of(logged)
        yield ToolResult(call.id, call.name, result.parts, result.failed)


def result_of(logged: Logged, *, failed: bool = False) -> ToolResult:
    """Read what a tool returned, and whether it failed."""
    outcome, error = first(logged, *_OUTCOMES), first(logged, "error", "error_text")
    inner = plain_keys(outcome)
    kind = snake_case(as_text(inner.get("type")))
    if kind in ("text", "json", "content", *_ERROR_OUTPUTS) and "value" in inner:  # the Vercel AI SDK's wrapper
        outcome = inner["value"]
    failed = (
        failed
        or bool(error or logged.get("is_error") or inner.get("is_error"))
        or logged.get("status") in ("error", "failed")
        or kind in _ERROR_OUTPUTS
        or kind.endswith("_tool_result_error")
        or ("response" in logged and bool(inner.get("error")))  # Gemini's way to say so
    )
    call_id = first_text(logged, "tool_call_id", "tool_use_id", "call_id", "id")
    parts = result_parts(error if is_blank(outcome) and not isinstance(error, bool) else outcome)
    return ToolResult(call_id, first_text(logged, "name", "tool_name", "tool_type"), parts, failed)


def result_parts(content: Any) -> tuple[Part, ...]:
    """What a tool returned, as text and images.

    A tool may return any data, so that what is neither text nor an image is kept as JSON.
    """
    if isinstance(content, str):
        return (content,) if content else ()
    items = content if isinstance(content, list) and content else [content]
    return tuple(part for item in items if (part := _result_part(item)))


def _result_part(item: Any) -> Part:
    match item:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return text
        case {"text": only} | {"json": only} if len(item) == 1:
            return as_text(only)
    return image_in_result(item) or as_text(item)


def image_in_result(item: Any) -> Image | None:
    """Only what says that it is an image, and holds one: a search result may well have a key `image`."""
    from_bedrock = isinstance(item, dict) and len(item) == 1 and "source" in plain_keys(item.get("image"))
    media = media_in(item) if from_bedrock or "type" in plain_keys(item) else None
    return media if isinstance(media, Image) and media.source.startswith(("data:", "image:")) else None


def _unknown(what: str, raw: Any) -> UnknownForm:
    return UnknownForm(f"It has {what}: `{excerpt(as_text(raw), 80)}`.")
