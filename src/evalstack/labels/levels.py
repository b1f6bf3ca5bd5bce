"""The levels on which a judge and people are set against each other."""

from collections.abc import Sequence

import numpy as np

from evalstack.core.results.direction import reaches
from evalstack.registry.records import StoredScore
from evalstack.stats import agreement
from evalstack.stats.intervals import Indices
from evalstack.tasks.judging.labelling import Labelling
from evalstack.tasks.metrics.pairwise import WORTH_TO_B

_MOST_LEVELS = 21


class Levels:
    """How values from 0 to 1 fall into the rows and columns of the confusion table."""

    def __init__(self, labelling: Labelling, pass_at: float | None) -> None:
        self.pass_at, self.is_pairwise = pass_at, labelling.is_pairwise
        is_pass_fail = pass_at is not None and not self.is_pairwise
        self.names = ["fail", "pass"] if is_pass_fail else labelling.scale.levels[: _MOST_LEVELS + 1]
        self.is_ordered = len(self.names) > 2 and not self.is_pairwise

    def of(self, values: Sequence[float]) -> Indices:
        given = np.asarray(values, dtype=float)
        if self.pass_at is not None and not self.is_pairwise:
            return np.asarray(reaches(given, self.pass_at), dtype=int)
        return np.asarray(given * (len(self.names) - 1) + 0.5, dtype=int)

    def fit(self, values: Sequence[float]) -> bool:
        """Whether a confusion table can hold these values."""
        on_levels = np.allclose(self.of(values), np.asarray(values) * (len(self.names) - 1))
        return len(self.names) <= _MOST_LEVELS and (self.pass_at is not None or on_levels)

    def verdicts(self, score: StoredScore) -> list[float]:
        """The judge's values of one output: one, or for a comparison one for each order."""
        if not self.is_pairwise:
            return [score.scored_value]
        orders = score.details or {}
        return [WORTH_TO_B[orders[order]] for order in ("a_first", "b_first")]

    def agreement(self, score: StoredScore, labels: Sequence[float]) -> float:
        """The share of the pairs of a label and a verdict that are on one level."""
        return float((self.of(labels)[:, None] == self.of(self.verdicts(score))).mean())

    def kappa(self, first: Sequence[float], second: Sequence[float]) -> float | None:
        return agreement.kappa(
            agreement.confusion(self.of(first), self.of(second), len(self.names)), weighted=self.is_ordered
        )
