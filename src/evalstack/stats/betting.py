"""Deciding a gate before all cases are scored, at an error rate that holds however often one looks.

Betting without replacement, after Waudby-Smith and Ramdas: if the mean of all cases were exactly the threshold, a
fortune staked on their being above it, or below, would be a fair game, and would reach 1/alpha with chance alpha.
"""

import numpy as np

ALPHA = 0.01
_STAKES = 0.5 ** np.arange(1, 9)
_EDGE = 1e-9


class BettingTest:
    """Does the mean of `size` values from 0 to 1 reach `threshold`? They must be given in a random order."""

    def __init__(self, size: int, threshold: float, alpha: float = ALPHA) -> None:
        self.size, self.threshold, self.alpha = size, threshold, alpha
        self.seen = 0
        self.verdict: bool | None = None
        self._lacking = size * threshold
        self._above, self._below = np.ones(len(_STAKES)), np.ones(len(_STAKES))

    def see(self, value: float) -> None:
        if self.verdict is not None:
            return
        fair = min(max(self._lacking / (self.size - self.seen), _EDGE), 1 - _EDGE)
        # Plain products suffice: the bet ends before one overflows, and one that underflows is out of the game.
        self._above *= 1 + _STAKES * (value / fair - 1)
        self._below *= 1 + _STAKES * ((1 - value) / (1 - fair) - 1)
        self.seen, self._lacking = self.seen + 1, self._lacking - value
        goal, slack = len(_STAKES) / self.alpha, _EDGE * self.size
        if self._lacking <= slack or self._lacking > self.size - self.seen + slack:
            self.verdict = self._lacking <= slack
        elif self._above.sum() >= goal or self._below.sum() >= goal:
            self.verdict = bool(self._above.sum() >= goal)
