"""`over: turns` on a log that ends with a message of the user's."""

import pytest

from evalstack.core import limits
from evalstack.core.errors import CaseError
from evalstack.core.results.scores import Score
from evalstack.tasks.judging.over_turns import JudgedTurns

LOG = [{"role": "user", "content": "Where is my order?"}, {"role": "assistant", "content": "On its way."}]


def scored(*last_words, **fields):
    """Where each answer that there is gets full marks."""
    case = {"messages": [*LOG, *({"role": "user", "content": text} for text in last_words)]} | fields
    turns = JudgedTurns.of(case, needs_reference=False)
    return turns.score([Score(1.0)] * len(turns.cases))


@pytest.mark.parametrize(
    "words", [["Cancel it."], ["Thanks. Now cancel it."], ["Ok?"], ["It works badly."], ["Hello?", "Bye."]]
)
def test_an_unanswered_message_counts_as_a_failed_turn(words):
    assert scored(*words).value == scored(*words, output="On its way.").value == 0.5
    assert scored(*words).reason == "Turn 2 is the worst of 2. The user's last message has no answer."
    assert scored(*words, output="Done.").value == scored(*words, input=words[-1], output="On its way.").value == 1


def test_more_answers_than_the_limit_are_refused():
    assert len(JudgedTurns.of({"messages": LOG * limits.JUDGED_TURNS}, needs_reference=False).cases) == 500
    with pytest.raises(CaseError, match="501 answers, and at most 500"):
        JudgedTurns.of({"messages": LOG * (limits.JUDGED_TURNS + 1)}, needs_reference=False)


@pytest.mark.parametrize(
    "words",
    [
        *("Great, thank you so much for your help! Bye 👋", "No, that’s all.", "###STOP###"),
        *(
            "Awesome, thanks!",
            "Thanks, that worked.",
            "That was very helpful. Have a good one!",
            "Nope, that's all I need",
        ),
    ],
)
def test_a_farewell_needs_no_answer(words):
    assert scored(words).value == 1
