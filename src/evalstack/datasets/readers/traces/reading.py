"""Files of traces, as one row for each trace."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import orjson

from evalstack.core.cases import FAULT
from evalstack.core.disk.files import shown
from evalstack.core.errors import InvalidInput, Problem, invalid
from evalstack.core.json_values.json_paths import within_depth
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages import UnknownForm
from evalstack.datasets.readers.files import files_matching, read_file
from evalstack.datasets.readers.traces.cases import case_of, has_model_work, is_bare_failure
from evalstack.datasets.readers.traces.exports import spans_in
from evalstack.datasets.readers.traces.langfuse import may_be_any_log
from evalstack.datasets.readers.traces.spans import Span
from evalstack.datasets.rows import Row
from evalstack.datasets.source import Source

_ENDINGS = frozenset({".json", ".jsonl", ".ndjson", ".csv", ".parquet"})
_EXPORT = "Export traces as OTLP JSON, or as JSON from Langfuse, Phoenix or the OpenAI Agents SDK."


def holds_traces(file: Path) -> bool:
    """Whether a file holds traces, by its first row. One of cases may have a span's id, but not its times too."""
    with suppress(InvalidInput):
        first = next(read_file(file, Source(traces=file.name)), None)
        if isinstance(first, Row) and not may_be_any_log(first.values):
            return any(span.trace and (span.start or span.id == span.trace) for span in _spans_of(first))
    return False


def read_traces(folder: Path, source: Source) -> Iterator[Row | Problem]:
    """A row for each trace. The spans of a trace may lie anywhere in the files, so they wait in a temporary one."""
    places: dict[str, tuple[str, int]] = {}
    extents: dict[str, list[tuple[int, int]]] = defaultdict(list)
    with TemporaryFile() as spool:
        for path in files_matching(folder, source.traces or ""):
            if not _ENDINGS.intersection(map(str.lower, path.suffixes)):
                raise invalid(shown(path), "Traces can be read from JSON, CSV or Parquet, and not protobuf.", _EXPORT)
            for row in read_file(path, source):
                if isinstance(row, Problem):
                    yield row
                    continue
                for span in _spans_of(row):
                    places.setdefault(span.trace, (row.file, row.line))
                    start = spool.tell()
                    extents[span.trace].append((spool.write(encode(list(span))), start))
        spool.flush()
        operations: set[str] = set()  # the names of the roots of traces with content
        bare: list[tuple[Row, str, bool]] = []
        for trace, place in places.items():
            spans = [Span(*orjson.loads(os.pread(spool.fileno(), *extent))) for extent in extents[trace]]
            if case := _case_or_fault(spans):
                row = Row(*place, {"id": trace} | case)
                if is_bare_failure(case):
                    bare.append((row, _operation(spans), has_model_work(spans)))
                else:
                    operations.add(_operation(spans))
                    yield row
    if places and not operations:
        what = "No span here has a model's messages, an answer or a tool call."
        raise invalid(source.traces or "", what, "Turn on the recording of message content in the instrumentation.")
    # A request may fail before any content is recorded. But the same files may hold a health check's failures too.
    yield from (row for row, name, is_ours in bare if is_ours or (name and name in operations))


def _operation(spans: list[Span]) -> str:
    """The name of a trace's root."""
    ids = {span.id for span in spans}
    return min(spans, key=lambda span: (span.parent in ids, span.start)).name


def _spans_of(row: Row) -> list[Span]:
    try:
        return list(spans_in(within_depth(row.values)))
    except ValueError as error:
        raise invalid(row.where, str(error), _EXPORT) from None
    except (KeyError, TypeError, AttributeError, OverflowError):
        raise invalid(row.where, "A span here lacks a part that its format requires.", _EXPORT) from None


def _case_or_fault(spans: list[Span]) -> dict[str, Any] | None:
    """One trace that cannot be read is an error of its own, and the others are still scored."""
    try:
        return case_of(sorted({span.id: span for span in spans}.values(), key=lambda span: span.start))
    except UnknownForm as error:
        return {FAULT: f"The trace cannot be read. {error}", "input": None, "output": None, "tool_calls": None}
