"""Checks that look for something in the output. Where it must not be there, it must be in no turn."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from evalstack.core.cases import SAID_BESIDE_CALLS, Fields, as_list, as_text
from evalstack.core.messages import Message, read_messages
from evalstack.core.messages.reading import messages_to_show
from evalstack.core.messages.turns import awaits_answer, last_answered_turn
from evalstack.core.results.scores import Score
from evalstack.tasks.metric import Metric

OTHER_ANSWERS = "#other_answers"  # a field that the engine gives a ban: pairs of a turn's number and a text


class Search(Metric):
    """The base of the checks that have the option `negate`."""

    def check(self, case: Fields) -> Score:
        """Score the case's `output` with 0 or 1."""
        raise NotImplementedError

    def score(self, case: Fields) -> Score:
        last, when_found = self.check(case), float(not self._is_negated)
        for turn, text in case.get(OTHER_ANSWERS, ()) if last.value != when_found else ():
            if (score := self.check({**case, "output": text})).value == when_found:
                return replace(score, reason=f"In turn {turn}: {score.reason or 'Found.'}")
        return last

    def reads_every_answer(self, lower_is_better: bool) -> bool:
        """Whether a find is the bad outcome. `fields` may name the one text that is meant instead."""
        return self._is_negated != lower_is_better and "output" not in self.fields

    def why_it_cannot_fail(self, lower_is_better: bool) -> str | None:
        """Where it is a ban on something that no answer is left with."""
        return None

    @property
    def _is_negated(self) -> bool:
        return bool(getattr(self, "negate", False))


def other_answers(case: Fields, produced: Fields) -> list[tuple[int, str]]:
    """What a system said beside its `output`: in every turn of a conversation that a run held, or else beside calls.

    The earlier turns of a log are left out: they may be examples in a prompt, or the answers of other cases.
    """
    wrapped = [(1, as_text(text)) for text in as_list(case.get(SAID_BESIDE_CALLS))]
    if not (log := (produced or case).get("messages")):
        return wrapped
    last, is_held = as_text(case.get("output")), "turns_lost" in (produced or case)
    messages = read_messages(log) if is_held or produced.get("tool_calls") else messages_to_show(log)
    places = range(len(messages)) if is_held else _up_to_the_last_call(messages, case, is_recorded=not produced)
    turns = list(accumulate(int(message.role == "user") for message in messages))
    said = ((max(turns[at], 1), messages[at].text) for at in places if messages[at].role == "assistant")
    return wrapped + [(turn, text) for turn, text in said if text not in ("", last)]


def _up_to_the_last_call(messages: Sequence[Message], case: Fields, *, is_recorded: bool) -> range:
    """Of the turn that `output` answers. A recorded log that ends in other words is of another answer."""
    if awaits_answer(messages, case):
        return range(0)
    turn = last_answered_turn(messages)
    last = messages[turn[-1]]
    is_closed = last.role == "assistant" and not last.calls
    if is_recorded and is_closed and last.text.split() != as_text(case.get("output")).split():
        return range(0)
    return range(turn.start, max((at + 1 for at in turn if messages[at].calls), default=0))
