"""The two calls behind a case: a model writes it, and a model checks it. Between them, code finds its quotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from evalstack.core.cases import as_list, as_text, as_typed, excerpt
from evalstack.core.errors import CaseError
from evalstack.core.templating.templates import Prompt
from evalstack.datasets.corpus.passages import Passage
from evalstack.models.gateway import Request, Session
from evalstack.models.model import Model
from evalstack.tasks.generation.quotes import find_quote
from evalstack.tasks.judging.judge import estimate_of, preferred
from evalstack.tasks.judging.judged_text import JudgedText
from evalstack.tasks.judging.replies import Answer, answer_in, objects_in, schema_of
from evalstack.tasks.judging.verdicts import own_choice
from evalstack.tasks.metric import Estimate
from evalstack.tasks.text.words import words

Kind: TypeAlias = Literal["single", "multi", "unanswerable"]
Cause: TypeAlias = Literal[
    "error", "unreadable", "no_quote", "quote_not_found", "one_passage", "needs_passage", "duplicate", "checker"
]

NO_ANSWER = "The documents do not answer this question."
_TEXT = {"type": "string"}
# The quotes come first: a small model that has written its answer quotes that, and not the passage.
_WRITTEN = schema_of(quotes={"type": "array", "items": _TEXT}, question=_TEXT, answer=_TEXT)
_CHECKED = schema_of(reason=_TEXT, valid={"type": "boolean"})
_WRITTEN_TOKENS, _CHECKED_TOKENS = 120, 50
_LATER_TEMPERATURE = 0.7  # a passage that is used again must give another question
# The commonest English forms, which save a call. The checker finds all others.
_POINTS_AT_PASSAGE = re.compile(
    r"\b(according to|based on|mentioned in|described in|stated in) (the|this|these|both) (given |provided |above )?"
    r"(text|passage|excerpt|document|context)s?(?=[,?.]| (what|how|which|who|when|where|why)\b)"
    r"|\b(this|the (given|provided|above)) (passage|excerpt|page|section)\b"
    r"|\bthe passage\b(?! (of|to|through|between|from)\b)",
    re.IGNORECASE,
)


class Rejected(Exception):
    """What a model wrote makes no case."""

    def __init__(self, cause: Cause, reason: str, question: str = "") -> None:
        super().__init__(reason)
        self.cause, self.question = cause, question


@dataclass(frozen=True)
class Assignment:
    """What the writer is asked for."""

    kind: Kind
    passages: tuple[Passage, ...]
    earlier_questions: tuple[str, ...] = ()  # about its first passage
    earlier_uses: int = 0


@dataclass(frozen=True)
class Quote:
    """Words of a passage, as they stand there."""

    text: str
    passage: Passage


@dataclass(frozen=True)
class Candidate:
    """A case that is not checked yet."""

    assignment: Assignment
    question: str
    answer: str
    quotes: tuple[Quote, ...]


@dataclass(frozen=True)
class Author:
    """The models and the prompts that write and check cases."""

    writer: Model
    checker: Model
    write_prompt: Prompt
    check_prompt: Prompt

    async def write(self, assignment: Assignment, session: Session) -> Candidate:
        """One call. Raises Rejected, or CaseError where the call failed."""
        temperature = _LATER_TEMPERATURE if assignment.earlier_uses else 0
        request = Request(self._to_writer(assignment), preferred=preferred(_WRITTEN, temperature))
        answer = await _ask(session, self.writer, request, assignment.passages, assignment.earlier_uses)
        written = _written_in(answer)
        question, reference = (as_text(written.get(key)).strip() for key in ("question", "answer"))
        if _POINTS_AT_PASSAGE.search(question):
            raise Rejected("needs_passage", "The question points at a text that its reader has not seen.", question)
        if assignment.kind == "unanswerable":
            return Candidate(assignment, question, NO_ANSWER, ())
        if not reference:
            raise Rejected("unreadable", "The reply has no `answer`.", question)
        return Candidate(assignment, question, reference, _found(as_list(written.get("quotes")), assignment, question))

    async def check(self, candidate: Candidate, nearest: Sequence[Passage], session: Session) -> None:
        """One call. `nearest` are the passages most likely to answer an unanswerable question. Raises as `write`."""
        passages = list(dict.fromkeys([*candidate.assignment.passages, *nearest]))
        request = Request(self._to_checker(candidate, passages), preferred=preferred(_CHECKED))
        answer = await _ask(session, self.checker, request, [*passages, candidate.question, candidate.answer])
        try:
            verdict = own_choice("valid", answer, _boolean)
        except CaseError as error:
            raise Rejected("unreadable", str(error)) from None
        if not verdict.value:
            raise Rejected("checker", verdict.reason or "It gave no reason.")

    def estimate(self, assignment: Assignment, nearest: Sequence[Passage]) -> list[Estimate]:
        """The two calls of a case that is kept."""
        quotes = tuple(Quote(excerpt(passage.text, 200), passage) for passage in assignment.passages)
        to_checker = self._to_checker(Candidate(assignment, "", "", quotes), [*assignment.passages, *nearest])
        return [
            estimate_of(self.writer, self._to_writer(assignment), _WRITTEN_TOKENS),
            estimate_of(self.checker, to_checker, _CHECKED_TOKENS),
        ]

    def _to_writer(self, assignment: Assignment) -> list[dict[str, Any]]:
        given = {"kind": assignment.kind, "earlier_questions": list(assignment.earlier_questions)}
        return self.write_prompt.render(given | {"passages": _for_prompt(assignment.passages)})

    def _to_checker(self, candidate: Candidate, passages: Sequence[Passage]) -> list[dict[str, Any]]:
        given = {"kind": candidate.assignment.kind, "question": candidate.question, "answer": candidate.answer}
        quotes = [quote.text for quote in candidate.quotes]
        return self.check_prompt.render(given | {"quotes": quotes, "passages": _for_prompt(passages)})


def _for_prompt(passages: Sequence[Passage]) -> list[dict[str, str]]:
    return [{"title": passage.title, "text": passage.text} for passage in passages]


async def _ask(session: Session, model: Model, request: Request, shown: Sequence[object], sample: int = 0) -> Answer:
    """Every reply is stored, readable or not. So none is asked for twice, and a second command decides alike."""
    reply = await session.ask(model, request, dict, sample=sample)
    try:
        return answer_in(reply, JudgedText({"shown": list(shown)}))
    except CaseError as error:
        raise Rejected("unreadable", str(error)) from None


def _written_in(answer: Answer) -> dict[str, Any]:
    objects: list[dict[str, Any]] = [span.content for span in objects_in(answer.text)]
    written = [each for each in objects if isinstance(each.get("question"), str) and each["question"].strip()]
    if len(written) != 1:
        raise Rejected("unreadable", f"The reply is not one JSON object with a `question`: {excerpt(answer.prose)}")
    return written[0]


def _found(quoted: list[Any], assignment: Assignment, question: str) -> tuple[Quote, ...]:
    """Each quote in the first passage that holds it."""
    quotes: dict[str, Quote] = {}
    alone = set(assignment.passages)  # those that hold every quote
    for given in filter(str.strip, map(as_text, quoted)):
        found = [Quote(text, passage) for passage in assignment.passages if (text := find_quote(given, passage.text))]
        if not found:
            raise Rejected("quote_not_found", f'The source does not say "{excerpt(given)}".', question)
        quotes.setdefault(found[0].text, found[0])
        alone &= {quote.passage for quote in found}
    if not quotes:
        raise Rejected("no_quote", "The reply quotes nothing.", question)
    if 2 * sum(len(words(text)) == 1 for text in quotes) > len(quotes):
        raise Rejected("no_quote", "The reply quotes loose words, which prove nothing.", question)
    if assignment.kind == "multi" and alone:
        raise Rejected("one_passage", "One passage holds all of its quotes.", question)
    return tuple(quotes.values())


def _boolean(written: Any) -> bool:
    if not isinstance(value := as_typed(written), bool):
        raise ValueError("it must be true or false.")
    return value
