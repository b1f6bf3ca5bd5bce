"""One case with each target's answer: its dialogue, its steps, its contexts and its scores."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from evalstack.core.cases import is_blank
from evalstack.core.errors import invalid
from evalstack.core.images import names_in
from evalstack.core.messages import Message, messages_to_show
from evalstack.core.templating.operands import column_behind
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun
from evalstack.registry.run_data.results import Slot
from evalstack.reports.cases.score_details import Claim
from evalstack.services.browsing.agent_steps import AgentStep, agent_steps
from evalstack.services.browsing.case_list import PAGE, CaseQuery, Listing
from evalstack.services.browsing.case_rows import Answer, CaseRow, case_rows
from evalstack.services.browsing.dialogues import Dialogue, dialogue_of
from evalstack.tasks.judging.passages import passages_of

Passage: TypeAlias = list[tuple[str, str | None]]  # in pieces, each with the verdict that it is the evidence for

_SHOWN_APART = {"id", "trial", "input", "output", "reference", "contexts", "messages", "tool_calls"}


@dataclass(frozen=True)
class ShownAnswer:
    """One target's answer, with the way to it."""

    answer: Answer
    dialogue: Dialogue | None
    steps: list[AgentStep]
    contexts: list[Passage]  # its own, or the data's where its claims were checked against those
    has_own_contexts: bool


@dataclass(frozen=True)
class Place:
    """Where a case stands in a list."""

    number: int  # from 1
    previous: Slot | None
    next: Slot | None

    @property
    def page(self) -> int:
        return (self.number - 1) // PAGE + 1


@dataclass(frozen=True)
class ShownCase:
    """A case in one trial."""

    run: StoredRun
    row: CaseRow
    has_trials: bool
    others: dict[str, Any]  # the fields that have no display of their own
    history: list[Message]  # the data's messages, where no answer shows them
    contexts: list[str]  # likewise
    answers: dict[str, ShownAnswer]
    place: Place | None  # None where the list does not hold it


def show_case(store: Store, run_name: str, slot: Slot, query: CaseQuery) -> ShownCase:
    """The case in this slot, with its neighbours in the list that the query gives."""
    listing = Listing(store, run_name, query)
    rows = case_rows(store, listing.run, listing.steps, [slot])
    trials = max(step.settings.trials for step in listing.steps)
    if rows and not any(answer.scores for answer in rows[0].answers.values()):
        own_trial = rows[0].case["trial"]  # data with a `trial` column has one trial at each position
        if trials == 1 and slot[1] == 0 and own_trial:
            return show_case(store, run_name, (slot[0], own_trial), query)
        rows = rows if slot[1] < trials or slot[1] == own_trial else []
    if not rows:
        raise invalid(run_name, "This run has no such case.")
    row = rows[0]
    answers = {target: _shown(store, answer) for target, answer in row.answers.items()}
    apart = _SHOWN_APART | ({"images"} if names_in(row.case.get("images")) else set())
    apart |= {"expected_tool_calls"} if any(step.marks for each in answers.values() for step in each.steps) else set()
    return ShownCase(
        run=listing.run,
        row=row,
        has_trials=trials > 1 or row.trial > 0,
        others={k: v for k, v in row.case.items() if k not in apart and column_behind(k) == k and not is_blank(v)},
        history=[] if any(each.dialogue for each in answers.values()) else messages_to_show(row.case.get("messages")),
        contexts=[] if any(each.contexts for each in answers.values()) else passages_of(row.case.get("contexts")),
        answers=answers,
        place=_place(listing.slots(), slot),
    )


def _shown(store: Store, answer: Answer) -> ShownAnswer:
    claims = [claim for score in answer.scores for claim in score.details.claims]
    is_own = "contexts" in answer.own
    passages = passages_of(answer.fields.get("contexts")) if is_own or claims else []
    contexts = [_marked(passage, claims) for passage in passages]
    return ShownAnswer(answer, dialogue_of(answer), agent_steps(store, answer), contexts, is_own)


def _marked(passage: str, claims: Sequence[Claim]) -> Passage:
    verdicts = {quote: claim.verdict for claim in claims if (quote := claim.evidence.strip())}
    pattern = "|".join(map(re.escape, sorted(verdicts, key=len, reverse=True)))
    return [(piece, verdicts.get(piece)) for piece in (re.split(f"({pattern})", passage) if pattern else [passage])]


def _place(slots: Iterable[Slot], wanted: Slot) -> Place | None:
    previous, remaining = None, iter(slots)
    for number, slot in enumerate(remaining, 1):
        if slot == wanted:
            return Place(number, previous, next(remaining, None))
        previous = slot
    return None
