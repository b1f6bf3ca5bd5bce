"""How far a judge version can be trusted: the calibration in force, and its agreement with people over time."""

from collections import defaultdict
from datetime import datetime
from statistics import fmean
from typing import Any

from evalstack.registry import labels
from evalstack.registry.store import Store
from evalstack.reports.wording import NEVER_CALIBRATED, count


def in_force(store: Store, judge_version: str, at: datetime | None = None) -> dict[str, Any] | str:
    if not (found := labels.calibrations_of(store, judge_version, at)):
        return NEVER_CALIBRATED
    figures = {name: found[-1].report[name] for name in ("n", "accuracy", "kappa", "kappa_ci", "pass_at")}
    return figures | {"calibrated_at": found[-1].created_at}


def agreement_over_time(store: Store, judge_version: str) -> list[dict[str, Any]]:
    """A point for each calibration, and for each run whose queue people have labelled."""
    points = [
        _point(found.created_at, "calibration", found.n, found.accuracy, found.kappa)
        for found in labels.calibrations_of(store, judge_version)
        if found.accuracy is not None
    ]
    by_run: dict[str, dict[bytes, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for label in labels.reviewed_against(store, judge_version):
        if label.made_by == "human":
            by_run[label.run_id][label.subject].append(label)
    for run, outputs in by_run.items():
        shares = [fmean(map(_agrees, given)) for given in outputs.values()]
        at = max(label.created_at for given in outputs.values() for label in given)
        points.append(_point(at, f"review of run {run}", len(shares), fmean(shares)))
    return sorted(points, key=lambda point: point["at"])


def _point(at: datetime, source: str, n: int, accuracy: float, kappa: float | None = None) -> dict[str, Any]:
    return {"at": at, "source": source, "n": n, "accuracy": accuracy, "kappa": kappa}


def _agrees(label: Any) -> bool:
    if (pass_at := label.settings["pass_at"]) is not None:
        return bool((label.value >= pass_at - 1e-9) == (label.judged >= pass_at - 1e-9))
    levels = label.settings["review"]["scale"]["levels"]
    steps = len(levels) - 1 if isinstance(levels[0], str) else levels[1] - levels[0]
    if label.settings["review"]["is_share"]:
        return bool((label.value >= 1) == (label.judged >= 1))
    return bool(round(label.value * steps) == round(label.judged * steps))


def drift(store: Store, judge_version: str) -> str | None:
    """Against the first point, since a slow decline would never show against the last but one.

    The latest review is tested by itself too: a calibration after it mixes its labels with all earlier ones.
    """
    first, *later = agreement_over_time(store, judge_version) or [{}]
    if not later:
        return None
    from evalstack.stats.agreement import DRIFT_ALPHA, drop_p_value

    for point in {point["source"] == "calibration": point for point in later}.values():
        before, after = ((round(each["accuracy"] * each["n"]), each["n"]) for each in (first, point))
        if (p_value := drop_p_value(before, after)) <= DRIFT_ALPHA:
            fall = f"from {first['accuracy']:.0%} to {point['accuracy']:.0%}"
            return (
                f"agreement with people fell {fall} in the latest {point['source']} "
                f"({count(point['n'], 'label')}, p = {p_value:.1g})"
            )
    return None
