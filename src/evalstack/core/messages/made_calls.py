"""The calls of one answer, where they stand in more than one place. A call that one list lacks still counts."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from evalstack.core.cases import Fields, as_list, as_text
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages.calls import tool_call
from evalstack.core.messages.model import Message, ToolCall, UnknownForm
from evalstack.core.messages.reading import read_messages
from evalstack.core.messages.turns import is_history, last_text, question_of, since_question

T = TypeVar("T")

# False in a target's output whose `tool_calls` is empty only because the system said nothing of calls.
CALLS_REPORTED = "calls_reported"

_ALIKE: tuple[Callable[[ToolCall], Hashable], ...] = (
    lambda call: (call.name, encode(call.arguments, canonical=True)),
    lambda call: call.name,  # a list may give only names, or arguments in brief
)


def reports_calls(produced: Fields, calls: str = "tool_calls", log: str = "messages") -> bool:
    """Whether a target's output tells which calls were made, be it none. `calls` and `log` name the fields to ask."""
    is_stand_in = produced.get(CALLS_REPORTED) is False and not produced.get("tool_calls")
    if calls in produced and not (is_stand_in and calls == "tool_calls"):
        return True
    is_runs_own = is_stand_in and log == "messages" and "turns_taken" in produced  # it wrote them down itself
    return bool(produced.get(log)) and not is_runs_own


def with_logged_calls(fields: Fields, case: Fields, *, is_recorded: bool = False) -> Fields:
    """Fields whose `tool_calls`, where it lists any, also has the further ones in `messages` since the question.

    A recorded log may be only the history before the question, and without an `input` it is one task as a whole.
    """
    if not (fields.get("messages") and as_list(structure(fields.get("tool_calls")))):
        return fields
    with suppress(UnknownForm):  # which a metric of calls will then raise
        log = read_messages(fields["messages"])
        question = _recorded_question(case, log) if is_recorded else question_of(case)
        if not (is_recorded and is_history(log, question, [as_text(fields.get("output"))])):
            logged = [call for message in since_question(log, question) for call in message.calls]
            return {**fields, "tool_calls": with_further_calls(fields["tool_calls"], logged)}
    return fields


def _recorded_question(case: Fields, log: Sequence[Message]) -> str:
    """Without an `input`, it is the user's message that ends the log, if `output` answers that."""
    answer = as_text(case.get("output")).strip()
    is_answered_apart = answer and log and log[-1].role == "user" and answer != last_text(log, "assistant").strip()
    return as_text(case.get("input")) or (log[-1].text if is_answered_apart else "")


def with_further_calls(listed: Any, logged: Sequence[ToolCall]) -> Any:
    """A value of `tool_calls` as it is, if it has each logged call. Otherwise all the calls, in the log's order."""
    given = as_list(structure(listed))
    matches = paired([tool_call(raw) for raw in given], logged, _ALIKE)
    if len(matches) == len(logged):
        return listed
    in_order = (
        given[matches[at]] if at in matches else {"name": call.name, "arguments": call.arguments}
        for at, call in enumerate(logged)
    )
    used = set(matches.values())
    return [*in_order, *(raw for at, raw in enumerate(given) if at not in used)]


def paired(listed: Sequence[T], logged: Sequence[T], marks: Sequence[Callable[[T], Hashable]]) -> dict[int, int]:
    """By the place of a logged call, that of the listed one with the same mark. The surest mark comes first."""
    unmatched = dict(enumerate(listed))
    matches: dict[int, int] = {}
    for mark in marks:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for at, call in unmatched.items():
            waiting[mark(call)].append(at)
        for at, call in enumerate(logged):
            if at not in matches and (alike := waiting[mark(call)]):
                matches[at] = alike.popleft()
                del unmatched[matches[at]]
    return matches
