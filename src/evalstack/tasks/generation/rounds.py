"""Writing and checking cases in rounds, until there are enough or the calls are spent.

A round asks for as many cases as are missing. Its replies are taken in the order of asking, never of arrival, and a
stored reply counts as a call. So the same replies always give the same cases.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Protocol, TypeAlias

from evalstack.core.errors import CaseError
from evalstack.datasets.corpus.passages import Passage
from evalstack.models.gateway import Session
from evalstack.tasks.generation.author import Assignment, Author, Candidate, Cause, Kind, Rejected
from evalstack.tasks.generation.quotes import folded
from evalstack.tasks.generation.sampling import PassageIndex, evenly_over_documents
from evalstack.tasks.judging.judge import together
from evalstack.tasks.metric import Estimate
from evalstack.tasks.text.words import terms

USES_OF_A_PASSAGE = 5
NEAREST_PASSAGES = 4

_Failure: TypeAlias = Rejected | CaseError  # the latter is a call that failed


class Sessions(Protocol):
    """The way to the models, which also shows how far each step has come."""

    def expect(self, step: str, total: int) -> None: ...

    def session(self, step: str) -> AbstractContextManager[Session]: ...


@dataclass(frozen=True)
class Rejection:
    """An attempt that gave no case."""

    kind: Kind
    source: str
    question: str  # blank where none could be read
    cause: Cause
    reason: str


class Rounds:
    """The making of one set of cases. After `make`, they are in `kept`."""

    def __init__(
        self, author: Author, passages: Sequence[Passage], wanted: Mapping[Kind, int], seed: int, max_calls: int
    ) -> None:
        self.author, self.wanted, self.max_calls = author, wanted, max_calls
        self.index, self.order = PassageIndex(passages), evenly_over_documents(passages, seed)
        self.kept: list[Candidate] = []
        self.rejections: list[Rejection] = []
        self.asked: Counter[str] = Counter()  # by step
        self._unused = islice(cycle(self.order), USES_OF_A_PASSAGE * len(self.order))
        self._uses: Counter[Passage] = Counter()
        self._questions: dict[Passage, list[str]] = defaultdict(list)

    @property
    def has_calls_left(self) -> bool:
        """Whether one more case could be written and checked."""
        return self.max_calls - self.asked.total() >= 2

    def estimates(self) -> list[Estimate]:
        """The calls that it takes if nothing is rejected. Any passages stand in for the related ones."""
        passages, estimates = cycle(self.order), []
        for kind in self._missing():
            assignment = Assignment(kind, tuple(islice(passages, 2 if kind == "multi" else 1)))
            estimates += self.author.estimate(assignment, self.order[:NEAREST_PASSAGES] * (kind == "unanswerable"))
        return estimates

    async def make(self, sessions: Sessions) -> None:
        """Raises Halt, for a spent budget or a wrong key."""
        while assignments := self._next_assignments():
            sessions.expect("write", self.asked["write"] + len(assignments))
            written = await together(self._write(assignment, sessions) for assignment in assignments)
            candidates = self._distinct(written)
            sessions.expect("check", self.asked["check"] + len(candidates))
            for candidate, error in await together(self._check(candidate, sessions) for candidate in candidates):
                if error:
                    self._reject(candidate.assignment, error, candidate.question)
                else:
                    self.kept.append(candidate)

    def _missing(self) -> list[Kind]:
        """The kind of each case that is missing, mixed so that any first part of the list has them in proportion."""
        kept = Counter(candidate.assignment.kind for candidate in self.kept)
        places = [(n / wanted, kind) for kind, wanted in self.wanted.items() for n in range(kept[kind], wanted)]
        return [kind for _, kind in sorted(places, key=lambda place: place[0])]

    def _next_assignments(self) -> list[Assignment]:
        """A passage serves once in a round, so that its next writer knows what was asked of it."""
        size = min((self.max_calls - self.asked.total()) // 2, len(self.order))
        return list(map(self._assignment, self._missing()[:size], self._unused))

    def _assignment(self, kind: Kind, passage: Passage) -> Assignment:
        uses, partners = self._uses[passage], self.index.partners(passage) if kind == "multi" else []
        self._uses[passage] += 1
        passages = (passage, partners[uses % len(partners)]) if partners else (passage,)
        return Assignment(kind, passages, tuple(self._questions[passage]), uses)

    async def _write(self, assignment: Assignment, sessions: Sessions) -> tuple[Assignment, Candidate | _Failure]:
        self.asked["write"] += 1
        try:
            with sessions.session("write") as session:
                return assignment, await self.author.write(assignment, session)
        except (Rejected, CaseError) as error:
            return assignment, error

    async def _check(self, candidate: Candidate, sessions: Sessions) -> tuple[Candidate, _Failure | None]:
        self.asked["check"] += 1
        is_unanswerable = candidate.assignment.kind == "unanswerable"
        nearest = self.index.nearest(candidate.question, NEAREST_PASSAGES) if is_unanswerable else []
        try:
            with sessions.session("check") as session:
                await self.author.check(candidate, nearest, session)
        except (Rejected, CaseError) as error:
            return candidate, error
        return candidate, None

    def _distinct(self, written: list[tuple[Assignment, Candidate | _Failure]]) -> list[Candidate]:
        """Those worth a check. The others are rejected."""
        candidates = []
        taken = {mark: kept.question for kept in self.kept for mark in _marks(kept)}
        for assignment, result in written:
            if question := result.question if isinstance(result, Candidate | Rejected) else "":
                self._questions[assignment.passages[0]].append(question)
            if not isinstance(result, Candidate):
                self._reject(assignment, result, question)
            elif twin := next((taken[mark] for mark in _marks(result) if mark in taken), None):
                self._reject(assignment, Rejected("duplicate", f'It has the words or the quotes of "{twin}"'), question)
            else:
                taken |= dict.fromkeys(_marks(result), question)
                candidates.append(result)
        return candidates

    def _reject(self, assignment: Assignment, error: _Failure, question: str) -> None:
        cause: Cause = error.cause if isinstance(error, Rejected) else "error"
        self.rejections.append(Rejection(assignment.kind, assignment.passages[0].source, question, cause, str(error)))


def _marks(candidate: Candidate) -> list[str | frozenset[str]]:
    """What no two cases may share."""
    quotes = frozenset(folded(quote.text) for quote in candidate.quotes)
    question = " ".join(terms(candidate.question))
    return [question, quotes] if quotes else [question]
