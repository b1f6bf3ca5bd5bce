"""Derived ids for rows that share their input side, so that removing one row does not hand its id to the next."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

import orjson

from evalstack.core.cases import Fields
from evalstack.core.json_values.jsontext import encode
from evalstack.core.stored_cases import Record
from evalstack.core.versions import digest
from evalstack.datasets.dataset import Dataset

OtherColumns = Callable[[Fields], dict[str, str]]  # of a case: those that are neither in its id nor an outcome


@dataclass
class _Group:
    """The rows whose ids have one stem."""

    first: dict[int, dict[str, int]] = field(default_factory=dict)  # by trial, a hash of each cell of its first row
    differing: set[str] = field(default_factory=set)
    trial_of_value: dict[tuple[str, int], int] = field(default_factory=dict)
    recurring: set[str] = field(default_factory=set)  # columns with a value that several trials have

    def add(self, trial: int, others: dict[str, str]) -> None:
        cells = {name: hash(text) for name, text in others.items()}
        self.differing.update(name for name, _ in self.first.setdefault(trial, cells).items() ^ cells.items())
        self.recurring.update(cell[0] for cell in cells.items() if self.trial_of_value.setdefault(cell, trial) != trial)

    def columns(self) -> set[str]:
        """Those that tell the rows apart. One that changes with every trial would split a case's trials."""
        return self.differing & self.recurring if len(self.first) > 1 else self.differing


def told_apart(dataset: Dataset, stems: Collection[str], others: OtherColumns) -> Dataset:
    """The dataset, where each id with one of these stems also has a hash of the columns in which its rows differ."""
    found: dict[str, _Group] = defaultdict(_Group)
    for record in _records(dataset):
        if (stem := _stem(record)) in stems:
            found[stem].add(record.trial, others(orjson.loads(record.fields)))
    if not (telling := {stem: columns for stem, group in found.items() if (columns := group.columns())}):
        return dataset
    renamed, occurrences = Dataset(dataset.columns, dataset.images), Counter[tuple[str, int]]()
    for record in _records(dataset):
        if (stem := _stem(record)) in telling:
            cells = {name: text for name, text in others(orjson.loads(record.fields)).items() if name in telling[stem]}
            name = f"{stem}-{digest(encode(cells, canonical=True))[:4].hex()}"
            occurrences[name, record.trial] += 1
            renamed.append(record._replace(id=f"{name}-{occurrences[name, record.trial]}"))
        else:
            renamed.append(record)
    dataset.close()
    return renamed


def _records(dataset: Dataset) -> Iterator[Record]:
    return dataset.records(range(len(dataset)))


def _stem(record: Record) -> str:
    return record.id.rpartition("-")[0]
