"""Which of a judge version's calibrations counts, for gates and for the correction of its rate."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from evalstack.core.results.labels import FEWEST_LABELS
from evalstack.labels.records import NEVER_CALIBRATED, CalibrationInForce
from evalstack.registry import labels
from evalstack.registry.connection.store import Store
from evalstack.registry.labels import StoredCalibration


def index_in_force(sizes: Sequence[int], min_labels: int = FEWEST_LABELS) -> int:
    """Which of the calibrations of these sizes, oldest first, counts: the latest large enough, else the largest."""
    return max(range(len(sizes)), key=lambda index: (min(sizes[index], min_labels), index))


def stored_in_force(
    store: Store, judge_version: str, at: datetime | None = None, min_labels: int = FEWEST_LABELS
) -> StoredCalibration | None:
    """The calibration that counts now, or that counted at the moment `at`."""
    found = labels.calibrations_of(store, judge_version, at)
    return found[index_in_force([each.n for each in found], min_labels)] if found else None


def calibration_in_force(
    store: Store, judge_version: str, at: datetime | None = None, min_labels: int = FEWEST_LABELS
) -> CalibrationInForce | None:
    """The main figures of the calibration that counts, with the models that were measured in it."""
    if (found := stored_in_force(store, judge_version, at, min_labels)) is None:
        return None
    served = labels.models_served(store, judge_version, found.run)
    return CalibrationInForce.model_validate(
        found.report | {"calibrated_at": found.created_at, "models_served": served}
    )


def in_force_as_data(store: Store, judge_version: str, at: datetime | None = None) -> dict[str, Any] | str:
    """The calibration that counts as an audit gives it: a dictionary, or the words that there is none."""
    found = calibration_in_force(store, judge_version, at)
    return found.model_dump() if found else NEVER_CALIBRATED
