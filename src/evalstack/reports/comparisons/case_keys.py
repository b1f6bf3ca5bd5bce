"""The cases of a run by the hash of their content, which tells those that another run added, removed or edited."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import cases
from evalstack.reports.figures.measures import Grouping, RankedNames
from evalstack.stats.intervals import Indices

_TRIALS = 2**31  # more than any case has
_KEY_BYTES = 16


@dataclass(frozen=True)
class CaseKeys:
    """A row for each case of a run, in the run's order."""

    ids: RankedNames
    positions: Indices
    trials: Indices
    keys: NDArray[np.bytes_]

    @classmethod
    def load(cls, store: Store, run: int, grouping: Grouping) -> Self:
        positions: list[int] = []
        trials: list[int] = []
        keys: list[bytes] = []
        for page in cases.key_pages(store, run):
            positions += page.positions
            trials += page.trials
            keys += page.keys
        arrays = np.array(positions, np.int64), np.array(trials, np.int64)
        return cls(grouping.cases, *arrays, np.array(keys, f"S{_KEY_BYTES}"))

    def shared_with(self, other: "CaseKeys") -> tuple[Indices, Indices]:
        """The rows, here and there, of the cases that both have by id and trial. They are in the other's order."""
        own = self.ids.ranks_in(other.ids)[self.ids.ranks[self.positions]] * _TRIALS + self.trials
        theirs = other.ids.ranks[other.positions] * _TRIALS + other.trials
        _, here, there = np.intersect1d(own, theirs, return_indices=True)
        order = np.argsort(there)
        return here[order], there[order]

    def rows_besides(self, rows: Indices) -> Indices:
        return np.delete(np.arange(len(self.positions)), rows)

    def first_ids(self, rows: Indices, limit: int) -> list[str]:
        """The ids of these rows that sort first."""
        return [self.ids.names[rank] for rank in np.sort(self.ids.ranks[self.positions[rows]])[:limit].tolist()]

    def keys_at(self, rows: Indices) -> list[bytes]:
        return [key.ljust(_KEY_BYTES, b"\0") for key in self.keys[rows].tolist()]  # NumPy drops the zeros at the end
