"""Traces as cases. Each export is read into spans, and the spans of one trace make one case."""

from evalstack.datasets.readers.traces.reading import holds_traces, read_traces

__all__ = ["holds_traces", "read_traces"]
