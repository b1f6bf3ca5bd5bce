"""One judge version against people's labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np

from evalstack.core.results.labels import FEWEST_LABELS
from evalstack.core.wording import count
from evalstack.labels.levels import Levels
from evalstack.labels.records import Calibration, Disagreement, RaterAgreement, TunedOn
from evalstack.registry.records import MetricStep, StoredScore
from evalstack.stats import agreement
from evalstack.stats.intervals import Floats, Indices, Interval, bounded_interval
from evalstack.tasks.judging.judge import READING
from evalstack.tasks.judging.labelling import Labelling

WANTED_WIDTH = 0.2  # of kappa's interval
_FEWEST_IN_A_CLASS = 10


@dataclass(frozen=True)
class Judged:
    """One labelled output, with the judge's score of it."""

    score: StoredScore
    labels: dict[str, float]  # by rater
    cluster: str | None
    notes: Sequence[str] = ()

    @property
    def mean_label(self) -> float:
        return fmean(self.labels.values())

    @property
    def gap(self) -> float:
        """How far the judge is from the people."""
        return abs(self.score.scored_value - self.mean_label)


def calibration(step: MetricStep, labelling: Labelling, labelled: Sequence[Judged]) -> Calibration:
    """Measure a judge's agreement with people on the outputs that they labelled.

    With several raters the judge is set against each: a majority label would flatter it.
    """
    assert step.judge_version
    judged = [each for each in labelled if each.score.status == "scored"]
    levels = Levels(labelling, step.settings.pass_at)
    report = Calibration(
        metric=step.metric,
        version=step.label,
        judge_version=step.judge_version,
        n=len(judged),
        errors=sum(each.score.status == "error" for each in labelled),
        skipped=sum(each.score.status == "skipped" for each in labelled),
        reading=READING,
        levels=levels.names,
        pass_at=levels.pass_at,
    )
    if judged:
        _add_figures(report, judged, levels)
        report.raters = _raters(judged, levels)
        report.disagreements = _disagreements(judged, levels)
    report.notes = list(_notes(report))
    return report


def allow_for_choice(report: Calibration, tuned: TunedOn) -> None:
    """Mark a calibration as that of a tuned judge. Where these labels chose it, gates get a kappa without that luck."""
    report.tuned = tuned
    if tuned.chosen_on and tuned.chosen_among > 1 and report.kappa is not None:
        share = min(1, tuned.chosen_on / report.n)
        lowest = report.kappa_ci[0] if report.kappa_ci else -1
        report.kappa_after_choice = agreement.after_choice(report.kappa, lowest, tuned.chosen_among, share)


def _disagreements(judged: Sequence[Judged], levels: Levels) -> list[Disagreement]:
    """Every output on which the judge and a rater are on different levels, the farthest from the people first."""
    worst = sorted(judged, key=lambda each: each.gap, reverse=True)
    return [
        Disagreement(
            case_id=each.score.case_id,
            score_id=each.score.id,
            judge=each.score.scored_value,
            people=each.mean_label,
            reason=each.score.reason,
            notes=list(each.notes),
        )
        for each in worst
        if levels.agreement(each.score, list(each.labels.values())) < 1
    ]


def _add_figures(report: Calibration, judged: Sequence[Judged], levels: Levels) -> None:
    cells = [
        (at, label, verdict)
        for at, each in enumerate(judged)
        for label in each.labels.values()
        for verdict in levels.verdicts(each.score)
    ]
    case, people, judge = (np.array(column) for column in zip(*cells, strict=True))
    is_clustered = any(each.cluster for each in judged)
    units = np.unique([each.cluster or each.score.case_id for each in judged], return_inverse=True)[1]
    means = np.array([each.mean_label for each in judged])
    values = np.array([each.score.scored_value for each in judged])
    report.spearman = agreement.spearman(means, values)
    report.spearman_ci = agreement.resampled_interval(lambda rows: agreement.spearman(means[rows], values[rows]), units)
    if levels.is_pairwise:
        report.consistency = fmean(len(set(levels.verdicts(each.score))) == 1 for each in judged)
    if not levels.fit(judge.tolist()):
        return
    rows, columns = levels.of(people.tolist()), levels.of(judge.tolist())
    weights = 1 / np.bincount(case)[case]  # an output counts once, however many raters and orders it has

    def table_of(chosen: Indices) -> Floats:
        return agreement.confusion(rows[chosen], columns[chosen], len(levels.names), weights[chosen])

    table, weighted = table_of(np.arange(len(case))), levels.is_ordered
    right = np.bincount(case, (rows == columns) * weights).astype(float)
    report.confusion, report.accuracy = table.round(6).tolist(), float(right.mean())
    report.accuracy_ci = bounded_interval(right, units if is_clustered else None)
    report.kappa, report.kappa_unweighted = agreement.kappa(table, weighted=weighted), agreement.kappa(table)
    if report.kappa is not None:
        by_cluster = is_clustered and agreement.resampled_interval(
            lambda chosen: agreement.kappa(table_of(chosen), weighted=weighted), units[case]
        )
        report.kappa_ci = by_cluster or agreement.kappa_interval(table, weighted=weighted)
    if len(table) == 2:
        report.specificity, report.sensitivity = (
            float(row[at] / row.sum()) if row.sum() else None for at, row in enumerate(table)
        )
    report.labels_needed = _labels_needed(report.n, report.kappa_ci)


def _labels_needed(n: int, kappa_ci: Interval | None) -> int:
    """How many more would narrow kappa's interval to `WANTED_WIDTH`: it shrinks with the root of their number."""
    width = kappa_ci[1] - kappa_ci[0] if kappa_ci else 0
    for_width = math.ceil(n * ((width / WANTED_WIDTH) ** 2 - 1))
    return max(0, FEWEST_LABELS - n, for_width)


def _raters(judged: Sequence[Judged], levels: Levels) -> RaterAgreement | None:
    """The ceiling: how well people agree with each other, beside the judge against each on the same rows."""
    shared = [each for each in judged if len(each.labels) > 1]
    if not shared:
        return None
    raters = sorted({rater for each in shared for rater in each.labels})
    between, against = {}, {}
    for first, second in combinations(raters, 2):
        if pairs := [
            (each.labels[first], each.labels[second]) for each in shared if {first, second} <= each.labels.keys()
        ]:
            between[f"{first} and {second}"] = levels.kappa([a for a, _ in pairs], [b for _, b in pairs])
    for rater in raters:
        pairs = [
            (each.labels[rater], verdict)
            for each in shared
            if rater in each.labels
            for verdict in levels.verdicts(each.score)
        ]
        against[rater] = levels.kappa([a for a, _ in pairs], [b for _, b in pairs])
    ratings = [levels.of(list(each.labels.values())).tolist() for each in shared]
    alpha = agreement.krippendorff_alpha(ratings, nominal=not levels.is_ordered)
    return RaterAgreement(n=len(shared), alpha=alpha, between=between, judge_against=against)


def _notes(report: Calibration) -> Iterator[str]:
    if report.n and not report.confusion:
        yield "Its values lie between levels, so accuracy and kappa need a `pass_at` on the metric."
    elif report.n and report.kappa is None:
        yield "The judge and the people use one level only, so kappa says nothing. Label some of the other kind."
    if report.n < FEWEST_LABELS:
        yield f"{count(report.n, 'label')} can say little: aim for {FEWEST_LABELS} or more."
    elif len(report.confusion) == 2 and min(map(sum, report.confusion)) < _FEWEST_IN_A_CLASS:
        yield f"People gave one label under {_FEWEST_IN_A_CLASS} times, so little is known of the judge there."
    if report.errors:
        yield f"The judge failed on {count(report.errors, 'labelled case')}, which these figures leave out."
    if report.skipped:
        yield f"The judge found nothing to score in {count(report.skipped, 'labelled case')}, left out here."
