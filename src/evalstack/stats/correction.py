"""A judge's rate, corrected for its errors."""

import math

import numpy as np

from evalstack.stats.agreement import resampled_interval
from evalstack.stats.bootstrap import DRAWS, FEWEST_UNITS
from evalstack.stats.intervals import Floats, Indices, Interval, bounded_interval, t_quantile

FEWEST_RANDOM_LABELS = 50  # of a run's own outputs, for prediction-powered inference
FEWEST_IN_A_CLASS = 20


def _weight(people: Floats, judge: Floats) -> float:
    """How far to rely on the judge: the slope of people's labels on its scores, kept from 0 to 1."""
    variance = float(judge.var())
    if variance <= 1e-12:
        return 0.0
    covariance = ((people - people.mean()) * (judge - judge.mean())).mean()
    return float(np.clip(covariance / variance, 0, 1))


def prediction_powered(
    people: Floats, labelled: Indices, judged: Floats, clusters: Indices | None = None
) -> tuple[float, Interval | None]:
    """The mean that people would give to all judged rows, with its interval, by PPI++ (arXiv:2311.01453).

    People have labelled the rows `labelled`, a uniform sample of those judged.
    """
    judge, n, total = judged[labelled], len(labelled), len(judged)
    weight = _weight(people, judge)
    estimate = float(people.mean() + weight * (judged.mean() - judge.mean()))
    interval: Interval | None
    if n == total:
        interval = bounded_interval(people, None if clusters is None else clusters[labelled])
    elif clusters is None:
        # One error more than was seen is assumed, since a judge's rare errors may all have missed the sample.
        squared_errors = n * float((people - weight * judge).var()) + 1
        from_labelling_a_sample = (1 / n - 1 / total) * squared_errors / (n - 2)
        variance = from_labelling_a_sample + float(people.var()) / total
        half = t_quantile(n - 2) * math.sqrt(variance)
        interval = estimate - half, estimate + half
    else:
        interval = _clustered(people, labelled, judged, clusters)
    return float(np.clip(estimate, 0, 1)), interval and (max(0.0, interval[0]), min(1.0, interval[1]))


def _clustered(people: Floats, labelled: Indices, judged: Floats, clusters: Indices) -> Interval | None:
    known = np.full(len(judged), np.nan)
    known[labelled] = people

    def estimate(rows: Indices) -> float | None:
        kept = rows[~np.isnan(known[rows])]
        if not len(kept):
            return None
        shift = judged[rows].mean() - judged[kept].mean()
        return float(known[kept].mean() + _weight(known[kept], judged[kept]) * shift)

    return resampled_interval(estimate, clusters) if len(np.unique(clusters[labelled])) >= FEWEST_UNITS else None


def rogan_gladen(passes: float, judged: int, table: Floats, screen_error: float = 0) -> tuple[float, Interval] | None:
    """A pass rate corrected for the judge's errors on other cases, with its interval (arXiv:2511.21140).

    None where the confusion table says too little of those errors. `screen_error` is the standard error of a rate
    that a screen has estimated.
    """
    (true_negatives, false_positives), (false_negatives, true_positives) = table
    if table.sum(axis=1).min() < FEWEST_IN_A_CLASS:
        return None
    rng = np.random.default_rng(0)
    pairs = (passes, judged - passes), (true_positives, false_negatives), (true_negatives, false_positives)
    rate, sensitivity, specificity = (  # each holds the share that was seen, and then its draws
        np.append(hits / (hits + misses), rng.beta(hits + 0.5, misses + 0.5, DRAWS)) for hits, misses in pairs
    )
    rate[1:] += rng.normal(0, screen_error, DRAWS)
    skill = sensitivity + specificity - 1
    if np.percentile(skill[1:], 2.5) <= 0:  # the judge may be no better than chance
        return None
    corrected = np.clip((rate + specificity - 1) / skill, 0, 1)
    low, high = np.percentile(corrected[1:], [2.5, 97.5])
    return float(corrected[0]), (float(low), float(high))
