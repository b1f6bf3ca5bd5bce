"""A run's review queue: the scored outputs that wait for a person's label."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from evalstack.core.cases import as_list, as_text, has_content
from evalstack.core.errors import CaseError
from evalstack.core.messages import transcript
from evalstack.core.overlay import with_output
from evalstack.core.results.labels import HUMAN, question_of
from evalstack.core.results.scores import TOLERANCE
from evalstack.core.results.step_settings import ReviewQueue
from evalstack.core.secrecy.redaction import masked_reasons
from evalstack.core.templating import templates
from evalstack.core.versions import digest
from evalstack.registry import labels
from evalstack.registry.connection.store import Store
from evalstack.registry.records import (
    MetricStep,
    ScorePlace,
    StoredLabel,
    StoredRun,
    StoredScore,
    StoredStep,
    metric_steps,
    target_steps,
)
from evalstack.registry.run_data import cases, results, runs, scores
from evalstack.tasks.judging.labelling import Label, Labelling, field_of, subject_with
from evalstack.tasks.judging.passages import passages_of

SHOWN = ("input", "messages", "contexts", "tool_calls", "reference", "output", "a", "b")
_ITEM = re.compile(r"run-[0-9a-f]{12}-(\d{1,18})(-chosen)?(-s)?")
L = TypeVar("L", bound=StoredLabel)


class Asked(NamedTuple):
    """One question about one output. A label answers it in every run of the spec that asks it."""

    metric: str
    subject: bytes
    scale: str
    other_fields: tuple[str, ...]  # which the subject covers


@dataclass(frozen=True)
class Item:
    """One score that waits for a person. It never holds the judge's value or reason."""

    run: StoredRun
    step: MetricStep
    score_id: int
    slot: tuple[int, int]
    labelling: Labelling
    case: dict[str, Any]
    is_chosen: bool = False  # by an expression, not at random; its name carries that through a sheet
    is_swapped: bool = False  # a comparison that is shown with its `b` as `a`; its name carries that too

    @property
    def name(self) -> str:
        return f"run-{self.run.id}-{self.score_id}{'-chosen' * self.is_chosen}{'-s' * self.is_swapped}"

    @cached_property
    def subject(self) -> bytes:
        return self.labelling.subject(self.case)

    @property
    def asked(self) -> Asked:
        return Asked(self.step.metric, self.subject, self.labelling.scale_name, self.labelling.other_fields)

    @property
    def rubric(self) -> str:
        """Blank where it is a prompt that only the judge can fill in: `SentPrompts` has that."""
        with suppress(CaseError, ValueError):
            return as_text(templates.render(self.labelling.guide, self._as_shown(self.labelling.view(self.case))))
        return ""

    def shuffled(self) -> "Item":
        """As a rater is shown it. People favour the first of two answers, so in half of all comparisons that is `b`."""
        return replace(self, is_swapped=self.labelling.is_pairwise and self.subject[0] % 2 == 1)

    def texts(self) -> dict[str, str]:
        """What a person reads to label it, by field."""
        texts = self._as_shown(texts_of(self.labelling, self.case))
        return {name: texts[name] for name in fields_among([texts])}

    def read(self, cell: Any) -> Label | None:
        """The label that a person who was shown this item means. Raises ValueError where it is off the scale."""
        given = self.labelling.label(cell)
        if given and self.is_swapped and self.labelling.names_a_side(cell):
            return given._replace(value=1 - given.value)
        return given

    def level_of(self, value: float) -> str:
        """A stored label as a person who is shown this item would give it."""
        scale = self.labelling.scale
        steps = (1 - value if self.is_swapped else value) * (scale.high - scale.low)
        is_level = abs(steps - round(steps)) < TOLERANCE
        return scale.labels[round(steps)] if scale.labels and is_level else f"{round(scale.low + steps, 6):g}"

    def _as_shown(self, fields: dict[str, Any]) -> dict[str, Any]:
        other_side = {"a": "b", "b": "a"} if self.is_swapped else {}
        return {other_side.get(name, name): value for name, value in fields.items()}

    def label(self, given: Label, rater: str, made_by: str = HUMAN, origin: str = "review") -> StoredLabel:
        """A label of this item, ready for the store."""
        return StoredLabel(
            metric=self.step.metric,
            score=self.score_id,
            subject=self.subject,
            value=given.value,
            scale=given.scale,
            rater=rater,
            made_by=made_by,
            origin=labels.CHOSEN if self.is_chosen else origin,
            note=masked_reasons(given.note),
        )


def texts_of(labelling: Labelling, case: dict[str, Any]) -> dict[str, str]:
    """What a person reads to label a case: every field that the judge read, but for images."""
    view, read = labelling.view(case), {"input", *labelling.inputs}
    texts = {
        "contexts": "\n\n".join(passages_of(view.get("contexts"))),
        "reference": "\n\n".join(map(as_text, as_list(view.get("reference")))),
        "messages": transcript(view.get("messages")),
    }
    names = fields_among([read - {"images"}])
    return {name: text for name in names if (text := texts.get(name, as_text(view.get(name))))}


def fields_among(shown: Iterable[Iterable[str]]) -> list[str]:
    """The fields of some cases in the order in which they are read: the data's own, such as a policy, come first."""
    names = {name for each in shown for name in each}
    return [*sorted(names - set(SHOWN)), *(name for name in SHOWN if name in names)]


def header_of(field: str) -> str:
    """A field's column in a table. The brackets keep a field such as `label` apart from the table's own columns."""
    return field if field in SHOWN else f"field [{field}]"


def judged_cases(
    store: Store, step: MetricStep, steps: Sequence[StoredStep], slots: Sequence[tuple[int, int]]
) -> Iterator[dict[str, Any]]:
    """For each slot, the case with the outputs that a step saw."""
    calling = target_steps(other for other in steps if other.settings.name in step.settings.after)
    positions = [position for position, _ in slots]
    found = {case.position: case.fields for case in cases.load(store, step.run, positions)}
    produced = {target: results.outputs_in(store, other.id, positions) for target, other in calling.items()}
    for slot in slots:
        outputs = {target: by_slot[slot].fields for target, by_slot in produced.items() if slot in by_slot}
        if not (has_content(found[slot[0]]) and all(outputs.values())):  # what is left must not stand for the whole
            yield {"id": found[slot[0]]["id"], "trial": slot[1]}
            continue
        own = {} if step.settings.kind == "pairwise" else outputs.get(step.target, {})
        if own:
            yield with_output(found[slot[0]], own, slot[1])
        else:
            compared = {field_of("output", target): fields.get("output") for target, fields in outputs.items()}
            yield {**found[slot[0]], **compared, "trial": slot[1]}


def queued_positions(store: Store, run: StoredRun, queue: ReviewQueue) -> list[int]:
    """The positions of the cases of a run that its review queue draws."""
    drawn = cases.groupings(store, run.number)
    return [row.position for row in drawn if queue.draws(row.cluster or row.case_id)]


def queue_of(store: Store, run: StoredRun) -> list[Item]:
    """The items of a run's review queue, as raters are shown them. Equal outputs of trials or targets are one.

    Their order has nothing to do with the cases, so that any first part of it is a random sample too.
    """
    by_step = queues_by_step(store, run, runs.steps_of(store, run.number))
    items = distinct(item for items in by_step for item in items)
    return sorted((item.shuffled() for item in items), key=lambda item: digest(item.case["id"].encode()))


def queues_by_step(store: Store, run: StoredRun, steps: Sequence[StoredStep]) -> list[list[Item]]:
    """For each judge on each target, its queued scores."""
    judges = [step for step in metric_steps(steps) if step.settings.queue and step.settings.review]
    queue = judges[0].settings.queue if judges else None  # all judges of a run have the same
    positions = queued_positions(store, run, queue) if queue else []
    scored = {step.id: scores.scored_at(store, step.id, positions) for step in judges}
    return [items_of(store, run, step, steps, sorted(scored[step.id], key=lambda at: at[1:])) for step in judges]


def distinct(items: Iterable[Item]) -> list[Item]:
    """The first item of each question about each output."""
    first: dict[Asked, Item] = {}
    for item in items:
        first.setdefault(item.asked, item)
    return list(first.values())


def items_of(
    store: Store,
    run: StoredRun,
    step: MetricStep,
    steps: Sequence[StoredStep],
    scored: Sequence[ScorePlace | StoredScore],
) -> list[Item]:
    """Some scores of a step as items, but for those whose text was pruned."""
    if (labelling := Labelling.of(step.settings)) is None:
        return []
    slots = [(score.position, score.trial) for score in scored]
    found = zip(scored, slots, judged_cases(store, step, steps, slots), strict=True)
    return [Item(run, step, score.id, slot, labelling, case) for score, slot, case in found if has_content(case)]


def unlabelled(store: Store, items: Sequence[Item]) -> list[Item]:
    """The items whose output nobody has labelled on their scale."""
    done: set[Asked] = set()
    for spec, metric, other_fields, is_chosen in {
        (item.run.spec, item.step.metric, item.labelling.other_fields, item.is_chosen) for item in items
    }:
        given = [*labels.reviewed(store, spec, metric), *(labels.chosen(store, spec, metric) if is_chosen else ())]
        done.update(asked for asked, _ in answered_by(store, given, other_fields))
    return [item for item in items if item.asked not in done]


def answered_by(store: Store, given: Sequence[L], other_fields: tuple[str, ...]) -> Iterator[tuple[Asked, L]]:
    """People's labels, each with what it answers for a judge that reads these further fields.

    The judge may have read other fields when a label was given, so their values are taken from the label's own case.
    """
    by_people = [label for label in given if label.made_by == HUMAN]
    items = items_by_id(store, [label.score for label in by_people]) if other_fields else {}
    for label in by_people:
        subject = label.subject  # where its case was pruned, only this hash is left of the fields
        if (item := items.get(label.score)) or not other_fields:
            subject = subject_with(subject, other_fields, item.case if item else {})
        yield Asked(label.metric, subject, question_of(label.scale), other_fields), label


def items_by_id(store: Store, score_ids: Sequence[int]) -> dict[int, Item]:
    """The items of these scores, by score id."""
    by_step = defaultdict(list)
    for score in scores.by_ids(store, list(dict.fromkeys(score_ids))):
        if score.decided_by != "screen":  # a label beside it would count for or against the judge
            by_step[score.run, score.step].append(score)
    items = []
    for (number, step_id), scored in by_step.items():
        steps = runs.steps_of(store, number)
        step = next(step for step in metric_steps(steps) if step.id == step_id)
        items += items_of(store, runs.by_number(store, number), step, steps, scored)
    return {item.score_id: item for item in items}


def items_by_name(store: Store, names: Iterable[str]) -> dict[str, Item]:
    """The items with these names. A name holds its run, so that a sheet from another store matches nothing."""
    ids = [int(found[1]) for name in names if (found := _ITEM.fullmatch(name))]
    items = items_by_id(store, ids).values()
    forms = (
        replace(item, is_chosen=is_chosen, is_swapped=is_swapped)
        for item in items
        for is_chosen in (False, True)
        for is_swapped in {False, item.labelling.is_pairwise}
    )
    return {item.name: item for item in forms}
