"""A screen: a logistic regression that predicts a judge's verdict from cheap signals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtr

from evalstack.stats.intervals import Floats, Indices, compact
from evalstack.stats.logistic import Regression

FOLDS = 5
_MOST_MISSED = 0.05  # of one verdict's cases, that may be settled as the other
_DOUBT = 0.1  # the bound on that share is one-sided, at 90%


@dataclass(frozen=True)
class Screen:
    """The chance of a pass given the signals, and the chances beyond which a case needs no judge."""

    regression: Regression
    passes_above: float | None  # None where the pilot had too few failures to show that any chance is safe
    fails_below: float | None

    @classmethod
    def fit(cls, signals: Floats, verdicts: Floats, units: Indices) -> Self | None:
        """From a pilot's verdicts, from 0 to 1. None where it has too few units, or too few of both verdicts.

        Each verdict has its own cut-off. Under one bound on all errors, rare failures would be settled as passes.
        """
        if len(np.unique(units)) < FOLDS:
            return None
        regression, folds, held_out = Regression.fit(signals, verdicts), compact(units) % FOLDS, np.zeros(len(units))
        for fold in range(FOLDS):
            left = folds == fold
            held_out[left] = Regression.fit(signals[~left], verdicts[~left]).chances(signals[left])
        # Cases with equal signals differ from fold to fold, but the final screen settles all of them or none.
        chances = np.stack([held_out, regression.chances(signals)])
        above, below = _cut_off(chances[:, verdicts <= 0.5]), _cut_off(-chances[:, verdicts >= 0.5])
        if above is None and below is None:
            return None
        return cls(regression, None if above is None else max(above, 0.5), None if below is None else min(-below, 0.5))

    def verdicts(self, signals: Floats) -> Floats:
        """1 or 0 where it is sure. NaN where it is not, or where a signal is missing."""
        chances, sure = self.regression.chances(signals), np.full(len(signals), np.nan)
        if self.passes_above is not None:
            sure[chances > self.passes_above] = 1
        if self.fails_below is not None:
            sure[chances < self.fails_below] = 0
        return sure


def _cut_off(of_other_verdict: Floats) -> float | None:
    """The lowest value above which, by the Clopper-Pearson bound, at most 5% of such cases lie in each row."""
    size = of_other_verdict.shape[1]
    allowed = np.flatnonzero(bdtr(np.arange(size), size, _MOST_MISSED) <= _DOUBT)
    if not len(allowed):
        return None
    return float(np.sort(of_other_verdict, axis=1)[:, -1 - allowed[-1]].max())
