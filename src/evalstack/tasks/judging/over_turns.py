"""`over: turns`: a conversation as one case for each answer, and their scores as one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from evalstack.core import limits
from evalstack.core.cases import Fields, as_list, as_text, is_blank
from evalstack.core.errors import CaseError, Skip
from evalstack.core.json_values.cells import structure
from evalstack.core.messages import Message, as_log
from evalstack.core.messages.turns import last_text
from evalstack.core.results.scores import Score
from evalstack.core.wording import count
from evalstack.tasks.agents.conversation import conversation_of
from evalstack.tasks.text.farewells import is_farewell

OF_THE_CONVERSATION = ("input", "output", "turns_lost", "ended")  # read beside `messages`, where a case has them
OF_ONE_TURN = ("input", "output", "reference")  # what a prompt is given for each turn
_NEVER_SENT = "It was never sent, since the agent had reached `max_steps`."
_UNANSWERED = "The user's last message has no answer."


@dataclass(frozen=True)
class JudgedTurns:
    """The turns of one conversation that are to be scored, by their numbers."""

    cases: Mapping[int, Fields]
    lost: Mapping[int, str]  # why each of the others has no answer. Leaving them out would reward the failure

    @classmethod
    def of(cls, case: Fields, *, needs_reference: bool) -> "JudgedTurns":
        messages = with_last_answer(conversation_of(case), case.get("output"), case.get("input"))
        spans = answer_spans(messages)
        if not spans:
            raise CaseError("The conversation holds no answer to a message of the user's.")
        if len(spans) > limits.JUDGED_TURNS:
            what = f"The conversation has {len(spans):,} answers, and at most {limits.JUDGED_TURNS} are judged singly."
            raise CaseError(f"{what} Divide it, or judge it `over: conversation`.")
        left = [each for each in messages[spans[-1][1] :] if each.role == "user"]
        causes = [_UNANSWERED] * (not all(map(is_farewell, left))) + [_NEVER_SENT] * int(case.get("turns_lost") or 0)
        lost = dict(enumerate(causes, len(spans) + 1))
        references = _references(case, len(spans) + len(lost))
        log = as_log(messages)
        cases = {
            number: _one_turn(case, messages[start - 1], messages[end - 1])
            | {"messages": log[:end], "reference": reference}
            for number, ((start, end), reference) in enumerate(zip(spans, references, strict=False), 1)
            if not (needs_reference and all(map(is_blank, as_list(reference))))
        }
        if not (cases or lost):
            raise Skip("No turn has a reference.")
        return cls(cases, lost)

    def score(self, scores: Sequence[Score]) -> Score:
        """The mean of the turns' scores, with the reason of the worst."""
        if failed := next((each for each in scores if each.status == "error"), None):
            return failed
        by_turn = dict(zip(self.cases, scores, strict=True)) | {
            number: Score(0.0, cause) for number, cause in self.lost.items()
        }
        values = {number: score.value or 0 for number, score in by_turn.items()}
        worst = min(values, key=values.__getitem__)
        turns = [{"turn": number, "value": each.value, "reason": each.reason} for number, each in by_turn.items()]
        return Score(
            fmean(values.values()),
            f"Turn {worst} is the worst of {len(values)}. {by_turn[worst].reason or ''}".strip(),
            {"worst_turn": worst, "turns": turns},
            {"lowest": values[worst]},
            calls=[call for score in scores for call in score.calls],
        )


def with_last_answer(messages: list[Message], output: Any, question: Any = None) -> list[Message]:
    """A log may hold its last answer, or leave that to `output`."""
    text = as_text(output)
    is_logged = text == last_text(messages, "assistant") if text else messages and messages[-1].role != "user"
    if messages and messages[-1].role == "user" and messages[-1].text == as_text(question):
        is_logged = False  # the answer may repeat the one before
    return messages if output is None or is_logged else [*messages, Message("assistant", (text,))]


def answer_spans(messages: Sequence[Message]) -> list[tuple[int, int]]:
    """Where each answer starts and ends, with the calls that led to it. A greeting answers nothing."""
    asked = [at for at, message in enumerate(messages) if message.role == "user"]
    spans = zip((at + 1 for at in asked), [*asked[1:], len(messages)], strict=False)
    return [(start, end) for start, end in spans if any(each.role == "assistant" for each in messages[start:end])]


def _references(case: Fields, turns: int) -> list[Any]:
    """`reference` is about the last answer, and a list in it holds alternatives."""
    given = as_list(structure(case.get("turn_references")))
    if not given:
        return [*[None] * (turns - 1), case.get("reference")]
    if len(given) != turns and not (len(given) > turns and case.get("ended") == "max_turns"):
        what = f"`turn_references` has {count(len(given), 'item')} for {count(turns, 'turn')}."
        raise CaseError(f"{what} Give one for each turn, and null where a turn has none.")
    return given


def _one_turn(case: Fields, asked: Message, last: Message) -> dict[str, Any]:
    shared = {name: value for name, value in case.items() if name not in OF_THE_CONVERSATION}
    return shared | {"input": asked.text, "output": last.text if last.role == "assistant" else ""}
