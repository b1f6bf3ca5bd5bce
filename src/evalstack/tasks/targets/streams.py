"""A streamed reply, of server-sent events or of JSON lines, joined into one answer."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from evalstack.core import limits
from evalstack.core.cases import as_list, as_text, excerpt
from evalstack.core.errors import CaseError, listed
from evalstack.core.json_values.json_paths import steps, value_at, values_along
from evalstack.core.messages.endings import endings_of, fault_of_ending
from evalstack.core.messages.failures import has_no_answer, reported_error
from evalstack.core.messages.keys import plain_keys
from evalstack.core.messages.made_calls import CALLS_REPORTED
from evalstack.core.secrecy import secrets
from evalstack.models.calls.http_services import Reply
from evalstack.tasks.targets.stray_calls import refuse_calls_elsewhere
from evalstack.tasks.targets.stream_forms import Progress, form_of

_EVENTS = "text/event-stream"
_LINES = ("ndjson", "jsonl", "jsonlines", "json-lines", "stream+json")  # how their media types end
_END_MARKS = ("[DONE]", "[END]")
_UNNAMED = "message"
_LISTS = ("contexts", "retrieved_ids", "tool_calls", "messages")
_ERRORS = ("error", "failed", "response.failed", "run_error")
_BESIDE_THE_ANSWER = re.compile(r"think|thought|reasoning|source|citation|document|context|tool|function|status")
_OF_A_STEP = re.compile(r"tool|function|source|citation|document|context")
_OF_THE_ANSWER = re.compile(r"answer|final|with")  # as in `response_with_sources`
_OTHER_SPEAKERS = re.compile(r"(user|human|system)(message)?")
_NOT_JSON = object()
_DECODER = json.JSONDecoder(strict=False)


class Event(NamedTuple):
    """One event of a stream, with the time at which it arrived."""

    name: str
    data: str
    value: Any  # the data, parsed
    at_ms: float
    is_closed: bool = True  # by a blank line, where the format asks for one


class Piece(NamedTuple):
    """What one event adds to a field."""

    value: Any
    at_ms: float


def is_stream(reply: Reply) -> bool:
    """Whether a reply's content type is that of a stream."""
    return reply.media_type == _EVENTS or reply.media_type.endswith(_LINES)


def joined(reply: Reply, paths: Mapping[str, str]) -> dict[str, Any]:
    """The fields of the answer. Raises CaseError where the stream is not certainly whole."""
    if max(map(reply.content.count, (b"\n", b"\r"))) > limits.STREAM_LINES:
        raise CaseError(f"The stream is over the limit of {limits.STREAM_LINES:,} lines.")
    received = list(_server_sent_events(reply) if reply.media_type == _EVENTS else _json_lines(reply))
    for event in received:
        _refuse_fault(event)
    events = [event for event in received if event.data.strip() not in _END_MARKS]
    objects = [event for event in events if isinstance(event.value, dict)]
    progress = Progress(has_ended=len(events) < len(received))
    form = form_of(event.value for event in objects)
    read = (Piece(form.read(event.value, progress), event.at_ms) for event in objects) if form else ()
    pieces = [piece for piece in read if piece.value is not None]
    if (form or any(event.value.get("done") is False for event in objects)) and not _has_ended(progress, objects):
        raise CaseError("The stream broke off before the event that ends it.")
    path = paths["output"] if steps(paths.get("output", "$")) else None  # a whole event is never the answer
    if path or not form:
        pieces = _answer_at(path, events) if path else _plain_pieces(events) or _answer_at("output", events)

    fields = {name: _collected(name, at, events) for name, at in paths.items() if name != "output"}
    if (calls := progress.calls()) or "tool_calls" in fields:
        if not calls and fields["tool_calls"] is None:
            refuse_calls_elsewhere(reply.content, paths["tool_calls"])
            is_null = any(value_at(event.value, paths["tool_calls"], False) is None for event in objects)
            fields |= {} if form or is_null else {CALLS_REPORTED: False}
        fields["tool_calls"] = calls or fields["tool_calls"] or []
    fields["output"] = _text_of(pieces) if pieces or fields.get("tool_calls") else None
    is_empty = fields["output"] is None or has_no_answer(fields)
    progress.refuse_bad_ending(is_empty=is_empty and not calls)
    _refuse_late_failure(objects, paths, is_empty=is_empty and not calls)
    if missing := next((name for name, value in fields.items() if value is None), None):
        keys = listed(dict.fromkeys(key for event in objects for key in event.value))
        has = f" Its events have: {keys}." if keys else ""
        at = paths.get(missing, missing)
        raise CaseError(f"No event of the stream has anything at `{at}`.{has} Set `fields: {{{missing}: ...}}`.")
    first_token_ms = next((piece.at_ms for piece in pieces if piece.value != ""), reply.latency_ms)
    return {"first_token_ms": first_token_ms, **fields} | ({"truncated": True} if progress.is_truncated else {})


def _server_sent_events(reply: Reply) -> Iterator[Event]:
    import httpx2

    at_ms, has_more = 0.0, True

    def content() -> Iterator[bytes]:
        nonlocal at_ms, has_more
        unfinished = bytearray()  # the parser would copy a long line again for each piece of it
        for chunk in reply.chunks:
            unfinished += chunk.content
            if b"\n" in chunk.content or b"\r" in chunk.content or chunk is reply.chunks[-1]:
                at_ms = chunk.at_ms
                yield bytes(unfinished)
                unfinished.clear()
        has_more = False
        yield b"\n\n"  # or else the parser would drop an unfinished event in silence

    request = httpx2.Request("GET", "/")  # the parser wants one for its errors; it is never sent
    response = httpx2.Response(200, headers={"Content-Type": _EVENTS}, content=content(), request=request)
    response.encoding = "utf-8-sig"
    ends_in_blank_line = reply.content.endswith(b"\r\r")  # the parser holds a last CR back, as LF might follow
    for event in httpx2.EventSource(response, max_event_size=None):
        yield Event(event.event, event.data, _parsed(event.data), at_ms, has_more or ends_in_blank_line)


def _json_lines(reply: Reply) -> Iterator[Event]:
    chunks, arrived, end = iter(reply.chunks), 0, 0
    for line in reply.content.splitlines(keepends=True):
        end += len(line)
        while arrived < end:
            arrived += len((chunk := next(chunks)).content)
        if data := line.decode("utf-8-sig", "replace").strip():
            value = _parsed(data)
            yield Event(_UNNAMED, data, value, chunk.at_ms, is_closed=value is not _NOT_JSON)


def _parsed(data: str) -> Any:
    try:
        return _DECODER.decode(data)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _kinds(event: Event) -> list[str]:
    """What an event calls itself."""
    payload = event.value if isinstance(event.value, dict) else {}
    return [kind.lower() for kind in (event.name, payload.get("type"), payload.get("event")) if isinstance(kind, str)]


def _answer_at(path: str, events: list[Event]) -> list[Piece]:
    """Many services put thoughts, sources and tools' results under the same key as the answer's tokens."""
    said = (event for event in events if not _is_beside_the_answer(_kinds(event)))
    return _pieces_at(path, (event._replace(value=_without_asides(event.value, steps(path))) for event in said))


def _without_asides(value: Any, path: tuple[str, ...]) -> Any:
    """Without the objects on the way along a path that say they are not the answer, such as a tool's message."""
    if not path or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_without_asides(item, path[1:]) for item in value]
    kinds = (kind.lower() for key in ("role", "type") if isinstance(kind := value.get(key), str))
    if path[0] not in value or value.get("thought") is True or _is_beside_the_answer(kinds):
        return None
    return {path[0]: _without_asides(value[path[0]], path[1:])}


def _is_beside_the_answer(kinds: Iterable[str]) -> bool:
    return any(
        _OTHER_SPEAKERS.fullmatch(kind) or (_BESIDE_THE_ANSWER.search(kind) and not _OF_THE_ANSWER.search(kind))
        for kind in kinds
    )


def _refuse_fault(event: Event) -> None:
    payload = event.value if isinstance(event.value, dict) else {}
    is_error = any(kind in _ERRORS for kind in (*_kinds(event), as_text(payload.get("status")).lower()))
    if is_error or payload.get("error") or event.data.startswith("[ERROR]"):
        cause = value_at(payload, "error.message") or value_at(payload, "response.error.message") or event.data
        raise CaseError(f'The stream reports an error: "{excerpt(secrets.scrub(as_text(cause)), 200)}".')
    is_whole = event.is_closed or bool(payload) or event.data.strip() in _END_MARKS
    if not is_whole or (event.value is _NOT_JSON and event.data.startswith('{"') and len(event.data) > 2):
        raise CaseError(f'The stream broke off, or has a damaged event: "{excerpt(secrets.scrub(event.data))}".')


def _refuse_late_failure(objects: list[Event], paths: Mapping[str, str], *, is_empty: bool) -> None:
    """An event without text that reports a failure has cut the answer off. One about a tool or a source has not."""
    path, scored = paths.get("output", "output"), {key for at in paths.values() for key in steps(at)[-1:]}
    for event in objects:
        if any(_OF_A_STEP.search(kind) for kind in _kinds(event)):
            continue
        has_text = bool(value_at(event.value, path))
        for holder in values_along(event.value, path) or [event.value]:
            if not isinstance(holder, dict):
                continue
            if not has_text and (error := reported_error(holder, scored)):
                raise CaseError(f'The stream reports an error: "{excerpt(secrets.scrub(error), 200)}".')
            for ending in endings_of(plain_keys({key: holder[key] for key in holder.keys() - scored})):
                if fault := fault_of_ending(ending, is_empty=is_empty):
                    raise CaseError(fault)


def _has_ended(progress: Progress, objects: list[Event]) -> bool:
    return progress.has_ended or any(event.value.get("done") is True for event in objects)


def _pieces_at(path: str, events: Iterable[Event]) -> list[Piece]:
    found = (Piece(value_at(event.value, path), event.at_ms) for event in events)
    return [piece for piece in found if piece.value is not None]


def _plain_pieces(events: list[Event]) -> list[Piece]:
    """Of a stream whose events are bare text. A named event is something else, such as the sources."""
    unnamed = [event for event in events if event.name == _UNNAMED]
    if any(event.value and isinstance(event.value, dict | list) and '"' in event.data for event in unnamed):
        return []
    are_quoted = all(isinstance(event.value, str) for event in unnamed)
    return [Piece(event.value if are_quoted else event.data, event.at_ms) for event in unnamed]


def _text_of(pieces: list[Piece]) -> Any:
    if len(pieces) == 1 and isinstance(pieces[0].value, dict):
        return pieces[0].value
    parts = [part for piece in pieces for part in (piece.value if isinstance(piece.value, list) else [piece.value])]
    if any(isinstance(part, dict | list) for part in parts):
        raise CaseError("The stream's pieces at `fields.output` are not text. Give the path of the text within them.")
    return "".join(map(as_text, parts))


def _collected(name: str, path: str, events: list[Event]) -> Any:
    """Lists add up over the events, and of single values the last counts."""
    values = [piece.value for piece in _pieces_at(path, events)]
    if name != "tool_calls":  # some services repeat their sources in every event
        values = [value for value, _ in groupby(values)]
    if values and (name in _LISTS or all(isinstance(value, list) for value in values)):
        return [item for value in values for item in as_list(value)]
    return values[-1] if values else None
