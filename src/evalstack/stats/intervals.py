"""95% intervals for a mean. docs/statistics.md gives the formulas."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from evalstack.stats.significance import Z

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Interval: TypeAlias = tuple[float, float]


def t_quantile(degrees: float) -> float:
    """How many standard errors a 95% interval reaches to each side, by Student's t."""
    from scipy.special import stdtrit  # slow to import, and most runs have no use for it

    return float(stdtrit(degrees, 0.975))


def compact(labels: Indices) -> Indices:
    """The same grouping, numbered from 0 without gaps and in the same order."""
    return np.unique(labels, return_inverse=True)[1]


def means_by(values: Floats, groups: Indices) -> Floats:
    """The mean of the values in each group, in the order of the groups' numbers."""
    groups = compact(groups)
    return np.asarray(np.bincount(groups, values) / np.bincount(groups))


def cluster_variance(values: Floats, clusters: Indices) -> float:
    """The jackknife variance of the mean, leaving out one cluster at a time."""
    clusters = compact(clusters)
    sizes, sums = np.bincount(clusters), np.bincount(clusters, values)
    shifts = (sums - sizes * values.mean()) / (len(values) - sizes)
    return float((len(sizes) - 1) / len(sizes) * (shifts**2).sum())


def bounded_interval(
    values: Floats, clusters: Indices | None = None, low: float = 0, high: float = 1
) -> Interval | None:
    """Wilson's interval, extended to graded scores: the part that was not seen may sit at the bound."""
    if not len(values):
        return None
    scaled = np.clip((values - low) / (high - low), 0, 1)
    mean, variance, size, z = float(scaled.mean()), float(scaled.var()), float(len(scaled)), Z
    if clusters is not None:
        sizes = np.bincount(compact(clusters))
        if len(sizes) < 2:
            return None
        z = t_quantile(len(sizes) - 1)
        if variance < 1e-15:
            size = size**2 / float((sizes**2).sum())
        elif between := cluster_variance(scaled, clusters):
            size = min(size, variance / between)
    bottom, top = _lower(mean, variance, z * z / size), 1 - _lower(1 - mean, variance, z * z / size)
    return low + bottom * (high - low), low + top * (high - low)


def _lower(mean: float, variance: float, k: float) -> float:
    if mean < 1e-15:
        return 0.0
    c = mean + variance / mean
    return max(0.0, (mean + k * c / 2 - math.sqrt(k * variance + k * k * c * c / 4)) / (1 + k))


def standard_error(values: Floats, clusters: Indices | None = None) -> tuple[float, int] | None:
    """The standard error of the mean, with its degrees of freedom."""
    units = len(values) if clusters is None else len(np.unique(clusters))
    if units < 2:
        return None
    variance = values.var(ddof=1) / units if clusters is None else cluster_variance(values, clusters)
    return math.sqrt(variance), units - 1


def t_interval(values: Floats, clusters: Indices | None = None) -> Interval | None:
    """Student's interval for a mean. None with fewer than two values, or two clusters."""
    if (spread := standard_error(values, clusters)) is None:
        return None
    error, degrees = spread
    mean, half = float(values.mean()), t_quantile(degrees) * error
    return mean - half, mean + half
