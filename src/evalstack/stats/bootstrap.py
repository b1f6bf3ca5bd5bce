"""Intervals for figures that are functions of summed counts, such as BLEU or macro F1."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray

from evalstack.stats.intervals import Floats, Indices, Interval, compact

DRAWS = 2000
BUCKETS = 2000
FEWEST_UNITS = 10
_BLOCKS = 40  # of draws
MOST_NAMES = 6000  # the draws of more would not fit in memory
ROWS = "rows"  # every total comes with the number of rows that it sums


class CountsBuilder:
    """Gathers the counts of many rows, a batch at a time, without keeping a dictionary for each."""

    def __init__(self) -> None:
        self._index: dict[str, int] = defaultdict(count().__next__)
        self._columns, self._values, self._lengths = array("i"), array("d"), array("q", [0])

    def extend(self, rows: Sequence[Mapping[str, float]]) -> None:
        if not any(rows):
            self._lengths += array("q", [0]) * len(rows)
            return
        columns = map(self._index.__getitem__, chain.from_iterable(rows))
        values = chain.from_iterable([row.values() for row in rows])
        for gathered, items in ((self._columns, columns), (self._values, values), (self._lengths, map(len, rows))):
            gathered.frombytes(np.fromiter(items, gathered.typecode).tobytes())  # NumPy converts twice as fast

    def build(self) -> "Counts":
        return Counts(tuple(self._index), np.cumsum(self._lengths), np.asarray(self._columns), np.asarray(self._values))


@dataclass(frozen=True)
class Counts:
    """Named counts of each row, in compressed rows: most rows have few of the names."""

    names: tuple[str, ...]
    ends: Indices
    columns: Indices
    values: Floats

    @classmethod
    def none(cls, rows: int) -> "Counts":
        """Of rows that have no counts."""
        return cls((), np.zeros(rows + 1, np.int64), np.zeros(0, np.int64), np.zeros(0))

    def take(self, rows: Indices) -> "Counts":
        lengths = self.ends[rows + 1] - self.ends[rows]
        ends = np.concatenate(([0], np.cumsum(lengths)))
        cells = np.repeat(self.ends[rows] - ends[:-1], lengths) + np.arange(ends[-1])
        return Counts(self.names, ends, self.columns[cells], self.values[cells])

    def row(self, number: int) -> dict[str, float]:
        cells = slice(self.ends[number], self.ends[number + 1])
        return {
            self.names[column]: float(value)
            for column, value in zip(self.columns[cells], self.values[cells], strict=True)
        }

    def totals(self) -> dict[str, float]:
        sums = np.bincount(self.columns, self.values, len(self.names)).tolist()
        return {ROWS: len(self.ends) - 1, **dict(zip(self.names, sums, strict=True))}

    def resampled(self, units: Indices, names: list[str]) -> dict[str, Floats] | None:
        """Totals of `names` over bootstrap draws of whole units. Equal units give equal draws, which pairs two runs."""
        units = compact(units)
        size = int(units.max()) + 1 if len(units) else 0
        if size < FEWEST_UNITS or len(names) > MOST_NAMES:
            return None
        if size > BUCKETS:
            units, size = np.random.default_rng(0).permutation(size)[units] % BUCKETS, BUCKETS
        slot = {name: number for number, name in enumerate(names)}
        width = len(names) + 1  # the last column takes the names that are not wanted
        slots = np.array([slot.get(name, len(names)) for name in self.names], dtype=np.int32)
        cells = np.repeat(units * width, np.diff(self.ends))
        cells += slots[self.columns]
        sums = np.bincount(cells, self.values, size * width).reshape(size, width).astype(float)
        sums[:, -1] = np.bincount(units, minlength=size)
        return dict(zip([*names, ROWS], drawn_totals(sums).T, strict=True))


def drawn_totals(sums: Floats) -> Floats:
    """For each draw, the total of the units that it draws. `sums` has a row for each unit."""
    blocks = np.split(weights(len(sums)), _BLOCKS)  # as floats, all weights together would take 32 MB
    return np.concatenate([np.tensordot(block.astype(float), sums, 1) for block in blocks])


@lru_cache(maxsize=1)
def weights(size: int) -> NDArray[np.uint8]:
    """How often each of `size` units is drawn, in each draw."""
    random = np.random.default_rng(1)
    draws = (draw for _ in range(_BLOCKS) for draw in random.integers(0, size, (DRAWS // _BLOCKS, size), np.int32))
    return np.fromiter((np.bincount(draw, minlength=size) for draw in draws), np.dtype((np.uint8, size)), DRAWS)


def percentile_interval(draws: Floats) -> Interval | None:
    """The middle 95% of some draws. None at zero width, which would claim a certainty that data cannot give."""
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return None
    low, high = np.percentile(draws, [2.5, 97.5])
    return (float(low), float(high)) if high - low > 1e-12 else None
