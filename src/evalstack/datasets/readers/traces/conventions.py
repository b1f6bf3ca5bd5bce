"""What a span's attributes say, by the names of GenAI, OpenInference, Langfuse and the Vercel AI SDK."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from evalstack.core.cases import as_list, as_text, excerpt
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.json_paths import INDEX, value_at
from evalstack.core.messages import Message, UnknownForm, is_conversation, read_messages
from evalstack.core.messages.keys import plain_keys
from evalstack.core.messages.replies import as_reply
from evalstack.datasets.readers.traces.spans import INPUT, KIND, OUTPUT, Span, first_of

INPUTS = (INPUT, "langfuse.trace.input", "langfuse.observation.input", "ai.prompt")
OUTPUTS = (OUTPUT, "langfuse.trace.output", "langfuse.observation.output", "final_result")
_VERCEL_TEXT = ("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args"),
    *("ai.toolCall.args", "ai.toolCall.input", *INPUTS),
)
_RESULT = (
    *("gen_ai.tool.call.result", "gen_ai.output", "gcp.vertex.agent.tool_response"),
    *("ai.toolCall.result", "ai.toolCall.output", *OUTPUTS),
)
_KINDS = {"execute_tool": "tool", "invoke_agent": "agent", "generation": "llm"}


def kind_of(span: Span) -> str:
    """What a span stands for, in OpenInference's words: `llm`, `tool`, `retriever` and so on."""
    if span.get("ai.toolCall.name"):
        return "tool"
    kind = as_text(span.get(KIND, "gen_ai.operation.name", "langfuse.observation.type")).lower()
    return _KINDS.get(kind, kind)


def sent_in(span: Span) -> list[Message]:
    """What a model was sent. Like all here, it raises UnknownForm."""
    if logged := _logged(span, "input", "prompt") or _whole(span, "ai.prompt.messages"):
        return read_messages(logged)
    return as_request(span.get(*INPUTS)) if kind_of(span) == "llm" or span.get("ai.prompt") else []


def replied_in(span: Span) -> list[Message]:
    """What a model replied."""
    if logged := _logged(span, "output", "completion"):
        return _with_all_calls(read_messages(logged), span)
    text, calls = span.get(*_VERCEL_TEXT, "gen_ai.output"), _whole(span, "ai.response.toolCalls", "ai.result.toolCalls")
    if (
        isinstance(listed := structure(text), list)
        and listed
        and all("tool.name" in plain_keys(each) for each in listed)
    ):
        text, calls = None, [{"name": call["tool.name"], "arguments": call.get("tool.args")} for call in listed]
    if text or calls:
        return read_messages([{"role": "assistant", "content": as_text(text), "tool_calls": calls}])
    if kind_of(span) != "llm" or (output := span.get(*OUTPUTS)) is None:
        return []
    return as_reply(output) or [Message("assistant", (as_text(output),))]


def _with_all_calls(logged: list[Message], span: Span) -> list[Message]:
    """An instrumentation may list only the calls for the client, while the whole reply has the server's own too."""
    with suppress(UnknownForm):
        whole = as_reply(span.get(*OUTPUTS)) if kind_of(span) == "llm" else []
        return max(logged, whole, key=lambda messages: sum(len(message.calls) for message in messages))
    return logged


def instructions_in(span: Span) -> list[Message]:
    """The system's instructions, where they are logged apart from the messages."""
    given = span.get("gen_ai.system_instructions")
    parts = parsed if isinstance(parsed := structure(given), list) else given
    return read_messages([{"role": "system", "content": parts}]) if parts else []


def as_request(value: Any) -> list[Message]:
    """Messages, a whole request, or else one turn of the user's."""
    given = structure(value)
    if isinstance(given, dict) and (inner := first_of(given, "messages", "contents", "input", "prompt")):
        turns = inner if isinstance(inner, list) else [{"role": "user", "content": as_text(inner)}]
        return read_messages(given | {"messages": turns})
    if is_conversation(given) or is_conversation([given]):
        return read_messages(given)
    return [Message("user", (as_text(value),))] if value else []


def call_id_in(span: Span) -> str:
    """The id of a tool span's call. Blank where it has none."""
    return as_text(span.get("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id"))


def call_in(span: Span) -> dict[str, Any]:
    """A tool span as an item of `tool_calls`, with its result or its error."""
    name = span.get("ai.toolCall.name", "tool.name", "gen_ai.tool.name") or span.name.removeprefix("execute_tool ")
    if isinstance(name, list | dict):
        raise UnknownForm(f"A tool's name is not text: {excerpt(as_text(name), 40)}.")
    outcome = {"error": span.error} if span.error else {"result": span.get(*_RESULT)}
    return {"name": name, "arguments": structure(span.get(*_ARGUMENTS))} | outcome


def documents_in(span: Span) -> list[dict[str, Any]]:
    """The documents that a span retrieved."""
    if indexed := _indexed(span.attributes, "retrieval.documents", "document."):
        return indexed
    given = structure(span.get("gen_ai.retrieval.documents", *(OUTPUTS if kind_of(span) == "retriever" else ())))
    listed = as_list(given.get("documents", given) if isinstance(given, dict) else given)
    texts = (first_of(each, "content", "text", "page_content", "pageContent") or each for each in listed)
    ids = (first_of(each, "id") for each in listed)
    return [{"content": text, "id": each} for text, each in zip(texts, ids, strict=True) if text]


def _whole(span: Span, *keys: str) -> list[Any]:
    if isinstance(given := structure(span.get(*keys)), str):
        raise UnknownForm(f'`{keys[0]}` is not whole JSON: "{excerpt(given, 40)}". Did a limit on attributes cut it?')
    return [structure(item) for item in as_list(given)]


def _logged(span: Span, side: str, older: str) -> list[Any]:
    flat = _indexed(span.attributes, f"llm.{side}_messages", "message.") or _indexed(span.attributes, f"gen_ai.{older}")
    return _whole(span, f"gen_ai.{side}.messages", f"llm.{side}_messages") or [_nested(each, side) for each in flat]


def _nested(flat: dict[str, Any], side: str) -> dict[str, Any]:
    """A message whose parts and calls were attributes of their own."""
    parts = [
        {"type": "image_url", "image_url": url}
        if (url := first_of(part, "image.image.url"))
        else {"type": "text"} | part
        for part in _indexed(flat, "contents", "message_content.")
    ]
    calls = [
        {key.removeprefix("function."): value for key, value in call.items()}
        for call in _indexed(flat, "tool_calls", "tool_call.")
    ]
    if name := first_of(flat, "function_call_name", "function_call.name"):
        calls.append(
            {"name": name, "arguments": first_of(flat, "function_call_arguments_json", "function_call.arguments")}
        )
    content = flat.get("content")
    if isinstance(listed := structure(content), list) and any(value_at(part, "type") == "text" for part in listed):
        content = listed
    return {
        "role": "assistant" if side == "output" else flat.get("role") or "user",
        "content": as_text(content) if isinstance(content, dict) else content or parts,
        "tool_calls": calls,
        "tool_call_id": flat.get("tool_call_id"),
    }


def _indexed(values: dict[str, Any], prefix: str, inner: str = "") -> list[dict[str, Any]]:
    """`prefix.N.inner.key`, as a list in the order of N."""
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in values.items():
        number, _, rest = key.removeprefix(f"{prefix}.").partition(".")
        if key.startswith(f"{prefix}.") and INDEX.fullmatch(number):
            items[int(number)][rest.removeprefix(inner)] = value
    return [items[number] for number in sorted(items)]
