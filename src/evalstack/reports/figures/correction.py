"""Beside a judge's raw rate, the rate that people would have given."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from evalstack.core.results.direction import reaches
from evalstack.labels.in_force import is_of_other_text, stored_in_force
from evalstack.labels.random_labels import LabelsBySlot, are_shares, random_labels
from evalstack.labels.records import Calibration
from evalstack.registry import versions
from evalstack.registry.connection.store import Store
from evalstack.registry.labels import JudgeUse, StoredCalibration
from evalstack.registry.records import (
    MetricStep,
    StoredRun,
    StoredStep,
)
from evalstack.registry.run_data.results import Slot
from evalstack.registry.seals.labelling import label_faults
from evalstack.reports.figures.measures import Measured
from evalstack.reports.report import Corrected, Result
from evalstack.stats.correction import FEWEST_RANDOM_LABELS, prediction_powered, rogan_gladen
from evalstack.tasks.judging.labelling import Label, Labelling

_WHOLE_CLUSTER_SHARE = 0.9  # of their clusters' rows that labels must cover, to be a sample of whole clusters
_ALTERED = "labels in the store were altered, as `evalstack verify` shows"
_DRIFTED = "the judge has drifted, so it may not err here as it did in its calibration. Label a random sample"
_RANKED = "the labels are of the share of relevant passages, and the value is of their ranks"
_SAY_ONLY_WHETHER = (
    "its labels say only whether a case is wholly right, and the value rests on the share that is. "
    "Set `pass_at: 1`, or label a random sample with shares"
)


def add_corrected(
    result: Result, store: Store, run: StoredRun, step: MetricStep, steps: Sequence[StoredStep], measured: Measured
) -> None:
    """Give a result its corrected value or, where its labels measure another quantity, the reason that it has none."""
    if (labelling := Labelling.of(step.settings)) is None or not step.judge_version or not measured.cases:
        return
    given = random_labels(store, run, step, steps, labelling, _slots(measured))
    is_sampled = len(given) >= FEWEST_RANDOM_LABELS
    calibration = None if is_sampled else stored_in_force(store, step.judge_version, JudgeUse(run.spec, step.metric))
    if not is_sampled and (calibration is None or is_of_other_text(store, calibration, run.spec, step)):
        return
    if is_sampled and step.settings.queue and label_faults(store):
        result.corrected, result.not_corrected = None, _ALTERED
        return
    if reason := _other_quantity(store, step, labelling, measured, is_sampled and are_shares(given)):
        result.corrected, result.not_corrected = None, reason
        return
    corrected = _with_calibration(calibration, step, measured) if calibration else _with_labels(given, measured)
    if corrected and calibration and result.drift:
        result.corrected, result.not_corrected = None, _DRIFTED
    elif corrected:
        result.corrected, result.not_corrected = corrected, None


def _other_quantity(
    store: Store, step: MetricStep, labelling: Labelling, measured: Measured, has_shares: bool
) -> str | None:
    """Why the mean of people's labels would not be the headline that a perfect judge gives."""
    if not labelling.is_share:
        return None
    if versions.expanded(store, step.version)["options"].get("ranked"):
        return _RANKED
    return None if has_shares or measured.pass_at == 1 else _SAY_ONLY_WHETHER


def _slots(measured: Measured) -> list[Slot]:
    return list(zip(measured.positions.tolist(), measured.trials.tolist(), strict=True))


def _with_labels(given: LabelsBySlot, measured: Measured) -> Corrected | None:
    slots, pass_at = _slots(measured), measured.pass_at
    rows = np.array([row for row, slot in enumerate(slots) if slot in given])
    people = np.array([_mean_of_raters(given[slots[row]].values(), pass_at) for row in rows])
    is_grouped = len(np.unique(measured.units)) < len(slots)
    rows_in_labelled_clusters = np.isin(measured.units, measured.units[rows]).sum()
    if measured.grouping.clusters and rows_in_labelled_clusters > len(rows) / _WHOLE_CLUSTER_SHARE:
        return None
    judged, error = measured.values, measured.screen_error
    if measured.screened and not measured.screened.is_settled[rows].any():
        # The labelled rows were all judged, so the others must stand for the judge's verdicts too.
        judged = judged + measured.screened.is_settled * error.shift * len(judged) / measured.screened.is_settled.sum()
    value, interval = prediction_powered(people, rows, judged, measured.units if is_grouped else None)
    interval = replace(error, shift=0).widened(value, interval)
    return Corrected(value=value, ci=interval, labels=len(rows), method="PPI++")


def _mean_of_raters(labels: Iterable[Label], pass_at: float | None) -> float:
    """With `pass_at`, the share of the raters who pass the output."""
    return fmean(label.value if pass_at is None else reaches(label.value, pass_at) for label in labels)


def _with_calibration(stored: StoredCalibration, step: MetricStep, measured: Measured) -> Corrected | None:
    report = Calibration.model_validate(stored.report)
    is_plain = measured.cases == len(measured.values) and not measured.grouping.clusters and not step.settings.when
    if not is_plain or not np.isin(measured.values, (0, 1)).all():
        return None
    if len(report.levels) != 2 or not report.confusion or report.pass_at != measured.pass_at:
        return None
    error = measured.screen_error
    passes = float(measured.values.sum()) + error.shift * measured.cases
    estimate = rogan_gladen(passes, measured.cases, np.array(report.confusion), error.standard_error)
    return Corrected(value=estimate[0], ci=estimate[1], labels=report.n, method="Rogan-Gladen") if estimate else None
