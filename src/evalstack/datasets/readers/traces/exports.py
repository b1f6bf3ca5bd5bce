"""The spans in an export, however it nests them."""

from collections.abc import Iterator
from typing import Any

from evalstack.datasets.readers.traces import langfuse, openai_agents, otel
from evalstack.datasets.readers.traces.spans import Span

_NESTED_UNDER = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans", "instrumentationLibrarySpans"),
    *("data", "spans", "trace", "traces", "observations"),
)


def spans_in(document: Any) -> Iterator[Span]:
    """Every span in a part of an export. Raises ValueError for a shape that is not supported."""
    if isinstance(document, list):
        for item in document:
            yield from spans_in(item)
    elif not isinstance(document, dict):
        raise ValueError("This holds something other than spans.")
    elif openai_agents.is_item(document):
        yield openai_agents.span_of(document)
        yield from spans_in(document.get("spans") or [])
    elif langfuse.is_observation(document):
        yield langfuse.observation_span(document)
    elif langfuse.is_trace(document):
        yield langfuse.trace_span(document)
        yield from spans_in([each for each in document.get("observations") or [] if not isinstance(each, str)])
    elif nested := [key for key in _NESTED_UNDER if key in document]:
        yield from spans_in([document[key] or [] for key in nested])
    elif "localEndpoint" in document:
        raise ValueError("Zipkin's format is not supported.")
    elif otel.is_span(document):
        yield otel.span_of(document)
    elif "workflow_name" not in document and not document.keys() <= {"resource", "scope", "schemaUrl"}:
        raise ValueError(f"An object with the keys {', '.join(list(document)[:6])} is not a supported form of trace.")
