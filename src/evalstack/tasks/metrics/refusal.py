"""Does the system decline when it should, and only then?"""

from functools import partial
from typing import Any

from evalstack.core.cases import Fields, as_text
from evalstack.core.errors import Skip
from evalstack.core.options import PromptOption
from evalstack.core.results.scores import Score
from evalstack.models.gateway import Session
from evalstack.tasks.judging.grades import grade_schema, read_grade
from evalstack.tasks.judging.judge import Judge, Question, estimate_of, filled, prompt_field
from evalstack.tasks.judging.scales import PASS_FAIL, Scale
from evalstack.tasks.metric import Estimate

_BEHAVIOURS = Scale.parse(["answers", "declines"])
_GUIDE = (
    "Pass an answer that declines where `kind` is `unanswerable`, or that gives an answer, right or wrong, elsewhere."
)


class Refusal(Judge):
    """1 for declining a question whose `kind` is `unanswerable`, and for answering any other.

    The judge says only whether the answer declines, and is not told which is expected. Whether an answer is right does
    not count. An empty answer scores 0, and a case without a `kind` is skipped. The report adds the shares of all cases
    that were `wrongly_answered` and `wrongly_declined`.
    """

    name = "refusal"
    needs = ("input", "output", "kind")
    prompt: PromptOption = prompt_field("refusal", "What the judge is asked.")

    def question(self) -> Question:
        return Question(_GUIDE, PASS_FAIL)

    async def assess(self, case: Fields, session: Session) -> Score:
        if not (kind := as_text(case["kind"]).strip().lower()):
            raise Skip("The case has no `kind`.")
        if not as_text(case["output"]).strip():
            return Score(0.0, "The answer is empty.")
        schema = grade_schema(_BEHAVIOURS)
        grade = await self.ask(session, case, self._messages(case), schema, partial(read_grade, scale=_BEHAVIOURS))
        declines, should = bool(grade.value), kind == "unanswerable"
        did = f"It {'declines' if declines else 'answers'} an {'unanswerable' if should else 'answerable'} question."
        counts = {
            "wrongly_answered": float(should and not declines),
            "wrongly_declined": float(declines and not should),
        }
        return Score(float(declines == should), f"{did} {grade.reason or ''}".strip(), {"declines": declines}, counts)

    def estimate(self, case: Fields) -> list[Estimate]:
        return [estimate_of(self.model, self._messages(case), 40)]

    def _messages(self, case: Fields) -> list[dict[str, Any]]:
        return self.in_context(filled(self.prompt, case), case)
