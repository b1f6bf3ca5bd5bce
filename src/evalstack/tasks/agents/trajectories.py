"""Tool calls, made and expected, and those that were wasted."""

import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import groupby, islice
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from evalstack.core.cases import Fields, as_list, as_text, excerpt
from evalstack.core.errors import CaseError
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages import ToolCall, read_messages, tool_call
from evalstack.core.messages.calls import further_keys

_LONGEST_LOOP = 4  # calls
_LOOP_ROUNDS = 3
_KEPT_BYTES = 50_000_000  # of logs: enough that the calls of a chunk outlast its steps
_BYTES_AN_ENTRY = 500

_ABOUT_A_CALL = frozenset(
    {"type", "index", "call_id", "tool_call_id", "tool_use_id", "server_label", "server_name"}
    | {"output", "result", "error", "metadata", "description", "reasoning"}
)
_ID_OF_A_CALL = re.compile(r"call|tool|fc_")  # any other `id` may be that of an order


def calls_made(case: Fields) -> list[ToolCall]:
    """The calls that the system made: the case's `tool_calls`, or else those in its `messages`."""
    logged = _logged_calls(case["messages"]).calls if case.get("messages") else ()  # an unknown part may hide a call
    return list(logged if case.get("tool_calls") is None else map(tool_call, as_list(case["tool_calls"])))


class _LoggedCalls(NamedTuple):
    calls: tuple[ToolCall, ...]
    size_bytes: int  # of their log


def _content_key(log: Any) -> bytes:
    return sha256(encode(log)).digest()


@cached(LRUCache(_KEPT_BYTES, getsizeof=lambda kept: kept.size_bytes), _content_key, threading.Lock())
def _logged_calls(log: Any) -> _LoggedCalls:
    """Reading a log takes longer than scoring its calls, so the metrics of a run share one reading."""
    calls = tuple(call for message in read_messages(log) for call in message.calls)
    return _LoggedCalls(calls, _BYTES_AN_ENTRY + len(encode(log)))


class Outcome(NamedTuple):
    """What a tool returned."""

    text: str
    failed: bool


def outcome_of_call(raw: Any) -> Outcome | None:
    """The result that an item of `tool_calls` carries with it, if any."""
    keys = ("error", "result", "output") if isinstance(raw, dict) else ()
    return next((Outcome(as_text(raw[key]), key == "error") for key in keys if raw.get(key) is not None), None)


def calls_expected(case: Fields) -> list[ToolCall]:
    """The calls that the case expects. One without arguments asks only for its tool."""
    return list(map(tool_call, as_list(case.get("expected_tool_calls"))))


def refuse_stray_arguments(case: Fields, expected: list[ToolCall]) -> None:
    """Raise CaseError where an expected call's arguments may stand under other keys, since any would then match."""
    for raw, call in zip(as_list(case.get("expected_tool_calls")), expected, strict=True):
        for key, value in further_keys(raw).items() if call.arguments is None else ():
            if key not in _ABOUT_A_CALL and not (key == "id" and _ID_OF_A_CALL.match(as_text(value))):
                raise CaseError(f"The expected call {call.name} has `{key}`. Put its arguments under `arguments`.")


def arguments_of(call: ToolCall, ignored: Sequence[str] = ()) -> Any:
    """A call's arguments, without the ignored keys at any depth."""
    if call.arguments is None:
        return {}
    return _without(call.arguments, ignored) if ignored else call.arguments


def _without(value: Any, keys: Sequence[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, keys) for key, item in value.items() if key not in keys}
    return [_without(item, keys) for item in value] if isinstance(value, list) else value


def waste(made: list[ToolCall]) -> list[str]:
    """Tools that went round in a loop, and calls that were repeated exactly."""
    marks = [(call.name, encode(call.arguments, canonical=True)) for call in made]
    repeated = [
        f"{name} was called {count} times with the same arguments."
        for (name, _), count in Counter(marks).items()
        if count > 1
    ]
    return [*islice(_loops(marks), 1), *repeated]


def _loops(marks: list[tuple[str, bytes]]) -> Iterator[str]:
    for length in range(2, _LONGEST_LOOP + 1):
        start = 0
        for repeats, run in groupby(earlier == later for earlier, later in zip(marks, marks[length:], strict=False)):
            size = len(list(run))
            loop, rounds = marks[start : start + length], 1 + size // length
            if repeats and rounds >= _LOOP_ROUNDS and len(set(loop)) > 1:
                yield f"It went {rounds} times round the loop {' -> '.join(name for name, _ in loop)}."
            start += size


def shown(call: ToolCall) -> str:
    """A call on one short line, for a score's reason."""
    return excerpt(str(call), 120)
