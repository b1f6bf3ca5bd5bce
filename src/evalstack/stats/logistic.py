"""Logistic regression on a few signals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from evalstack.stats.intervals import Floats

_NEWTON_STEPS = 50


@dataclass(frozen=True)
class Regression:
    """The log-odds of a pass, as a weighted sum of signals."""

    intercept: float
    weights: Floats  # of the signals as they are given

    @classmethod
    def fit(cls, signals: Floats, verdicts: Floats) -> Self:
        """By Newton's method, on standardised signals, with an L2 penalty of C = 1."""
        centre, spread = signals.mean(axis=0), signals.std(axis=0)
        spread = np.where(np.ptp(signals, axis=0) > 0, spread, np.inf)  # a constant gets no weight
        design = np.column_stack([np.ones(len(signals)), (signals - centre) / spread])
        penalty, fitted = np.array([1e-6, *[1.0] * signals.shape[1]]), np.zeros(design.shape[1])
        for _ in range(_NEWTON_STEPS):
            chance = expit(design @ fitted)
            curvature = (design.T * (chance * (1 - chance))) @ design + np.diag(penalty)
            step = np.linalg.solve(curvature, design.T @ (verdicts - chance) - penalty * fitted)
            fitted += step
            if np.abs(step).max() < 1e-9:
                break
        weights = fitted[1:] / spread
        return cls(float(fitted[0] - weights @ centre), weights)

    def chances(self, signals: Floats) -> Floats:
        return np.asarray(expit(self.intercept + (signals * self.weights).sum(axis=1)))
