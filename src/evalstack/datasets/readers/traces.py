"""One case for each trace, by the GenAI and OpenInference conventions."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import orjson

from evalstack.core.cases import as_list, as_text
from evalstack.core.cells import structure
from evalstack.core.errors import Problem, invalid
from evalstack.core.files import shown
from evalstack.core.json_paths import INDEX, within_depth
from evalstack.core.jsontext import encode
from evalstack.core.messages import text_of
from evalstack.datasets.readers.files import files_matching, read_file
from evalstack.datasets.readers.spans import Span, spans_in
from evalstack.datasets.rows import Row
from evalstack.datasets.source import Source

Message = dict[str, Any]  # in OpenAI's form

_EXPORT = "Export traces as OTLP JSON."
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args", "input.value")
_RESULT = ("gen_ai.tool.call.result", "gen_ai.output", "gcp.vertex.agent.tool_response", "output.value")


def read_traces(folder: Path, source: Source) -> Iterator[Row | Problem]:
    """The spans of a trace may lie anywhere in the files, so they wait in a temporary one."""
    places: dict[str, tuple[str, int]] = {}
    extents: dict[str, list[tuple[int, int]]] = defaultdict(list)
    with TemporaryFile() as spool:
        for path in files_matching(folder, source.traces or ""):
            if not {".json", ".jsonl", ".ndjson"}.intersection(map(str.lower, path.suffixes)):
                raise invalid(shown(path), "Only traces in JSON can be read, and not protobuf.", _EXPORT)
            for row in read_file(path, source):
                if isinstance(row, Problem):
                    yield row
                    continue
                for span in _spans_of(row):
                    places.setdefault(span.trace, (row.file, row.line))
                    start = spool.tell()
                    extents[span.trace].append((spool.write(encode(list(span))), start))
        spool.flush()
        found = False
        for trace, place in places.items():
            spans = [Span(*orjson.loads(os.pread(spool.fileno(), *extent))) for extent in extents[trace]]
            if case := _case(sorted({span.id: span for span in spans}.values(), key=lambda span: span.start)):
                found = True
                yield Row(*place, case)
    if places and not found:
        what = "No span here has a model's messages in the GenAI or OpenInference conventions."
        raise invalid(source.traces or "", what, "Turn on the recording of message content in the instrumentation.")


def _spans_of(row: Row) -> list[Span]:
    try:
        return list(spans_in(within_depth(row.values)))
    except ValueError as error:
        raise invalid(row.where, str(error), _EXPORT) from None
    except (KeyError, TypeError, AttributeError, OverflowError):
        raise invalid(row.where, "A span here lacks a part that its format requires.", _EXPORT) from None


def _kind(span: Span) -> str:
    kind = as_text(_get(span, "openinference.span.kind", "gen_ai.operation.name")).lower()
    return {"execute_tool": "tool", "invoke_agent": "agent"}.get(kind, kind)


def _get(span: Span, *keys: str) -> Any:
    return next((span.attributes[key] for key in keys if span.attributes.get(key) is not None), None)


def _case(spans: list[Span]) -> dict[str, Any] | None:
    by_id = {span.id: span for span in spans}
    talks = [(span, *_conversation(span)) for span in spans if _kind(span) != "tool"]
    talks = [talk for talk in talks if talk[1] or talk[2]]
    talks = [talk for talk in talks if _kind(talk[0]) != "agent"] or talks  # an agent's span repeats its model's
    outer = [talk for talk in talks if not any(_kind(above) == "tool" for above in _ancestors(talk[0], by_id))]
    if not outer:
        return None
    said = next((talk for talk in reversed(outer) if any(message.get("content") for message in talk[2])), outer[-1])
    asked = outer[0][1]
    last_user = max(
        (at for at, message in enumerate(asked) if message["role"] == "user" and message["content"]), default=-1
    )
    documents = [document for span in spans for document in _documents(span)]
    optional = {
        "contexts": [as_text(document.get("content") or document.get("text")) for document in documents],
        "retrieved_ids": [document["id"] for document in documents if "id" in document],
        "session": next(filter(None, (_get(span, "session.id", "gen_ai.conversation.id") for span in spans)), None),
        "model": _get(said[0], "gen_ai.response.model", "llm.model_name", "gen_ai.request.model"),
    }
    return {
        "id": spans[0].trace,
        "input": _outermost_input(spans, by_id) or (asked[last_user]["content"] if last_user >= 0 else ""),
        "output": next((message["content"] for message in said[2] if message["content"]), ""),
        "messages": asked[: last_user + 1],
        "tool_calls": _tool_spans(spans) or _calls_in_replies(talks),
        "latency_ms": round((max(span.end for span in spans) - spans[0].start) * 1000, 1),
    } | {name: value for name, value in optional.items() if value}


def _ancestors(span: Span, by_id: dict[str, Span]) -> Iterator[Span]:
    for _ in by_id:  # bounded, should the parents form a ring
        if span.parent not in by_id:
            return
        yield (span := by_id[span.parent])


def _outermost_input(spans: list[Span], by_id: dict[str, Span]) -> str | None:
    """Where it is plain text, or holds one: a chain's whole state is no question."""
    chains = [span for span in spans if _kind(span) in ("chain", "agent") and _get(span, "input.value")]
    for span in sorted(chains, key=lambda span: sum(1 for _ in _ancestors(span, by_id)))[:1]:
        given = structure(_get(span, "input.value"))
        given = next(iter(given.values())) if isinstance(given, dict) and len(given) == 1 else given
        return given if isinstance(given, str) else None
    return None


def _indexed(values: dict[str, Any], prefix: str, inner: str = "") -> list[dict[str, Any]]:
    """`prefix.N.inner.key`, as a list in the order of N."""
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in values.items():
        number, _, rest = key.removeprefix(f"{prefix}.").partition(".")
        if key.startswith(f"{prefix}.") and INDEX.fullmatch(number):
            items[int(number)][rest.removeprefix(inner)] = value
    return [items[number] for number in sorted(items)]


def _conversation(span: Span) -> tuple[list[Message], list[Message]]:
    """What a model was sent, and what it replied."""

    def side(name: str, older: str) -> list[Message]:
        given = span.attributes
        flat = _indexed(given, f"llm.{name}_messages", "message.") or _indexed(given, f"gen_ai.{older}")
        whole = [item for item in as_list(structure(_get(span, f"gen_ai.{name}.messages"))) if isinstance(item, dict)]
        return [message for item in whole for message in _from_parts(item)] or list(map(_from_flat, flat))

    sent, replied = side("input", "prompt"), side("output", "completion")
    if not replied and (text := _get(span, "gen_ai.output")) and '"tool.name"' not in as_text(text):
        replied = [{"role": "assistant", "content": as_text(text)}]
    return sent, replied


def _from_flat(flat: dict[str, Any]) -> Message:
    parts = [as_text(part.get("text")) for part in _indexed(flat, "contents", "message_content.")]
    calls = [
        {key.removeprefix("function."): value for key, value in call.items()}
        for call in _indexed(flat, "tool_calls", "tool_call.")
    ]
    message = {
        "role": as_text(flat.get("role") or "assistant"),
        "content": text_of(flat.get("content")) or "\n".join(filter(None, parts)),
    }
    return message | {
        key: value for key, value in (("tool_calls", calls), ("tool_call_id", flat.get("tool_call_id"))) if value
    }


def _from_parts(item: dict[str, Any]) -> Iterator[Message]:
    if "parts" not in item:
        yield item | {"role": as_text(item.get("role")), "content": text_of(item.get("content"))}
        return
    parts = defaultdict(list)
    for part in (part for part in as_list(item["parts"]) if isinstance(part, dict)):
        parts[as_text(part.get("type"))].append(part)
    for part in parts["tool_call_response"]:  # whatever role it comes under
        yield {
            "role": "tool",
            "tool_call_id": part.get("id"),
            "content": as_text(part.get("response", part.get("result"))),
        }
    calls = [{key: part.get(key) for key in ("id", "name", "arguments")} for part in parts["tool_call"]]
    if parts["text"] or calls:
        text = "\n".join(as_text(part.get("content")) for part in parts["text"])
        yield {"role": as_text(item.get("role")), "content": text} | ({"tool_calls": calls} if calls else {})


def _tool_spans(spans: list[Span]) -> list[dict[str, Any]]:
    return [
        {"name": _get(span, "tool.name", "gen_ai.tool.name"), "arguments": structure(_get(span, *_ARGUMENTS))}
        | ({"error": span.error} if span.error else {"result": _get(span, *_RESULT)})
        for span in spans
        if _kind(span) == "tool"
    ]


def _calls_in_replies(talks: list[tuple[Span, list[Message], list[Message]]]) -> list[dict[str, Any]]:
    """Never those of the history, which each later request repeats. A result is in the next request."""
    calls = []
    for (_, _, replied), following in zip(talks, [*(sent for _, sent, _ in talks[1:]), []], strict=True):
        results = {
            as_text(message.get("tool_call_id")): message["content"]
            for message in following
            if message["role"] == "tool"
        }
        made = (call for message in replied for call in as_list(message.get("tool_calls")) if isinstance(call, dict))
        calls += [call | {"result": results.get(as_text(call.get("id")))} for call in made]
    return calls


def _documents(span: Span) -> list[dict[str, Any]]:
    listed = [item for item in as_list(structure(_get(span, "gen_ai.retrieval.documents"))) if isinstance(item, dict)]
    return _indexed(span.attributes, "retrieval.documents", "document.") or listed
