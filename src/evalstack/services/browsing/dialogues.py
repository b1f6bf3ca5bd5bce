"""A conversation as people read it: turn by turn, with what the metrics made of each answer."""

from dataclasses import dataclass, field
from typing import NamedTuple

from evalstack.core.messages import Message, messages_to_show
from evalstack.core.results.endings import ENDINGS
from evalstack.reports.cases.score_details import TurnScore
from evalstack.services.browsing.case_rows import Answer, ShownScore
from evalstack.tasks.judging.over_turns import answer_spans, with_last_answer


class TurnVerdict(NamedTuple):
    """One metric's score of one turn."""

    score: ShownScore
    turn: TurnScore
    is_worst: bool


@dataclass
class Line:
    """A message. One that the user's turn opens has its number, and one that closes it has the verdicts."""

    message: Message
    turn: int | None = None
    verdicts: list[TurnVerdict] = field(default_factory=list)


@dataclass(frozen=True)
class Dialogue:
    """The messages of one target's conversation, and why it ended."""

    lines: list[Line]
    ending: str | None
    is_simulated: bool


def dialogue_of(answer: Answer) -> Dialogue | None:
    """An answer's conversation. None unless it has messages of its own."""
    if not (logged := messages_to_show(answer.own.get("messages"))):
        return None
    messages = with_last_answer(logged, answer.own.get("output"))
    lines = [Line(message) for message in messages]
    for number, (start, end) in enumerate(answer_spans(messages), 1):
        lines[start - 1].turn = number
        lines[end - 1].verdicts = [
            TurnVerdict(score, turn, number == score.details.worst_turn)
            for score in answer.scores
            for turn in score.details.turns
            if turn.turn == number
        ]
    ending = next((words for name, words in ENDINGS.items() if name == answer.own.get("ended")), None)
    return Dialogue(lines, ending, is_simulated="simulator_served" in answer.own)
