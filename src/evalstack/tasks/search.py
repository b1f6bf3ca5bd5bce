"""Checks that look for something in the output. Where it must not be there, it must be in no turn."""

from dataclasses import replace

from evalstack.core.cases import Fields, as_text
from evalstack.core.messages import read_messages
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

    @property
    def _is_negated(self) -> bool:
        return bool(getattr(self, "negate", False))


def other_answers(produced: Fields) -> list[tuple[int, str]]:
    """What a target said beside its `output`, in a conversation that a run held.

    A log has none: its earlier turns may be examples in a prompt, or the answers of other cases.
    """
    if "turns_lost" not in produced:
        return []
    answers, turn, last = [], 0, as_text(produced.get("output"))
    for message in read_messages(produced.get("messages")):
        turn += message.role == "user"
        if message.role == "assistant" and message.text not in ("", last):
            answers.append((turn, message.text))
    return answers
