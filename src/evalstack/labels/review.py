"""A run's review queue: the scored outputs that wait for a person's label, and their sheet."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from evalstack.core import templates
from evalstack.core.cases import as_list, as_text
from evalstack.core.errors import CaseError, invalid
from evalstack.core.labels import HUMAN
from evalstack.core.messages import transcript
from evalstack.core.overlay import with_output
from evalstack.core.redaction import masked_reasons
from evalstack.core.step_settings import ReviewQueue
from evalstack.core.versions import digest
from evalstack.registry import cases, labels, results, runs, scores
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
from evalstack.registry.store import Store
from evalstack.tasks.judging.labelling import Label, Labelling, field_of
from evalstack.tasks.judging.passages import passages_of

SHOWN = ("input", "messages", "contexts", "tool_calls", "reference", "output", "a", "b")
_ITEM = re.compile(r"run-[0-9a-f]{12}-(\d{1,18})(-chosen)?")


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

    @property
    def name(self) -> str:
        return f"run-{self.run.id}-{self.score_id}{'-chosen' if self.is_chosen else ''}"

    @property
    def subject(self) -> bytes:
        return self.labelling.subject(self.case)

    @property
    def rubric(self) -> str:
        with suppress(CaseError, ValueError):
            return as_text(templates.render(self.labelling.guide, self.labelling.view(self.case)))
        return self.labelling.guide

    def texts(self) -> dict[str, str]:
        """What a person reads to label it, by field."""
        return texts_of(self.labelling, self.case)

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
    """What a person reads to label a case, by field."""
    view, read = labelling.view(case), {"input", *labelling.inputs}
    texts = {
        "contexts": "\n\n".join(passages_of(view.get("contexts"))),
        "reference": "\n\n".join(map(as_text, as_list(view.get("reference")))),
        "messages": transcript(view.get("messages")),
    }
    return {name: text for name in SHOWN if name in read and (text := texts.get(name, as_text(view.get(name))))}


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
        if not all(outputs.values()):  # pruned: the data's own output must not take its place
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
    """The items of a run's review queue.

    Their order has nothing to do with the cases, so that any first part of it is a random sample too.
    """
    steps = runs.steps_of(store, run.number)
    judges = [step for step in metric_steps(steps) if step.settings.queue and step.settings.review]
    queue = judges[0].settings.queue if judges else None  # all judges of a run have the same
    positions = queued_positions(store, run, queue) if queue else []
    items = [
        item
        for step in judges
        for item in items_of(store, run, step, steps, scores.scored_at(store, step.id, positions))
    ]
    return sorted(items, key=lambda item: digest(item.case["id"].encode()))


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
    return [
        Item(run, step, score.id, slot, labelling, case) for score, slot, case in found if case.keys() - {"id", "trial"}
    ]


def unlabelled(store: Store, items: Sequence[Item], rater: str | None = None) -> list[Item]:
    """The items whose output `rater`, or else anyone, has yet to label, with each output once."""
    done = {
        (metric, label.subject)
        for spec, metric, is_chosen in {(item.run.spec, item.step.metric, item.is_chosen) for item in items}
        for label in (*labels.reviewed(store, spec, metric), *(labels.chosen(store, spec, metric) if is_chosen else ()))
        if label.made_by == HUMAN and rater in (None, label.rater)
    }
    by_output = {(item.step.metric, item.subject): item for item in items}
    return [item for output, item in by_output.items() if output not in done]


def sheet(items: Sequence[Item]) -> tuple[list[str], list[list[str]]]:
    """The headers and rows of a review sheet, with empty columns for the label, a note and the rater."""
    texts = [item.texts() for item in items]
    columns = [name for name in SHOWN if any(name in each for each in texts)]
    rows = [
        [
            item.name,
            item.step.metric,
            item.case["id"],
            item.rubric,
            *(each.get(name, "") for name in columns),
            item.labelling.scale.form,
            "",
            "",
            "",
        ]
        for item, each in zip(items, texts, strict=True)
    ]
    return ["item", "metric", "case", "rubric", *columns, "answer with", "label", "rater", "note"], rows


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


def add_label(store: Store, name: str, label: str, rater: str, note: str = "") -> None:
    """Store one person's label of the item with this name."""
    item = items_by_name(store, [name]).get(name)
    try:
        if item is None or not rater.strip() or (value := item.labelling.label(label)) is None:
            raise ValueError("A label needs an item of the queue, a value and a rater.")
    except ValueError as error:
        raise invalid(name, str(error)) from None
    labels.add(store, item.run.spec, [item.label(value._replace(note=note.strip() or None), rater.strip())])


def items_by_name(store: Store, names: Iterable[str]) -> dict[str, Item]:
    """The items with these names. A name holds its run, so that a sheet from another store matches nothing."""
    ids = [int(found[1]) for name in names if (found := _ITEM.fullmatch(name))]
    items = items_by_id(store, ids).values()
    return {each.name: each for item in items for each in (item, replace(item, is_chosen=True))}
