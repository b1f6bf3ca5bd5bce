"""Spans from OpenTelemetry exports: OTLP JSON, Tempo, Jaeger, and the Python SDK's own dumps."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from evalstack.core.cases import as_text, as_typed

_NESTED_UNDER = (
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "data",
    "spans",
)
_OURS = (
    "gen_ai.",
    "llm.",
    "openinference.",
    "retrieval.",
    "tool.",
    "input.",
    "output.",
    "session.",
    "gcp.vertex.agent.tool",
)


class Span(NamedTuple):
    trace: str
    id: str
    parent: str
    start: float  # in seconds
    end: float
    error: str | None
    attributes: dict[str, Any]


def spans_in(document: Any) -> Iterator[Span]:
    """Raises ValueError for a shape that is not supported."""
    if isinstance(document, list):
        for item in document:
            yield from spans_in(item)
    elif not isinstance(document, dict):
        raise ValueError("This holds something other than spans.")
    elif nested := [key for key in _NESTED_UNDER if key in document]:
        yield from spans_in(document[nested[0]] or [])
    elif "localEndpoint" in document:
        raise ValueError("Zipkin's format is not supported.")
    elif _first(document, "spanId", "spanID", "span_id", "context"):
        yield _span(document)
    elif not document.keys() <= {"resource", "scope", "schemaUrl"}:
        raise ValueError(f"An object with the keys {', '.join(list(document)[:6])} is not a supported form of trace.")


def _first(values: Any, *keys: str) -> Any:
    if not isinstance(values, dict):
        return None
    return next((values[key] for key in keys if values.get(key) not in (None, "")), None)


def _span(raw: dict[str, Any]) -> Span:
    ids = raw.get("context") or raw
    parent = _first(raw, "parentSpanId", "parent_span_id", "parent_id") or _first(raw.get("parent"), "span_id")
    attributes = _attributes(raw.get("attributes") or raw.get("tags") or {})
    if "operationName" in raw:  # Jaeger counts in microseconds
        parent = _first((raw.get("references") or [None])[0], "spanID")
        start, end = raw["startTime"] / 1e6, (raw["startTime"] + raw["duration"]) / 1e6
    else:
        start, end = (
            _seconds(_first(raw, f"{edge}TimeUnixNano", f"{edge}_time_unix_nano", f"{edge}_time"))
            for edge in ("start", "end")
        )
    if not math.isfinite((end - start) * 1000):
        raise ValueError("A span's start or end is not a time.")
    code = as_text(_first(raw.get("status"), "code", "status_code")).upper()
    failed = code == "2" or code.endswith("ERROR") or attributes.get("error") is True
    return Span(
        _hex(_first(ids, "traceId", "traceID", "trace_id")),
        _hex(_first(ids, "spanId", "spanID", "span_id")),
        _hex(parent),
        start,
        end,
        as_text(_first(raw.get("status"), "message", "description") or "an error") if failed else None,
        {key: value for key, value in attributes.items() if key.startswith(_OURS)},
    )


def _hex(identifier: Any) -> str:
    return f"{identifier:x}" if isinstance(identifier, int) else as_text(identifier).removeprefix("0x")


def _seconds(moment: Any) -> float:
    nanoseconds = as_typed(moment or 0)
    return datetime.fromisoformat(moment).timestamp() if isinstance(nanoseconds, str) else float(nanoseconds / 1e9)


def _attributes(given: Any) -> dict[str, Any]:
    return given if isinstance(given, dict) else {pair["key"]: _value(pair.get("value")) for pair in given}


def _value(wrapped: Any) -> Any:
    if not isinstance(wrapped, dict):
        return wrapped
    value: Any
    kind, value = next(iter(wrapped.items())) if wrapped else ("", None)
    if kind == "arrayValue":
        return [_value(item) for item in value.get("values", [])]
    if kind == "kvlistValue":
        return _attributes(value.get("values", []))
    return as_typed(value) if kind == "intValue" else value
