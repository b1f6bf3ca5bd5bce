"""Agreement between a judge and people, and among people."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from evalstack.stats.bootstrap import DRAWS, FEWEST_UNITS, percentile_interval
from evalstack.stats.intervals import Floats, Indices, Interval, compact
from evalstack.stats.significance import Z

DRIFT_ALPHA = 0.01
_RESAMPLED_CELLS = 4_000_000  # bounds the work of a bootstrap that cannot be a product of matrices


def confusion(people: Indices, judge: Indices, levels: int, weights: Floats | None = None) -> Floats:
    """Count each pair of levels, with people's levels as the rows and the judge's as the columns."""
    return np.bincount(people * levels + judge, weights, levels * levels).reshape(levels, levels).astype(float)


def kappas(tables: Floats, weighted: bool) -> Floats:
    """The kappa of each of a stack of tables, and NaN where there is none."""
    levels = np.arange(tables.shape[-1])
    cost = (levels[:, None] - levels) ** 2 if weighted else 1 - np.eye(len(levels))
    chance = np.einsum("...i,ij,...j->...", tables.sum(-1), cost, tables.sum(-2)) / tables.sum((-1, -2))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(1 - (tables * cost).sum((-1, -2)) / chance)


def kappa(table: Floats, *, weighted: bool = False) -> float | None:
    """Cohen's kappa, with quadratic weights if asked. None where both sides use one and the same level."""
    value = float(kappas(table, weighted)) if table.sum() else math.nan
    return value if math.isfinite(value) else None


def kappa_interval(table: Floats, *, weighted: bool = False) -> Interval | None:
    """A 95% interval for kappa, from Dirichlet draws of the table.

    Each cell of the levels in use gets a little mass, so that even perfect agreement has a width.
    """
    used = table.sum(0) + table.sum(1) > 0
    cells = np.outer(used, used)
    draws = np.random.default_rng(0).gamma(table + 2 * cells / max(cells.sum(), 1), size=(DRAWS, *table.shape))
    bounds, seen = percentile_interval(kappas(draws, weighted)), kappa(table, weighted=weighted)
    if bounds is None or seen is None:
        return bounds
    return min(bounds[0], seen), max(bounds[1], seen)  # that mass keeps every draw short of the extremes


def after_choice(value: float, lower_bound: float, among: int, share: float = 1) -> float:
    """A figure that was picked as one of several, lowered so that it overstates the truth at most half of the time.

    `lower_bound` is that of its 95% interval, and `share` the part of its data on which it was picked.
    """
    return value - NormalDist().inv_cdf(1 - 0.5 / among) * (value - lower_bound) / Z * math.sqrt(share)


def resampled_interval(statistic: Callable[[Indices], float | None], units: Indices) -> Interval | None:
    """A 95% interval for any statistic, by a bootstrap over whole units. `statistic` takes the rows drawn."""
    units = compact(units)
    sizes, rng = np.bincount(units), np.random.default_rng(0)
    if len(sizes) < FEWEST_UNITS:
        return None
    rows, draws = np.arange(len(units)), []
    for _ in range(max(200, min(DRAWS, _RESAMPLED_CELLS // len(units)))):
        times = np.bincount(rng.integers(0, len(sizes), len(sizes)), minlength=len(sizes))
        draws.append(statistic(np.repeat(rows, times[units])))
    return percentile_interval(np.array(draws, dtype=float))


def spearman(first: Floats, second: Floats) -> float | None:
    """Spearman's rank correlation. None where either side has only one value, and so no order."""
    if len(first) < 2 or not np.ptp(first) or not np.ptp(second):
        return None
    # A bootstrap asks for it thousands of times, and SciPy's takes several times as long.
    one, other = _centred_ranks(first), _centred_ranks(second)
    return float(np.clip(one @ other / math.sqrt((one @ one) * (other @ other)), -1, 1))


def _centred_ranks(values: Floats) -> Floats:
    """Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return np.asarray((ordered.searchsorted(values) + ordered.searchsorted(values, "right") - len(values)) / 2)


def krippendorff_alpha(items: Sequence[Sequence[float]], *, nominal: bool = False) -> float | None:
    """Krippendorff's alpha among raters, from each item's ratings. An item rated once says nothing of agreement."""

    def disagreement(ratings: Floats) -> float:
        """Summed over all ordered pairs, and divided by one less than their number."""
        if nominal:
            _, counts = np.unique(ratings, return_counts=True)
            unequal_pairs = len(ratings) ** 2 - int((counts**2).sum())
            return unequal_pairs / (len(ratings) - 1)
        return float(2 * len(ratings) * ratings.var(ddof=1))

    rated = [np.asarray(ratings, dtype=float) for ratings in items if len(ratings) > 1]
    expected = disagreement(np.concatenate(rated)) if rated else 0
    return 1 - sum(map(disagreement, rated)) / expected if expected > 1e-12 else None


def drop_p_value(before: tuple[int, int], after: tuple[int, int]) -> float:
    """Fisher's exact test, one-sided, that the share of agreements has fallen. Each side is (agreements, labels)."""
    from scipy.stats import fisher_exact  # slow to import

    table = np.array([[agreements, labels - agreements] for agreements, labels in (before, after)])
    return float(fisher_exact(table, alternative="greater").pvalue)
