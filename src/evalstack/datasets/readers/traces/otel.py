"""A span of OpenTelemetry: in OTLP JSON, from Tempo, Jaeger or Phoenix, or as an SDK dumps it."""

import re
from collections.abc import Iterator
from typing import Any

from evalstack.core.cases import as_text, as_typed
from evalstack.core.json_values.cells import structure
from evalstack.datasets.readers.traces.spans import KIND, Span, first_of, seconds

_OURS = (
    *("gen_ai.", "llm.", "openinference.", "retrieval.", "tool.", "input.", "output.", "session."),
    *("ai.", "langfuse.", "gcp.vertex.agent.tool", "final_result"),
)
_SPAN_ID, _TRACE_ID = ("spanId", "spanID", "span_id"), ("traceId", "traceID", "trace_id")
_PARENT_ID = ("parentSpanId", "parent_span_id", "parent_id", "parentId")
_INDEXED = ("llm.input_messages", "llm.output_messages", "retrieval.documents")
_HOLDS_DATA = re.compile(r"(\.(value|arguments|args|result|messages|content|object)|^gen_ai\.retrieval\.documents)$")


def is_span(raw: dict[str, Any]) -> bool:
    """Whether an object has the ids of a span."""
    ids = _ids(raw)
    return bool(first_of(ids, *_SPAN_ID) or (first_of(ids, *_TRACE_ID) and {"id", "attributes"} <= raw.keys()))


def span_of(raw: dict[str, Any]) -> Span:
    """Such an object as a span, with only the attributes that are read."""
    ids = _ids(raw)
    parent = first_of(raw, *_PARENT_ID) or first_of(first_of(raw, "parent", "parentSpanContext"), *_SPAN_ID)
    given = _attributes(structure(raw.get("attributes")) or raw.get("tags") or {}) | _columns(raw, "attributes.")
    attributes = {key: value for name, each in given.items() for key, value in _flattened(name, each)}
    if kind := raw.get("span_kind"):  # Phoenix keeps it beside the attributes
        attributes.setdefault(KIND, kind)
    if "operationName" in raw:
        parent = first_of((raw.get("references") or [None])[0], "spanID")
    status = raw.get("status") or {"code": raw.get("status_code"), "message": raw.get("status_message")}
    code = as_text(first_of(status, "code", "status_code")).upper()
    failed = code == "2" or code.endswith("ERROR") or attributes.get("error") is True
    return Span(
        _hex(first_of(ids, *_TRACE_ID)),
        _hex(first_of(ids, *_SPAN_ID) or raw["id"]),
        _hex(parent),
        as_text(first_of(raw, "name", "operationName")),
        *_times(raw),
        as_text(first_of(status, "message", "description") or "an error") if failed else None,
        {key: value for key, value in attributes.items() if key.startswith(_OURS)},
    )


def _ids(raw: dict[str, Any]) -> Any:
    return first_of(raw, "context", "spanContext", "_spanContext") or _columns(raw, "context.") or raw


def _columns(row: dict[str, Any], prefix: str) -> dict[str, Any]:
    """A row of Phoenix's data frame has a column for each part of a span."""
    return {name.removeprefix(prefix): value for name, value in row.items() if name.startswith(prefix) and value != ""}


def _times(raw: dict[str, Any]) -> tuple[float, float]:
    start, duration = first_of(raw, "startTime", "timestamp"), raw.get("duration")
    if isinstance(start, int | float) and isinstance(duration, int | float):
        return seconds(start / 1e6), seconds((start + duration) / 1e6)  # Jaeger and Node.js count in microseconds

    def edge(name: str) -> float:
        nanoseconds = as_typed(first_of(raw, f"{name}TimeUnixNano", f"{name}_time_unix_nano"))
        return seconds(nanoseconds / 1e9 if nanoseconds else first_of(raw, f"{name}_time", f"{name}Time"))

    return edge("start"), edge("end")


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Phoenix nests what the conventions write as `llm.input_messages.0.message.role`."""
    value = structure(value) if name in _INDEXED else value
    is_indexed = isinstance(value, list) and name.startswith(_INDEXED)
    if (is_indexed or isinstance(value, dict)) and not _HOLDS_DATA.search(name):
        for key, item in enumerate(value) if is_indexed else value.items():
            yield from _flattened(f"{name}.{key}", item)
    elif value is not None:
        yield name, value


def _hex(identifier: Any) -> str:
    return f"{identifier:x}" if isinstance(identifier, int) else as_text(identifier).removeprefix("0x")


def _attributes(given: Any) -> dict[str, Any]:
    return given if isinstance(given, dict) else {pair["key"]: _value(pair.get("value")) for pair in given}


def _value(wrapped: Any) -> Any:
    if not isinstance(wrapped, dict):
        return wrapped
    value: Any
    kind, value = next(((kind, value) for kind, value in wrapped.items() if value is not None), ("", None))
    if kind in ("arrayValue", "array_value"):
        return [_value(item) for item in value.get("values", [])]
    if kind in ("kvlistValue", "kvlist_value"):
        return _attributes(value.get("values", []))
    return as_typed(value) if kind == "intValue" else value
