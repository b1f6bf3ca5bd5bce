"""All that a comparison reads of a large run, as arrays. Reading it row by row takes ten times as long."""

from collections import Counter
from io import BytesIO
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun, StoredStep, metric_steps
from evalstack.registry.run_data import runs
from evalstack.registry.seals import packs
from evalstack.reports.comparisons.case_keys import CaseKeys
from evalstack.reports.figures.coverage import Unscored
from evalstack.reports.figures.measures import Grouping, Measured, RankedNames
from evalstack.stats.bootstrap import Counts

FEWEST_SCORES = 20_000  # up to here, rows are quick to read and to check against their seal
MOST_SCORES = 1_000_000  # a pack is held in memory whole
_NOTES = "notes"


class Packer:
    """Gathers a pack from what a run's report has read anyway."""

    def __init__(self) -> None:
        self._arrays: dict[str, NDArray[Any]] = {}
        self._notes: dict[str, object] = {}  # all that is no array

    @classmethod
    def if_worth_it(cls, store: Store, run: StoredRun) -> Self | None:
        """None for a run that is too small or too large to get a pack."""
        size = run.cases * sum(step.settings.trials for step in metric_steps(runs.steps_of(store, run.number)))
        return cls() if FEWEST_SCORES < size <= MOST_SCORES else None

    def add_cases(self, grouping: Grouping, keys: CaseKeys) -> None:
        self._add_names("ids", grouping.cases)
        if grouping.clusters:
            self._add_names("clusters", grouping.clusters)
        self._notes["slices"] = list(grouping.slices)
        for number, labels in enumerate(grouping.slices.values()):
            self._add_names(f"slice{number}", labels)
        self._add_numbers("cases", positions=keys.positions, trials=keys.trials)
        self._arrays["cases.keys"] = keys.keys

    def add_step(self, step: StoredStep, measured: Measured, unscored: Unscored) -> None:
        counts = measured.counts if measured.kind.is_corpus else Counts.none(len(measured.raw))
        self._add_numbers(f"step{step.id}", positions=measured.positions, trials=measured.trials, raw=measured.raw)
        self._add_numbers(f"step{step.id}", ends=counts.ends, columns=counts.columns, counts=counts.values)
        self._notes[f"step{step.id}"] = {"counted": counts.names, "lost": unscored.lost, "passed": unscored.passed}

    def content(self) -> bytes:
        file, notes = BytesIO(), np.frombuffer(orjson.dumps(self._notes), np.uint8)
        np.savez(file, allow_pickle=False, **self._arrays | {_NOTES: notes})
        return file.getvalue()

    def _add_names(self, name: str, ranked: RankedNames) -> None:
        self._notes[name] = ranked.names
        self._add_numbers(name, ranks=ranked.ranks)

    def _add_numbers(self, owner: str, **arrays: NDArray[Any]) -> None:
        self._arrays |= {f"{owner}.{name}": _narrowed(numbers) for name, numbers in arrays.items()}


def _narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    """In the smallest type that holds them exactly."""
    if not len(numbers) or not 0 <= numbers.min() <= numbers.max() < 2**32:
        return numbers
    narrow = numbers.astype(np.min_scalar_type(int(numbers.max())))
    return narrow if np.array_equal(narrow, numbers) else numbers


class Pack:
    """A stored pack. It gives what the `load` of each class would read from the rows."""

    def __init__(self, content: bytes) -> None:
        self._arrays = np.load(BytesIO(content))
        self._notes = orjson.loads(self._arrays[_NOTES].tobytes())

    @classmethod
    def of(cls, store: Store, run: StoredRun) -> Self | None:
        """None where the run has none, or none that is as it was sealed."""
        content = packs.of_run(store, run.number)
        return cls(content) if content else None

    def grouping(self) -> Grouping:
        slices = {column: self._names(f"slice{number}") for number, column in enumerate(self._notes["slices"])}
        return Grouping(self._names("ids"), self._names("clusters") if "clusters" in self._notes else None, slices)

    def case_keys(self, grouping: Grouping) -> CaseKeys:
        positions, trials = self._read("cases", np.int64, "positions", "trials")
        return CaseKeys(grouping.cases, positions, trials, self._arrays["cases.keys"])

    def measured(self, store: Store, step: StoredStep, grouping: Grouping) -> Measured:
        name = f"step{step.id}"
        positions, trials, ends, columns = self._read(name, np.int64, "positions", "trials", "ends", "columns")
        raw, counted = self._read(name, np.float64, "raw", "counts")
        counts = Counts(tuple(self._notes[name]["counted"]), ends, columns, counted)
        return Measured.of_step(store, step, grouping, positions, trials, raw, counts)

    def unscored(self, step: StoredStep) -> Unscored:
        notes = self._notes[f"step{step.id}"]
        return Unscored(Counter(notes["lost"]), Counter(notes["passed"]))

    def _names(self, name: str) -> RankedNames:
        return RankedNames(self._notes[name], *self._read(name, np.int64, "ranks"))

    def _read(self, owner: str, kind: type[np.generic], *names: str) -> list[NDArray[Any]]:
        return [self._arrays[f"{owner}.{name}"].astype(kind) for name in names]
