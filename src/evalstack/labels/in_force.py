"""Which of a judge version's calibrations counts, for gates and for the correction of its rate."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from evalstack.core.results.labels import FEWEST_LABELS
from evalstack.labels.records import NEVER_CALIBRATED, CalibrationInForce
from evalstack.registry import labels, versions
from evalstack.registry.connection.store import Store
from evalstack.registry.labels import JudgeUse, StoredCalibration
from evalstack.registry.records import MetricStep, metric_steps
from evalstack.registry.run_data import runs


def index_in_force(made: Sequence[tuple[int, JudgeUse]], use: JudgeUse, min_labels: int = FEWEST_LABELS) -> int:
    """Which of the calibrations of these sizes and uses, oldest first, counts: the latest large one, else the largest.

    A judge may do well on one spec's outputs and badly on another's, so a metric's own comes before any other.
    """
    _, _, index = max((min(n, min_labels), its_use == use, index) for index, (n, its_use) in enumerate(made))
    return index


def stored_in_force(
    store: Store, judge_version: str, use: JudgeUse, at: datetime | None = None, min_labels: int = FEWEST_LABELS
) -> StoredCalibration | None:
    """The calibration that counts now, or that counted at the moment `at`."""
    found = labels.calibrations_of(store, judge_version, at)
    return found[index_in_force([(each.n, each.use) for each in found], use, min_labels)] if found else None


def calibration_in_force(store: Store, spec: str, step: MetricStep, min_labels: int) -> CalibrationInForce | None:
    """The main figures of the calibration that counts for a run's step, with the models that were measured in it."""
    assert step.judge_version
    if (found := stored_in_force(store, step.judge_version, JudgeUse(spec, step.metric), None, min_labels)) is None:
        return None
    in_force = _figures(store, step.judge_version, found)
    in_force.is_of_other_text = is_of_other_text(store, found, spec, step)
    return in_force


def in_force_as_data(
    store: Store, judge_version: str, use: JudgeUse, at: datetime | None = None
) -> dict[str, Any] | str:
    """The calibration that counts as an audit gives it: a dictionary, or the words that there is none."""
    found = stored_in_force(store, judge_version, use, at)
    return _figures(store, judge_version, found).model_dump() if found else NEVER_CALIBRATED


def is_of_other_text(store: Store, calibration: StoredCalibration, spec: str, step: MetricStep) -> bool:
    """Whether the metric has been given another `extract` or output since. Another spec's data may need its own."""
    if calibration.use != (spec, step.metric):
        return False
    then = (each for each in metric_steps(runs.steps_of(store, calibration.run)) if each.metric == step.metric)
    return any(_judged_text(store, each) != _judged_text(store, step) for each in then)


def _judged_text(store: Store, step: MetricStep) -> tuple[object, object]:
    return step.settings.inputs.get("output"), (versions.content(store, step.version) or {}).get("extract")


def _figures(store: Store, judge_version: str, found: StoredCalibration) -> CalibrationInForce:
    served = labels.models_served(store, judge_version, found.run)
    return CalibrationInForce.model_validate(
        found.report | {"calibrated_at": found.created_at, "models_served": served}
    )
