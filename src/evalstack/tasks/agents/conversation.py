"""The conversation that a judge sees: a case's `messages`, with each of its `tool_calls` and their results once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from evalstack.core.cases import Fields, as_list
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.jsontext import encode
from evalstack.core.messages import Message, ToolCall, read_messages
from evalstack.core.messages.made_calls import paired
from evalstack.core.messages.turns import awaits_answer, last_answered_turn
from evalstack.tasks.agents.trajectories import Outcome
from evalstack.tasks.text.values import within


class _Made(NamedTuple):
    call: ToolCall
    outcome: Outcome | None
    at: int  # its place in `tool_calls`, or that of its message in the log


_ALIKE: tuple[Callable[[_Made], Hashable], ...] = (
    lambda made: (made.call.name, encode([made.call.arguments, made.outcome and made.outcome.text], canonical=True)),
    lambda made: (made.call.name, encode(made.call.arguments, canonical=True)),
    lambda made: made.call.name,
)


def conversation_of(case: Fields) -> list[Message]:
    """All that happened in a case. Its last answer may be left to `output`."""
    log, listed = read_messages(case.get("messages")), as_list(structure(case.get("tool_calls")))
    if not listed:
        return log
    if not awaits_answer(log, case):
        return with_calls(log, listed)
    # The log's own calls are of earlier turns, however alike they look.
    lacks_question = not log or (log[-1].role != "user" and case.get("input"))
    asked = read_messages([{"role": "user", "content": case.get("input")}]) if lacks_question else []
    return [*log, *asked, *_as_messages(listed)]


def with_calls(log: Sequence[Message], listed: Sequence[Any]) -> list[Message]:
    """An answered log, with the calls and the results that only `listed` has."""
    own = [_logged(_as_messages([raw]))[0]._replace(at=at) for at, raw in enumerate(listed)][::-1]
    logged = _logged(log)[::-1]  # from the end, since a list may be of the last turn alone
    pairs = ((own[ours], logged[theirs]) for theirs, ours in paired(own, logged, _ALIKE).items())
    partners = {ours.at: theirs for ours, theirs in pairs if _may_be_one(ours.call, theirs.call)}
    results: dict[int, list[Message]] = defaultdict(list)  # both by the message before which they go
    calls: dict[int, list[Any]] = defaultdict(list)
    place = _before_the_last_words(log)
    for made in own:
        if (partner := partners.get(made.at)) is None:
            calls[place].insert(0, listed[made.at])
            continue
        place = partner.at
        if made.outcome and _is_news(made.outcome, partner.outcome):
            result = Message("tool", (made.outcome.text,), answers=partner.call, failed=made.outcome.failed)
            results[place + 1].insert(0, result)
    return [
        message for at in range(len(log) + 1) for message in (*results[at], *_as_messages(calls[at]), *log[at : at + 1])
    ]


def _logged(log: Sequence[Message]) -> list[_Made]:
    outcomes = {id(message.answers): Outcome(message.text, message.failed) for message in log if message.answers}
    return [_Made(call, outcomes.get(id(call)), at) for at, message in enumerate(log) for call in message.calls]


def _may_be_one(listed: ToolCall, logged: ToolCall) -> bool:
    """A list may give only names, or arguments in brief."""
    return listed.arguments is None or within(listed.arguments, logged.arguments)


def _is_news(listed: Outcome, logged: Outcome | None) -> bool:
    if logged is None or listed.failed > logged.failed:
        return True
    return listed.text not in logged.text and structure(listed.text) != structure(logged.text)


def _before_the_last_words(log: Sequence[Message]) -> int:
    if not (turn := last_answered_turn(log)):
        return len(log)
    last = log[turn[-1]]
    return turn[-1] if last.role == "assistant" and not last.calls else turn.stop


def _as_messages(listed: Sequence[Any]) -> list[Message]:
    return read_messages([{"role": "assistant", "tool_calls": list(listed)}]) if listed else []
