"""How far a judge version can be trusted: the calibration in force, and its agreement with people over time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from statistics import fmean
from typing import Any

from evalstack.core.scores import TOLERANCE
from evalstack.core.wording import count
from evalstack.labels.records import NEVER_CALIBRATED
from evalstack.registry import labels
from evalstack.registry.labels import StoredCalibration
from evalstack.registry.records import (
    ReviewLabel,
)
from evalstack.registry.store import Store
from evalstack.specs.sections import FEWEST_LABELS
from evalstack.tasks.judging.labelling import HUMAN, Labelling


def index_in_force(sizes: Sequence[int], min_labels: int = FEWEST_LABELS) -> int:
    """Which of the calibrations of these sizes, oldest first, counts: the latest large enough, else the largest."""
    return max(range(len(sizes)), key=lambda index: (min(sizes[index], min_labels), index))


def stored_in_force(
    store: Store, judge_version: str, at: datetime | None = None, min_labels: int = FEWEST_LABELS
) -> StoredCalibration | None:
    found = labels.calibrations_of(store, judge_version, at)
    return found[index_in_force([each.n for each in found], min_labels)] if found else None


def in_force(
    store: Store, judge_version: str, at: datetime | None = None, min_labels: int = FEWEST_LABELS
) -> dict[str, Any] | str:
    """The figures of the calibration in force, or the words that there is none."""
    if not (found := stored_in_force(store, judge_version, at, min_labels)):
        return NEVER_CALIBRATED
    figures = {name: found.report[name] for name in ("n", "errors", "accuracy", "kappa", "kappa_ci", "pass_at")}
    served = labels.models_served(store, judge_version, found.run)
    return figures | {"calibrated_at": found.created_at, "models_served": served}


def agreement_over_time(store: Store, judge_version: str) -> list[dict[str, Any]]:
    """A point for each calibration, and for each run whose queue people have labelled."""
    points = [
        _point(found.created_at, "calibration", found.n, found.accuracy, found.report["pass_at"], found.kappa)
        for found in labels.calibrations_of(store, judge_version)
        if found.accuracy is not None
    ]
    by_run: dict[tuple[str, float | None], dict[bytes, list[ReviewLabel]]] = defaultdict(lambda: defaultdict(list))
    for label in labels.reviewed_against(store, judge_version):
        if label.made_by == HUMAN:
            by_run[label.run_id, label.settings.pass_at][label.subject].append(label)
    for (run, pass_at), outputs in by_run.items():
        shares = [fmean(map(_agrees, given)) for given in outputs.values()]
        at = max(label.created_at for given in outputs.values() for label in given)
        points.append(_point(at, f"review of run {run}", len(shares), fmean(shares), pass_at))
    return sorted(points, key=lambda point: point["at"])


def _point(
    at: datetime, source: str, n: int, accuracy: float, pass_at: float | None, kappa: float | None = None
) -> dict[str, Any]:
    return {"at": at, "source": source, "n": n, "accuracy": accuracy, "kappa": kappa, "pass_at": pass_at}


def _agrees(label: ReviewLabel) -> bool:
    """Whether the person and the judge are on the same side of `pass_at` or, without one, on the same level."""
    labelling = Labelling.of(label.settings)
    assert labelling  # or there would have been nothing to review
    if (pass_at := label.settings.pass_at) is not None:
        return (label.value >= pass_at - TOLERANCE) == (label.judged >= pass_at - TOLERANCE)
    if labelling.is_share:
        return (label.value >= 1) == (label.judged >= 1)
    steps = labelling.scale.high - labelling.scale.low
    return round(label.value * steps) == round(label.judged * steps)


def drift(store: Store, judge_version: str) -> str | None:
    """In words, a fall of the judge's agreement with people that noise is unlikely to explain."""
    for first, point in _pairs_to_test(agreement_over_time(store, judge_version)):
        from evalstack.stats.agreement import DRIFT_ALPHA, drop_p_value

        before, after = ((round(each["accuracy"] * each["n"]), each["n"]) for each in (first, point))
        if (p_value := drop_p_value(before, after)) <= DRIFT_ALPHA:
            fall = f"from {first['accuracy']:.0%} to {point['accuracy']:.0%}"
            return (
                f"agreement with people fell {fall} in the latest {point['source']} "
                f"({count(point['n'], 'label')}, p = {p_value:.1g})"
            )
    return None


def _pairs_to_test(points: list[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The latest points, each with the first before it that counted agreement at the same `pass_at`.

    A slow decline would never show against the last but one. The latest review is tested by itself: a calibration
    after it mixes its labels with all earlier ones. A point too small to show a fall hides none at either end.
    """
    large = [point for point in points if point["n"] >= FEWEST_LABELS]
    latest = {
        (point["source"] == "calibration", is_large): point
        for is_large, group in ((True, large), (False, points))
        for point in group
    }
    for point in latest.values():
        for group in (large, points):
            earlier = [each for each in group if each["at"] < point["at"] and each["pass_at"] == point["pass_at"]]
            if earlier:
                yield earlier[0], point
