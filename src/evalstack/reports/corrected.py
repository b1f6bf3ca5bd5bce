"""Beside a judge's raw rate, the rate that people would have given."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

import numpy as np

from evalstack.registry import cases, labels, scores
from evalstack.registry.results import Slot
from evalstack.registry.store import Store, batches
from evalstack.reports.measures import TOLERANCE, Measured
from evalstack.reports.report import Corrected
from evalstack.reports.review import judged_cases, queued_positions
from evalstack.stats.correction import FEWEST_LABELS, prediction_powered, rogan_gladen
from evalstack.tasks.labelling import HUMAN, Labelling


def corrected(store: Store, run: Any, step: Any, steps: Sequence[Any], measured: Measured) -> Corrected | None:
    if (labelling := Labelling.of(step.settings)) is None or not measured.cases:
        return None
    declared = _declared_random(store, step, steps, labelling, measured)
    given = max(declared, _from_queue(store, run, step, steps, labelling), key=len)
    return _with_labels(given, measured) if len(given) >= FEWEST_LABELS else _with_calibration(store, step, measured)


def _slots(measured: Measured) -> list[Slot]:
    return list(zip(measured.positions.tolist(), measured.trials.tolist(), strict=True))


def _declared_random(
    store: Store, step: Any, steps: Sequence[Any], labelling: Labelling, measured: Measured
) -> dict[Slot, list[float]]:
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
                    given[slot] = list(values.values())
    return given


def _from_queue(
    store: Store, run: Any, step: Any, steps: Sequence[Any], labelling: Labelling
) -> dict[Slot, list[float]]:
    if not step.settings.get("queue"):
        return {}
    known = [label for label in labels.reviewed(store, run.spec, step.metric) if label.made_by == HUMAN]
    by_subject: dict[bytes, list[float]] = defaultdict(list)
    for label in known:
        if label.scale == labelling.scale_name:
            by_subject[label.subject].append(label.value)
    if len(by_subject) < FEWEST_LABELS:
        return {}
    queued = queued_positions(store, run, step.settings["queue"])
    slots = [(score.position, score.trial) for score in scores.scored_at(store, step.id, queued)]
    found = zip(slots, judged_cases(store, step, steps, slots), strict=True)
    given = {slot: values for slot, case in found if (values := by_subject.get(labelling.subject(case)))}
    was_reviewed = any(label.step == step.id for label in known)
    # Labels that only happen to carry over from another run favour the outputs that are stable.
    return given if was_reviewed or len(given) == len(slots) else {}


def _with_labels(given: dict[Slot, list[float]], measured: Measured) -> Corrected | None:
    slots, pass_at = _slots(measured), measured.pass_at
    rows = np.array([row for row, slot in enumerate(slots) if slot in given])
    people = np.array(
        [fmean(v if pass_at is None else v >= pass_at - TOLERANCE for v in given[slots[row]]) for row in rows]
    )
    is_grouped = len(np.unique(measured.units)) < len(slots)
    if measured.grouping.clusters and np.isin(measured.units, measured.units[rows]).sum() > len(rows) / 0.9:
        return None  # the labels are not of whole clusters
    value, interval = prediction_powered(people, rows, measured.values, measured.units if is_grouped else None)
    return Corrected(value=value, ci=interval, labels=len(rows), method="PPI++")


def _with_calibration(store: Store, step: Any, measured: Measured) -> Corrected | None:
    found = labels.calibrations_of(store, step.judge_version)
    is_plain = measured.cases == len(measured.values) and not measured.grouping.clusters and not step.settings["when"]
    if not found or not is_plain or not np.isin(measured.values, (0, 1)).all():
        return None
    report = found[-1].report
    if len(report["levels"]) != 2 or not report["confusion"] or report["pass_at"] != measured.pass_at:
        return None
    estimate = rogan_gladen(float(measured.values.sum()), measured.cases, np.array(report["confusion"]))
    return Corrected(value=estimate[0], ci=estimate[1], labels=report["n"], method="Rogan-Gladen") if estimate else None
