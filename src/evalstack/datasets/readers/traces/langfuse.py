"""Langfuse's traces and observations, from its pages, its API or its scheduled exports."""

import json
from contextlib import suppress
from typing import Any

from evalstack.core.cases import as_text
from evalstack.core.messages.keys import plain_keys
from evalstack.datasets.readers.traces.spans import INPUT, KIND, OUTPUT, Span, seconds

_OWN_KEYS = frozenset({"observations", "html_path", "bookmarked"})


def is_observation(raw: dict[str, Any]) -> bool:
    """Whether an object is one of Langfuse's observations."""
    return "type" in raw and "attributes" not in raw and {"id", "trace_id", "start_time"} <= plain_keys(raw).keys()


def is_trace(raw: dict[str, Any]) -> bool:
    """Whether an object has the keys of one of Langfuse's traces."""
    is_other = raw.keys() & {"traceId", "trace_id", "attributes", "spans"}
    return "id" in raw and bool(raw.keys() & {"timestamp", "observations"}) and not is_other


def may_be_any_log(raw: dict[str, Any]) -> bool:
    """Whether it would pass for a trace only because it has an id and a time."""
    return is_trace(raw) and _OWN_KEYS.isdisjoint(plain_keys(raw))


def trace_span(raw: dict[str, Any]) -> Span:
    """The trace's own input and output are those of a span around all its observations."""
    trace, start = plain_keys(raw), seconds(raw.get("timestamp"))
    attributes = _content(raw) | {KIND: "chain", "session.id": trace.get("session_id")}
    trace_id, end = as_text(raw["id"]), start and start + float(trace.get("latency") or 0)
    return Span(trace_id, f"trace {trace_id}", "", as_text(raw.get("name")), start, end, None, attributes)


def observation_span(raw: dict[str, Any]) -> Span:
    """An observation as a span."""
    given = plain_keys(raw)
    trace, name = as_text(given["trace_id"]), as_text(given.get("name"))
    own = _decoded(given.get("metadata"))
    own = _decoded(own.get("attributes")) if isinstance(own, dict) else None
    tool = own.get("ai.toolCall.name") if isinstance(own, dict) else None  # older releases log it as a plain span
    attributes = _content(raw) | {
        KIND: "tool" if tool else given["type"],
        "tool.name": tool or name.removeprefix("ai.toolCall "),
        "llm.model_name": given.get("model") or given.get("provided_model_name"),
        "session.id": given.get("session_id"),
    }
    return Span(
        trace,
        as_text(given["id"]),
        as_text(given.get("parent_observation_id")) or f"trace {trace}",
        name,
        seconds(given["start_time"]),
        seconds(given.get("end_time")),
        as_text(given.get("status_message") or "an error") if given.get("level") == "ERROR" else None,
        attributes,
    )


def _content(raw: dict[str, Any]) -> dict[str, Any]:
    return {INPUT: _decoded(raw.get("input")), OUTPUT: _decoded(raw.get("output"))}


def _decoded(value: Any) -> Any:
    """Its exports hold a value as it is or, in some, as JSON text."""
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) and value.startswith(('"', "{", "[")) else value
    return value
