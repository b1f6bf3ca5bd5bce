"""The local judge's probability, weighed together with other metrics' values."""

import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, PrivateAttr

from evalstack.core.cases import Fields, as_typed
from evalstack.core.errors import CaseError
from evalstack.core.options import Options

_SUREST = 1 - 1e-6


def log_odds(probability: float) -> float:
    """The logit, which stays finite at 0 and 1."""
    bounded = min(max(probability, 1 - _SUREST), _SUREST)
    return math.log(bounded / (1 - bounded))


def logistic(total: float) -> float:
    """The probability that has these log-odds, without an overflow."""
    return (1 + math.tanh(total / 2)) / 2


class Blend(Options):
    """The log-odds of a pass, as a weighted sum."""

    intercept: float = 0
    judge: float = Field(1, description="The weight of the local judge's own log-odds.")
    metrics: dict[str, float] = Field(min_length=1, description="The weight of each other metric's value, by its id.")

    _versions: dict[str, str] = PrivateAttr({})

    def on_versions(self, versions: Mapping[str, str]) -> Self:
        """The blend of these versions of its metrics, by their ids. A column has none."""
        bound = self.model_copy()
        bound._versions = {name: versions[name] for name in self.metrics if name in versions}
        return bound

    def content(self) -> dict[str, Any]:
        """Its part of the judge's version. Another version of a metric makes another judge, with no calibration."""
        return self.model_dump() | {"versions": self._versions}

    def probability(self, own: float, case: Fields) -> float:
        """Of a pass, given the judge's own probability and a case with the metrics' values."""
        total = self.intercept + self.judge * log_odds(own)
        for name, weight in self.metrics.items():
            if not isinstance(value := as_typed(case.get(name)), int | float):
                raise CaseError(f"The blend needs a number for `{name}`.")
            total += weight * value
        return logistic(total)
