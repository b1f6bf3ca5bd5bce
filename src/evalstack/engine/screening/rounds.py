"""Which rows the judge gets, round by round: a pilot, the unsure with an audit of the sure, and at need the rest.

Every draw is by hash, so a second run asks for the same rows and finds their verdicts stored.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from evalstack.core.versions import digest
from evalstack.stats.intervals import Floats, Indices, compact
from evalstack.stats.screen_error import ScreenedRows
from evalstack.stats.screens import Screen

Mask: TypeAlias = NDArray[np.bool_]

_PILOT = 400
_OF_EACH_VERDICT = 100
_LARGEST_PILOT = 0.2  # of the rows
_AUDITED_SHARE = 0.05
_FEWEST_AUDITED = 100
_LEAST_AGREEMENT = 0.9


def draw_order(names: Sequence[str], salt: str) -> Indices:
    """Each name's place in an order that has nothing to do with the cases. Equal names share theirs."""
    hashes = b"".join(digest(f"{salt}:{name}".encode())[:8] for name in names)
    return compact(np.frombuffer(hashes, dtype=">i8").astype(np.int64))


@dataclass
class Rounds:
    """The rows that a judge is to score. Between rounds, the caller fills in `verdicts` and `is_open`."""

    signals: Floats  # a column for each; NaN where one is missing
    pilot_order: Indices  # of their clusters
    audit_order: Indices
    is_queued: Mask  # for people, and so always judged
    verdicts: Floats  # the judge's, from 0 to 1; NaN where there is none
    is_open: Mask  # it has no result yet
    pass_at: float | None = None

    def __post_init__(self) -> None:
        self.in_pilot = np.zeros(len(self.verdicts), dtype=bool)
        self.screen: Screen | None = None
        self.screened: ScreenedRows | None = None  # once the rounds are over, if the screen settles any row
        self.why_unused: str | None = None

    def ask(self, doubt: Callable[[Floats, ScreenedRows], str | None]) -> Iterator[Mask]:
        """The rows of each round. `doubt` gets the values that would be stored, and may give a reason to judge all."""
        if len(self.verdicts) <= _PILOT + _FEWEST_AUDITED:
            yield self._all(f"it takes over {_PILOT + _FEWEST_AUDITED} cases to learn from and to audit")
            return
        has_signals = np.isfinite(self.signals).all(axis=1)
        if has_signals.sum() <= _FEWEST_AUDITED:
            yield self._all(f"only {has_signals.sum():,} cases have a number for each of its signals")
            return
        yield from self._pilot()
        known = self.in_pilot & has_signals & ~np.isnan(self.verdicts)
        self.screen = Screen.fit(self.signals[known], self.verdicts[known], self.pilot_order[known])
        if self.screen is None:
            yield self._all("its pilot had too few clusters, or too few of both verdicts, to learn from")
            return
        sure = self.screen.verdicts(self.signals)
        sure[self.in_pilot | self.is_queued | ~has_signals] = np.nan
        in_audit = self._audit(~np.isnan(sure))
        yield np.isnan(sure) | in_audit
        if not self.is_open.any():
            self.why_unused = self._why_none_is_left(~np.isnan(sure) & ~in_audit)
            return
        values = np.where(self.is_open, sure, self.verdicts)
        sure[np.isnan(values)] = np.nan  # the judge had an error there
        screened = ScreenedRows(sure, self.is_open.copy(), in_audit & ~np.isnan(sure), self.pass_at)
        agreed, audited = screened.agreed(values), int(screened.is_audited.sum())
        if agreed < _LEAST_AGREEMENT * audited or not audited:
            yield self._all(f"the judge agreed with it on only {agreed:,} of {audited:,} audited cases")
        elif reason := doubt(values, screened):
            yield self._all(reason)
        else:
            self.screened = screened

    def _all(self, reason: str) -> Mask:
        self.why_unused = reason
        return np.ones(len(self.verdicts), dtype=bool)

    def _pilot(self) -> Iterator[Mask]:
        """It grows by as much as the rarer verdict's share calls for, since a round may be a batch that takes hours."""
        in_order, size = np.sort(self.pilot_order), _PILOT
        largest = math.ceil(_LARGEST_PILOT * len(in_order))
        while True:
            self.in_pilot = self.pilot_order <= in_order[size - 1]
            yield self.in_pilot
            seen = self.verdicts[self.in_pilot]
            rarer = min(int((seen <= 0.5).sum()), int((seen >= 0.5).sum()))
            if rarer >= _OF_EACH_VERDICT or len(seen) >= largest:
                return
            size = min(largest, math.ceil(1.1 * len(seen) * _OF_EACH_VERDICT / max(rarer, 1)))

    def _audit(self, is_sure: Mask) -> Mask:
        rows, in_audit = np.flatnonzero(is_sure), np.zeros(len(is_sure), dtype=bool)
        size = max(_FEWEST_AUDITED, math.ceil(_AUDITED_SHARE * len(rows)))
        in_audit[rows[np.argsort(self.audit_order[rows], kind="stable")[:size]]] = True
        return in_audit

    def _why_none_is_left(self, could_settle: Mask) -> str:
        if could_settle.any():
            return "the judge's own verdicts were stored already"
        if self.screen and None in (self.screen.passes_above, self.screen.fails_below):
            return "its pilot had too few failures, or too few passes, to learn from"
        return "its signals were sure of too few cases"
