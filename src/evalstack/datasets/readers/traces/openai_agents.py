"""What the OpenAI Agents SDK's traces and spans give from `export()`."""

from typing import Any

from evalstack.core.cases import as_text
from evalstack.datasets.readers.traces.spans import INPUT, KIND, OUTPUT, Span, first_of, seconds

_KINDS = {"function": "tool", "generation": "llm", "response": "llm"}


def is_item(raw: dict[str, Any]) -> bool:
    """Whether an object is one of the SDK's traces or spans."""
    return raw.get("object") in ("trace", "trace.span") or "span_data" in raw


def span_of(raw: dict[str, Any]) -> Span:
    """Such an item as a span. A trace becomes the root of its spans."""
    if raw.get("object") == "trace":
        name = as_text(raw.get("workflow_name"))
        return Span(as_text(raw["id"]), as_text(raw["id"]), "", name, 0, 0, None, {"session.id": raw.get("group_id")})
    data, error = raw["span_data"], raw.get("error")
    attributes = {
        KIND: _KINDS.get(data["type"], data["type"]),
        INPUT: first_of(data, "input", "_input"),
        OUTPUT: first_of(data, "output", "response", "_response"),
        "tool.name": data.get("name"),
        "llm.model_name": data.get("model") or first_of(data.get("response"), "model"),
        "gen_ai.system_instructions": first_of(data.get("response"), "instructions"),
    }
    return Span(
        as_text(raw["trace_id"]),
        as_text(first_of(raw, "id", "span_id")),
        as_text(raw.get("parent_id") or raw["trace_id"]),
        as_text(data.get("name")),
        seconds(raw.get("started_at")),
        seconds(raw.get("ended_at")),
        as_text(first_of(error, "message") or error) if error else None,
        attributes,
    )
