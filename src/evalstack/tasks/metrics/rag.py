"""Answers that rest on retrieved context."""

from functools import partial
from itertools import accumulate
from statistics import fmean
from typing import Any

from pydantic import Field

from evalstack.core.cases import Fields, as_list, as_text, as_typed, references
from evalstack.core.options import PromptOption
from evalstack.core.results.scores import Score
from evalstack.models.gateway import Session, Unreadable
from evalstack.tasks.judging.claims import ClaimJudge
from evalstack.tasks.judging.grades import grade_schema, read_grade
from evalstack.tasks.judging.judge import Judge, Question, estimate_of, filled, prompt_field
from evalstack.tasks.judging.passages import in_windows, separate_passages
from evalstack.tasks.judging.replies import Answer, schema_of
from evalstack.tasks.judging.scales import PASS_FAIL, Scale
from evalstack.tasks.judging.verdicts import own_list
from evalstack.tasks.metric import Estimate

_MARKS = schema_of(
    passages={"type": "array", "items": schema_of(number={"type": "integer"}, relevant={"type": "boolean"})}
)
_RELEVANCY = Scale(1, 5)


class Faithfulness(ClaimJudge):
    """The share of the answer's claims that the contexts support.

    One call lists the claims, without the contexts; a second marks each as supported, contradicted or unsupported,
    with its evidence. An answer without claims, such as a refusal, is skipped and counted, since refusing would
    otherwise raise the mean. An empty answer scores 0, and so do claims without contexts.
    """

    name = "faithfulness"


class ContextRecall(ClaimJudge):
    """The share of the reference's claims that the contexts support: did retrieval find what the answer needs?

    The best reference counts. Its claims are cached, so a run with new contexts takes one call a case. Empty contexts
    score 0.
    """

    name = "context_recall"
    needs = ("reference", "contexts")
    subject = "reference"

    @property
    def is_shown_images(self) -> bool:
        return False  # what the user showed was not retrieved

    def texts(self, case: Fields) -> list[str]:
        return references(case)


class ContextPrecision(Judge):
    """The share of the retrieved passages that help to answer the question, marked in one call.

    No passages score 0. With document ids and known relevance, `retrieval` needs no judge.
    """

    name = "context_precision"
    layer = "rag"
    needs = ("input", "contexts")
    prepared_from = ("reference",)
    ranked: bool = Field(False, description="Average the precision at each relevant passage, as Ragas does.")
    prompt: PromptOption = prompt_field("context_precision", "What the judge is asked.")

    def question(self) -> Question:
        return Question("Does every passage hold a fact that a correct answer would use?", PASS_FAIL, is_share=True)

    async def assess(self, case: Fields, session: Session) -> Score:
        passages = dict(enumerate(separate_passages(case["contexts"]), 1))
        if not any(map(str.strip, passages.values())):
            return Score(0.0, "There are no contexts.")

        async def mark(window: dict[int, str]) -> set[int]:
            return await self.ask(
                session, case, self._messages(case, window), _MARKS, partial(_relevant, asked=list(window))
            )

        found = set().union(*await in_windows(self.model, passages, mark))
        marks = [number in found for number in passages]
        value = len(found) / len(marks)
        if self.ranked and found:
            value = fmean(hits / rank for rank, hits in enumerate(accumulate(map(int, marks)), 1) if rank in found)
        return Score(value, f"{len(found)} of {len(marks)} passages are relevant.", {"relevant": marks})

    def estimate(self, case: Fields) -> list[Estimate]:
        passages = dict(enumerate(separate_passages(case["contexts"]), 1))
        return [estimate_of(self.model, self._messages(case, passages), 12 * len(passages))] if passages else []

    def _messages(self, case: Fields, passages: dict[int, str]) -> list[dict[str, Any]]:
        given = {"question": as_text(case["input"]), "references": as_list(case.get("reference"))}
        return self.in_context(filled(self.prompt, case, passages=list(passages.values()), **given), case)


def _relevant(answer: Answer, asked: list[int]) -> set[int]:
    """The prompt numbers its passages from 1, whichever they are."""
    entries = [entry for entry in own_list("passages", answer) if isinstance(entry, dict)]
    marks = {as_text(entry.get("number")): as_typed(entry.get("relevant")) for entry in entries}
    expected = [str(number) for number in range(1, len(asked) + 1)]
    if len(entries) != len(asked) or any(marks.get(number) not in (True, False) for number in expected):
        raise Unreadable(f"The reply must mark each of the {len(asked)} `passages` as relevant or not.")
    return {number for number, shown in zip(asked, expected, strict=True) if marks[shown]}


class AnswerRelevancy(Judge):
    """How directly the answer addresses the question, right or wrong, in one call.

    An evasion, a refusal and an empty answer score 0. Ragas's metric of this name measures something else.
    """

    name = "answer_relevancy"
    layer = "rag"
    needs = ("input", "output")
    prompt: PromptOption = prompt_field("answer_relevancy", "What the judge is asked.")

    def question(self) -> Question:
        return Question(self.prompt.messages[0][1].partition("\nText between tags")[0], _RELEVANCY)

    def scale_range(self) -> tuple[float, float]:
        return _RELEVANCY.low, _RELEVANCY.high

    async def assess(self, case: Fields, session: Session) -> Score:
        if not as_text(case["output"]).strip():
            return Score(0.0, "The answer is empty.")
        schema = grade_schema(_RELEVANCY)
        return await self.ask(session, case, self._messages(case), schema, partial(read_grade, scale=_RELEVANCY))

    def estimate(self, case: Fields) -> list[Estimate]:
        return [estimate_of(self.model, self._messages(case), 60)]

    def _messages(self, case: Fields) -> list[dict[str, Any]]:
        return self.in_context(filled(self.prompt, case), case)
