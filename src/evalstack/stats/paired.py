"""Is a difference between two runs on the same cases more than noise?"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import bdtr, ndtr

from evalstack.stats.bootstrap import percentile_interval
from evalstack.stats.intervals import Floats, Indices, Interval, bounded_interval, compact, standard_error, t_interval
from evalstack.stats.screen_error import ScreenError

_Z_WITH_POWER = 2.8  # 1.96 + 0.84: a two-sided test at 0.05 that finds the effect four times in five
_ALL_SIGNS_UP_TO = 13
_DRAWN_SIGNS_UP_TO = 1000
_DRAWS = 9999
_ENOUGH_FOR_T = 30


@dataclass(frozen=True)
class Difference:
    """How much higher the second run is than the first, and how sure that is."""

    value: float
    interval: Interval | None
    p_lower: float  # of a difference this low or lower, if nothing had changed
    p_higher: float
    standard_error: float | None

    @property
    def p_value(self) -> float:
        return min(1.0, 2 * min(self.p_lower, self.p_higher))

    @property
    def detectable(self) -> float | None:
        return _Z_WITH_POWER * self.standard_error if self.standard_error else None

    def pairs_needed(self, pairs: int) -> int | None:
        """How many pairs it would take to settle a difference of the size that was seen."""
        if not self.detectable or abs(self.value) <= 1e-12:
            return None
        return math.ceil(pairs * (self.detectable / self.value) ** 2)


def of_means(differences: Floats, clusters: Indices | None = None, span: float = 1) -> Difference:
    """The difference of two means, from the differences case by case. `span` is the width of the metric's range."""
    sums = differences if clusters is None else np.bincount(compact(clusters), differences).astype(float)
    moved = sums[np.abs(sums) > 1e-12]
    is_binary = bool(np.isin(differences, (-1, 0, 1)).all())
    use_t = not is_binary and len(moved) >= _ENOUGH_FOR_T
    interval = t_interval(differences, clusters) if use_t else bounded_interval(differences, clusters, -span, span)
    spread = standard_error(differences, clusters)
    return Difference(float(differences.mean()), interval, *_sign_flip(moved), spread[0] if spread else None)


def with_screens(found: Difference, error: ScreenError) -> Difference:
    """A difference of stored values, as one of the judge's own verdicts. Exact tests do not hold of an estimate."""
    if not error.most:
        return found
    value, spread = found.value + error.shift, math.hypot(found.standard_error or 0, error.standard_error)
    interval = error.widened(found.value, found.interval, -1)
    return Difference(value, interval, *_normal_tails(value / spread if spread else 0), spread)


def of_draws(value: float, draws: Floats | None) -> Difference:
    """The difference of two corpus figures, from bootstrap draws made with the same weights for both runs."""
    if draws is None:
        return Difference(value, None, 1, 1, None)
    lower = (np.count_nonzero(draws >= -1e-12) + 1) / (len(draws) + 1)
    higher = (np.count_nonzero(draws <= 1e-12) + 1) / (len(draws) + 1)
    return Difference(value, percentile_interval(draws), float(lower), float(higher), float(draws.std()))


def _normal_tails(z: float) -> tuple[float, float]:
    """The chances that a standard normal value is below `z`, and above it."""
    return float(ndtr(z)), float(ndtr(-z))


def _sign_flip(moved: Floats) -> tuple[float, float]:
    """Both tails of the sum under random signs. With equal sizes this is McNemar's exact test."""
    count, total = len(moved), float(moved.sum())
    if not count:
        return 1.0, 1.0
    if np.allclose(np.abs(moved), abs(moved[0]), rtol=1e-9, atol=0):
        gains = int((moved > 0).sum())
        return float(bdtr(gains, count, 0.5)), float(bdtr(count - gains, count, 0.5))
    if count > _DRAWN_SIGNS_UP_TO:
        return _normal_tails(total / math.sqrt(float((moved**2).sum())))
    is_drawn = count > _ALL_SIGNS_UP_TO
    flips = (
        np.random.default_rng(0).integers(0, 2, (_DRAWS, count), dtype=np.int8)
        if is_drawn
        else list(product((0, 1), repeat=count))
    )
    sums = 2 * (np.asarray(flips) @ moved) - total
    seen = 1 if is_drawn else 0  # the signs that were seen count as one more draw, so that no p-value is 0
    lower = (np.count_nonzero(sums - total <= 1e-9) + seen) / (len(sums) + seen)
    higher = (np.count_nonzero(total - sums <= 1e-9) + seen) / (len(sums) + seen)
    return float(lower), float(higher)


def holm(p_values: list[float]) -> list[float]:
    """P-values adjusted for being several, by Holm's method, in the order given."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return adjusted
