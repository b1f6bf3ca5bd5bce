"""A judge version's agreement with people over time, and whether it has fallen."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from evalstack.core.results.direction import reaches
from evalstack.core.results.labels import FEWEST_LABELS, HUMAN
from evalstack.core.wording import count
from evalstack.registry import labels
from evalstack.registry.connection.store import Store
from evalstack.registry.records import ReviewLabel

_CALIBRATION = "calibration"


@dataclass(frozen=True)
class AgreementPoint:
    """How often a judge agreed with people in one calibration, or in the review of one run."""

    at: datetime
    source: str
    n: int  # labelled outputs
    accuracy: float
    kappa: float | None  # of a calibration only
    pass_at: float | None  # the threshold at which agreement was counted

    @property
    def agreed(self) -> int:
        return round(self.accuracy * self.n)


def agreement_over_time(store: Store, judge_version: str) -> list[AgreementPoint]:
    """A point for each calibration, and for each run whose queue people have labelled, oldest first."""
    calibrations = [
        AgreementPoint(found.created_at, _CALIBRATION, found.n, found.accuracy, found.kappa, found.report["pass_at"])
        for found in labels.calibrations_of(store, judge_version)
        if found.accuracy is not None
    ]
    return sorted([*calibrations, *_reviews(store, judge_version)], key=lambda point: point.at)


def drift_of(store: Store, judge_version: str) -> str | None:
    """In words, a fall of the judge's agreement with people that noise is unlikely to explain."""
    for first, latest in _pairs_to_test(agreement_over_time(store, judge_version)):
        if latest.accuracy >= first.accuracy:
            continue
        from evalstack.stats.agreement import DRIFT_ALPHA, drop_p_value  # SciPy is slow to import, and rarely needed

        p_value = drop_p_value((first.agreed, first.n), (latest.agreed, latest.n))
        if p_value <= DRIFT_ALPHA:
            fall = f"from {first.accuracy:.0%} to {latest.accuracy:.0%}"
            evidence = f"{count(latest.n, 'label')}, p = {p_value:.1g}"
            return f"agreement with people fell {fall} in the latest {latest.source} ({evidence})"
    return None


def _reviews(store: Store, judge_version: str) -> Iterator[AgreementPoint]:
    """An output counts once, however many people labelled it."""
    by_run: dict[tuple[str, float | None], dict[bytes, list[ReviewLabel]]] = defaultdict(lambda: defaultdict(list))
    for label in labels.reviewed_against(store, judge_version):
        if label.made_by == HUMAN:
            by_run[label.run_id, label.settings.pass_at][label.subject].append(label)
    for (run, pass_at), by_output in by_run.items():
        shares = [fmean(map(agrees, given)) for given in by_output.values()]
        at = max(label.created_at for given in by_output.values() for label in given)
        yield AgreementPoint(at, f"review of run {run}", len(shares), fmean(shares), None, pass_at)


def agrees(label: ReviewLabel) -> bool:
    """Whether the person and the judge are on the same side of `pass_at` or, without one, on the same level."""
    from evalstack.tasks.judging.labelling import Labelling  # it imports the judges, which an audit does without

    labelling = Labelling.of(label.settings)
    assert labelling  # or there would have been nothing to review
    if (pass_at := label.settings.pass_at) is not None:
        return bool(reaches(label.value, pass_at) == reaches(label.judged, pass_at))
    if labelling.is_share:
        return (label.value >= 1) == (label.judged >= 1)
    steps = labelling.scale.high - labelling.scale.low
    return round(label.value * steps) == round(label.judged * steps)


def _pairs_to_test(points: list[AgreementPoint]) -> Iterator[tuple[AgreementPoint, AgreementPoint]]:
    """Each of the latest points, with the first before it that counted agreement at the same `pass_at`.

    The first, because a slow decline would never show against the last but one. Large points are also taken by
    themselves, so that a point too small to show a fall hides none at either end.
    """
    large = [point for point in points if point.n >= FEWEST_LABELS]
    for latest in (*_latest_of_each_kind(large), *_latest_of_each_kind(points)):
        for group in (large, points):
            earlier = [each for each in group if each.at < latest.at and each.pass_at == latest.pass_at]
            if earlier:
                yield earlier[0], latest


def _latest_of_each_kind(points: list[AgreementPoint]) -> list[AgreementPoint]:
    """The latest review is tested too, since a calibration after it mixes its labels with all earlier ones."""
    calibrations = [point for point in points if point.source == _CALIBRATION]
    reviews = [point for point in points if point.source != _CALIBRATION]
    return calibrations[-1:] + reviews[-1:]
