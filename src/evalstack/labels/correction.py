"""Beside a judge's raw rate, the rate that people would have given."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, TypeAlias

import numpy as np

from evalstack.labels import agreement
from evalstack.labels.review import judged_cases, queued_positions
from evalstack.registry import cases, labels, scores, versions
from evalstack.registry.results import Slot
from evalstack.registry.store import Store, batches
from evalstack.reports.measures import TOLERANCE, Measured
from evalstack.reports.report import Corrected, Result
from evalstack.stats.correction import FEWEST_LABELS, prediction_powered, rogan_gladen
from evalstack.tasks.judging.labelling import HUMAN, SHARE, Label, Labelling

Given: TypeAlias = dict[Slot, dict[str, Label]]  # by rater

_RANKED = "the labels are of the share of relevant passages, and the value is of their ranks"
_SAY_ONLY_WHETHER = (
    "its labels say only whether a case is wholly right, and the value rests on the share that is. "
    "Set `pass_at: 1`, or label a random sample with shares"
)


def add_corrected(result: Result, store: Store, run: Any, step: Any, steps: Sequence[Any], measured: Measured) -> None:
    """Give a result its corrected value or, where its labels measure another quantity, the reason that it has none."""
    if (labelling := Labelling.of(step.settings)) is None or not measured.cases:
        return
    declared = _declared_random(store, step, steps, labelling, measured)
    given = max(declared, _from_queue(store, run, step, steps, labelling), key=len)
    is_sampled = len(given) >= FEWEST_LABELS
    calibration = None if is_sampled else agreement.stored_in_force(store, step.judge_version)
    if not (is_sampled or calibration):
        return
    if reason := _other_quantity(store, step, labelling, measured, is_sampled and _are_shares(given)):
        result.corrected, result.not_corrected = None, reason
    elif (
        found := _with_calibration(calibration.report, step, measured) if calibration else _with_labels(given, measured)
    ):
        result.corrected, result.not_corrected = found, None


def _other_quantity(store: Store, step: Any, labelling: Labelling, measured: Measured, has_shares: bool) -> str | None:
    """Why the mean of people's labels would not be the headline that a perfect judge gives."""
    if not labelling.is_share:
        return None
    if versions.expanded(store, step.version)["options"].get("ranked"):
        return _RANKED
    return None if has_shares or measured.pass_at == 1 else _SAY_ONLY_WHETHER


def _are_shares(given: Given) -> bool:
    """A "no" stands for any share under 1, and so does the 0 of a rater who writes nothing but 0 and 1."""
    below_one = [(rater, label) for by_rater in given.values() for rater, label in by_rater.items() if label.value < 1]
    write_shares = {rater for rater, label in below_one if label.value > 0}
    return all(rater in write_shares and (label.value > 0 or label.scale == SHARE) for rater, label in below_one)


def _slots(measured: Measured) -> list[Slot]:
    return list(zip(measured.positions.tolist(), measured.trials.tolist(), strict=True))


def _declared_random(store: Store, step: Any, steps: Sequence[Any], labelling: Labelling, measured: Measured) -> Given:
    """The labels in the data are of its recorded outputs, and count only where this run's output is the same."""
    columns = step.settings.get("random_labels")
    given = {}
    for slots in batches(_slots(measured) if columns else ()):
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


def _from_queue(store: Store, run: Any, step: Any, steps: Sequence[Any], labelling: Labelling) -> Given:
    if not step.settings.get("queue"):
        return {}
    known = [label for label in labels.reviewed(store, run.spec, step.metric) if label.made_by == HUMAN]
    by_subject: dict[bytes, dict[str, Label]] = defaultdict(dict)
    for label in known:
        if labelling.is_own_scale(label.scale):
            by_subject[label.subject][label.rater] = Label(label.value, label.scale)
    if len(by_subject) < FEWEST_LABELS:
        return {}
    queued = queued_positions(store, run, step.settings["queue"])
    slots = [(score.position, score.trial) for score in scores.scored_at(store, step.id, queued)]
    found = zip(slots, judged_cases(store, step, steps, slots), strict=True)
    given = {slot: values for slot, case in found if (values := by_subject.get(labelling.subject(case)))}
    was_reviewed = any(label.step == step.id for label in known)
    # Labels that only happen to carry over from another run favour the outputs that are stable.
    return given if was_reviewed or len(given) == len(slots) else {}


def _with_labels(given: Given, measured: Measured) -> Corrected | None:
    slots, pass_at = _slots(measured), measured.pass_at
    rows = np.array([row for row, slot in enumerate(slots) if slot in given])
    values = ([label.value for label in given[slots[row]].values()] for row in rows)
    people = np.array([fmean(v if pass_at is None else v >= pass_at - TOLERANCE for v in each) for each in values])
    is_grouped = len(np.unique(measured.units)) < len(slots)
    if measured.grouping.clusters and np.isin(measured.units, measured.units[rows]).sum() > len(rows) / 0.9:
        return None  # the labels are not of whole clusters
    value, interval = prediction_powered(people, rows, measured.values, measured.units if is_grouped else None)
    return Corrected(value=value, ci=interval, labels=len(rows), method="PPI++")


def _with_calibration(report: dict[str, Any], step: Any, measured: Measured) -> Corrected | None:
    is_plain = measured.cases == len(measured.values) and not measured.grouping.clusters and not step.settings["when"]
    if not is_plain or not np.isin(measured.values, (0, 1)).all():
        return None
    if len(report["levels"]) != 2 or not report["confusion"] or report["pass_at"] != measured.pass_at:
        return None
    estimate = rogan_gladen(float(measured.values.sum()), measured.cases, np.array(report["confusion"]))
    return Corrected(value=estimate[0], ci=estimate[1], labels=report["n"], method="Rogan-Gladen") if estimate else None
