"""The labels of a run's outputs that are a random sample of them, and so can correct a judge's rate."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

from evalstack.core.results.labels import HUMAN, SHARE
from evalstack.labels.review import answered_by, judged_cases, queued_positions
from evalstack.registry import labels
from evalstack.registry.connection.store import Store, batches
from evalstack.registry.records import MetricStep, StoredRun, StoredStep
from evalstack.registry.run_data import cases, scores
from evalstack.registry.run_data.results import Slot
from evalstack.stats.correction import FEWEST_RANDOM_LABELS
from evalstack.tasks.judging.labelling import Label, Labelling

LabelsBySlot: TypeAlias = dict[Slot, dict[str, Label]]  # and then by rater


def random_labels(
    store: Store,
    run: StoredRun,
    step: MetricStep,
    steps: Sequence[StoredStep],
    labelling: Labelling,
    scored: Sequence[Slot],
) -> LabelsBySlot:
    """The larger of two samples: the label columns that the spec declares random, and the run's review queue."""
    declared = _declared_random(store, step, steps, labelling, scored)
    return max(declared, _from_queue(store, run, step, steps, labelling), key=len)


def are_shares(given: LabelsBySlot) -> bool:
    """Whether every label says what share of a case is right, and not only whether all of it is.

    A "no" stands for any share under 1, and so does the 0 of a rater who writes nothing but 0 and 1.
    """
    below_one = [(rater, label) for by_rater in given.values() for rater, label in by_rater.items() if label.value < 1]
    write_shares = {rater for rater, label in below_one if label.value > 0}
    return all(rater in write_shares and (label.value > 0 or label.scale == SHARE) for rater, label in below_one)


def _declared_random(
    store: Store, step: MetricStep, steps: Sequence[StoredStep], labelling: Labelling, scored: Sequence[Slot]
) -> LabelsBySlot:
    """The labels in the data's columns. They are of its recorded outputs, and count only if this run's are the same."""
    columns = step.settings.random_labels
    given = {}
    for slots in batches(scored if columns else ()):
        recorded = {
            case.position: case.fields for case in cases.load(store, step.run, [position for position, _ in slots])
        }
        for slot, case in zip(slots, judged_cases(store, step, steps, slots), strict=True):
            with suppress(ValueError):
                if values := labelling.from_columns(case, columns):
                    if labelling.subject(case) != labelling.subject(recorded[slot[0]]):
                        return {}  # those that stayed the same are no random sample
                    given[slot] = values
    return given


def _from_queue(
    store: Store, run: StoredRun, step: MetricStep, steps: Sequence[StoredStep], labelling: Labelling
) -> LabelsBySlot:
    if not step.settings.queue:
        return {}
    known = [label for label in labels.reviewed(store, run.spec, step.metric) if label.made_by == HUMAN]
    by_subject: dict[bytes, dict[str, Label]] = defaultdict(dict)
    for asked, label in answered_by(store, known, labelling.other_fields):
        if labelling.is_own_scale(label.scale):
            by_subject[asked.subject][label.rater] = Label(label.value, label.scale)
    if len(by_subject) < FEWEST_RANDOM_LABELS:
        return {}
    queued = queued_positions(store, run, step.settings.queue)
    slots = [(score.position, score.trial) for score in scores.scored_at(store, step.id, queued)]
    found = zip(slots, judged_cases(store, step, steps, slots), strict=True)
    given = {slot: values for slot, case in found if (values := by_subject.get(labelling.subject(case)))}
    was_reviewed = any(label.run_id == run.id and labelling.is_own_scale(label.scale) for label in known)
    # Labels that only happen to carry over from another run favour the outputs that are stable.
    return given if was_reviewed or len(given) == len(slots) else {}
