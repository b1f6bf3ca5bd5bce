"""Cases as each target answered them, with their scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from evalstack.core.cases import Fields, as_text, has_content
from evalstack.core.messages import messages_to_show
from evalstack.core.messages.turns import last_text
from evalstack.core.overlay import with_output
from evalstack.registry.connection.store import Store
from evalstack.registry.erasure.own_cases import STAND_IN_START
from evalstack.registry.records import StoredRun, StoredScore, StoredStep, target_steps
from evalstack.registry.run_data import cases, results, scores
from evalstack.registry.run_data.results import Slot
from evalstack.reports.cases.score_details import Details


@dataclass(frozen=True)
class ShownScore:
    """A score, with the step that tells whether it is good."""

    stored: StoredScore
    step: StoredStep

    @cached_property
    def details(self) -> Details:
        return Details.of(self.stored.details)


@dataclass(frozen=True)
class Answer:
    """One target's side of a case."""

    fields: Fields  # the case, with the target's output laid over it
    own: Fields  # what the target gave, or all of the case where its output is recorded
    error: str | None
    scores: list[ShownScore]

    @property
    def text(self) -> str:
        """The output or, where a log holds it, the last answer in that."""
        given = self.fields.get("output")
        return last_text(messages_to_show(self.own.get("messages")), "assistant") if given is None else as_text(given)


@dataclass(frozen=True)
class CaseRow:
    """A case in one trial, with its answers by target."""

    position: int
    trial: int
    case: Fields
    answers: dict[str, Answer]
    removal: Literal["pruned", "erased"] | None  # how its text went. A pruned run keeps what a newer run has too

    @property
    def question(self) -> str:
        """The input or, of a conversation, the user's first message."""
        if (given := self.case.get("input")) is not None:
            return as_text(given)
        logs = (messages_to_show(each.fields.get("messages")) for each in self.answers.values())
        return next((message.text for log in logs for message in log if message.role == "user"), "")


def case_rows(store: Store, run: StoredRun, steps: Sequence[StoredStep], slots: Sequence[Slot]) -> list[CaseRow]:
    """A row for each slot, in their order. One whose case the run lacks is left out."""
    positions, by_id = [position for position, _ in slots], {step.id: step for step in steps}
    stored = {case.position: case.fields for case in cases.load(store, run.number, positions)}
    outputs = {target: results.outputs_in(store, step.id, positions) for target, step in target_steps(steps).items()}
    scored = defaultdict(list)
    for score in scores.at(store, list(by_id), positions):
        scored[score.position, score.trial, score.target].append(ShownScore(score, by_id[score.step]))

    def answer(slot: Slot, target: str) -> Answer:
        case, own_scores = stored[slot[0]], scored[*slot, target]
        if target not in outputs:
            return Answer(case, case, None, own_scores)
        output = outputs[target].get(slot)
        own, error = (output.fields, output.error) if output else ({}, "The run did not get to this case.")
        return Answer(with_output(case, own, slot[1]), own, error, own_scores)

    def row(slot: Slot) -> CaseRow:
        case = stored[slot[0]]
        answers = {target: answer(slot, target) for target in dict.fromkeys(step.target for step in steps)}
        return CaseRow(*slot, case, answers, _removal(run, case))

    return [row(slot) for slot in slots if slot[0] in stored]


def _removal(run: StoredRun, case: Fields) -> Literal["pruned", "erased"] | None:
    if has_content(case):
        return None
    return "erased" if case["id"].startswith(STAND_IN_START) else "pruned" if run.pruned_at else None
