"""How far the mean of a screened metric may be from the one that the judge alone would have given."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evalstack.stats.intervals import Floats, Indices, Interval
from evalstack.stats.significance import Z

GATE_ERRORS = 2.6  # a limit within so many standard errors is not the screen's to decide


@dataclass(frozen=True)
class ScreenError:
    """The shift from the stored values' mean to the judge's own, and how sure that shift is."""

    shift: float = 0
    standard_error: float = 0
    most: float = 0  # the share of the mean that the screen decided, which no error can exceed

    def __sub__(self, other: "ScreenError") -> "ScreenError":
        """That of a difference. Errors that two runs share cancel, so this is on the safe side."""
        spread = math.hypot(self.standard_error, other.standard_error)
        return ScreenError(self.shift - other.shift, spread, self.most + other.most)

    @property
    def reach(self) -> float:
        """A gate's limit within this distance of the estimate is the judge's to decide."""
        return min(GATE_ERRORS * self.standard_error, self.most)

    def widened(self, mean: float, interval: Interval | None, low: float = 0) -> Interval | None:
        """The interval of the stored values' mean, shifted and with the screen's variance added."""
        if interval is None or not self.most:
            return interval
        own = min(Z * self.standard_error, self.most)
        below, above = math.hypot(mean - interval[0], own), math.hypot(interval[1] - mean, own)
        return max(low, mean + self.shift - below), min(1.0, mean + self.shift + above)


@dataclass(frozen=True)
class ScreenedRows:
    """What a screen said of each scored row. A row that it was sure of is settled, audited, or judged anyway."""

    verdicts: Floats  # NaN where it was not sure, or not asked
    is_settled: NDArray[np.bool_]  # its verdict stands in for the judge's
    is_audited: NDArray[np.bool_]  # drawn at random from the sure rows, and judged
    pass_at: float | None  # the threshold that its verdicts are about

    @classmethod
    def of(cls, said: Sequence[tuple[str, float] | None], pass_at: float | None) -> Self | None:
        """From each row's role and verdict, where the screen was sure. None where it settled no row."""
        roles = np.array([each[0] if each else "" for each in said], dtype=str)
        verdicts = np.array([each[1] if each else np.nan for each in said])
        return cls(verdicts, roles == "settled", roles == "audited", pass_at) if (roles == "settled").any() else None

    def role(self, row: int) -> str | None:
        """None where the screen was not sure."""
        if np.isnan(self.verdicts[row]):
            return None
        return "settled" if self.is_settled[row] else "audited" if self.is_audited[row] else "judged"

    def take(self, rows: Indices) -> Self:
        return type(self)(self.verdicts[rows], self.is_settled[rows], self.is_audited[rows], self.pass_at)

    def error(self, values: Floats, weights: Floats) -> ScreenError:
        """Of the weighted mean of `values`, which are the judge's wherever a row is not settled.

        The audit estimates the errors on all sure rows, and those that are seen are taken off. So rows that were
        judged anyway, as those with a stored verdict are, need not be like the others.
        """
        if not self.is_settled.any():
            return ScreenError()
        is_sure, most = ~np.isnan(self.verdicts), float(weights[self.is_settled].sum())
        sure, audited = int(is_sure.sum()), int(self.is_audited.sum())
        if not audited:
            return ScreenError(0, most, most)
        misses = np.where(is_sure, values - self.verdicts, 0)
        shift = sure * float((weights * misses)[self.is_audited].mean()) - float(weights @ misses)
        passes = float(weights[self.is_settled] @ self.verdicts[self.is_settled])
        # One more than was seen, since rare errors may all have missed the audit.
        miss_rate = (float((misses[self.is_audited] ** 2).sum()) + 1) / (audited + 2)
        variance = sure * float((weights[is_sure] ** 2).sum()) * miss_rate * (1 - audited / sure) / audited
        return ScreenError(min(max(shift, -passes), most - passes), math.sqrt(variance), most)

    def agreed(self, values: Floats) -> int:
        """On how many audited rows the judge gave the screen's verdict."""
        return int((np.abs(values - self.verdicts)[self.is_audited] < 0.5).sum())
