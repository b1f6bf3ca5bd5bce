"""Which of two answers is better?"""

from typing import Any

from pydantic import Field

from evalstack.core.cases import Fields, as_list, as_text, excerpt
from evalstack.core.options import PromptOption
from evalstack.core.results.scores import Score
from evalstack.models.gateway import Session
from evalstack.tasks.judging.judge import Judge, Question, estimate_of, prompt_field, together
from evalstack.tasks.judging.replies import Answer, schema_of
from evalstack.tasks.judging.scales import Scale
from evalstack.tasks.judging.verdicts import own_choice
from evalstack.tasks.metric import Estimate

_SCHEMA = schema_of(reason={"type": "string"}, winner={"type": "string", "enum": ["A", "B", "tie"]})
WORTH_TO_B = {"a": 0.0, "tie": 0.5, "b": 1.0}
_SWAPPED = {"a": "b", "b": "a", "tie": "tie"}


class Pairwise(Judge):
    """The win rate of `b` over `a`, a tie counting half.

    Each case is judged in both orders, so that a liking for the first answer cancels. `consistency` is the share of
    cases on which both orders agree. Two equal answers tie without a call.
    """

    name = "pairwise"
    needs = ("a", "b")
    routing = Judge.routing | {"a", "b"}
    prepared_from = ("input", "reference")

    criteria: str = Field(min_length=1, description="What makes one answer better.")
    a: str = Field(description="A target or a column: the answer to beat.")
    b: str = Field(description="A target or a column: the challenger.")
    prompt: PromptOption = prompt_field("pairwise", "What the judge is asked.")

    def compared(self) -> dict[str, str]:
        return {"a": self.a, "b": self.b}

    def question(self) -> Question:
        return Question(f"Which answer is better? {self.criteria}", Scale.parse(["a", "tie", "b"]))

    def supplied(self) -> set[str]:
        return {"judge", "criteria"}

    async def assess(self, case: Fields, session: Session) -> Score:
        a, b = as_text(case["a"]), as_text(case["b"])
        if a == b:
            return self._scored("tie", "tie", "The two answers are the same.")
        orders = (self._messages(case, *order) for order in ((a, b), (b, a)))
        (ab, why), (swapped, _) = await together(self.ask(session, case, order, _SCHEMA, _read) for order in orders)
        ba = _SWAPPED[swapped]
        return self._scored(ab, ba, why if ab == ba else f"The verdict changed with the order. With A first: {why}")

    def estimate(self, case: Fields) -> list[Estimate]:
        return [estimate_of(self.model, self._messages(case, as_text(case["a"]), as_text(case["b"])), 60, calls=2)]

    def _scored(self, ab: str, ba: str, reason: str) -> Score:
        value = (WORTH_TO_B[ab] + WORTH_TO_B[ba]) / 2
        shares = {"consistency": ab == ba, "wins": value > 0.5, "ties": value == 0.5, "losses": value < 0.5}
        shares |= {"first_won_twice": (ab, ba) == ("a", "b"), "second_won_twice": (ab, ba) == ("b", "a")}
        return Score(
            value, reason, {"a_first": ab, "b_first": ba}, {name: int(share) for name, share in shares.items()}
        )

    def _messages(self, case: Fields, first: str, second: str) -> list[dict[str, Any]]:
        prepared = {"first": first, "second": second, "question": as_text(case.get("input"))}
        prepared_all = prepared | {"references": as_list(case.get("reference"))}
        variables = {**case, "a": first, "b": second, "criteria": self.criteria, "judge": prepared_all}
        return self.in_context(self.prompt.render(variables), case)


def _read(answer: Answer) -> tuple[str, str]:
    verdict = own_choice("winner", answer, _winner)
    return verdict.value, verdict.reason


def _winner(written: Any) -> str:
    if (winner := as_text(written).strip(" *\"'.").lower()) not in _SWAPPED:
        raise ValueError(f'`{excerpt(winner, 30)}` is not "A", "B" or "tie".')
    return winner
