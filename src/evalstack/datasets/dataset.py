"""Cases, read once and checked, in a temporary file: memory stays small, and a later change to the data is harmless."""

import os
import random
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from tempfile import TemporaryFile, gettempdir
from typing import IO

import orjson

from evalstack.core.cases import Case, as_label
from evalstack.core.errors import Halt
from evalstack.core.json_values.jsontext import encode
from evalstack.core.stored_cases import Record
from evalstack.core.versions import digest
from evalstack.datasets.columns import Columns
from evalstack.datasets.images import ImageFiles


@dataclass
class Dataset:
    """The checked cases of a run, read by their position."""

    columns: Columns
    images: ImageFiles = field(default_factory=ImageFiles)
    _sum: int = 0
    _file: IO[bytes] = field(default_factory=TemporaryFile)
    _ends: "array[int]" = field(default_factory=lambda: array("q", [0]))
    _order: "array[int] | None" = None

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[Case]:
        return (record.case(position) for position, record in enumerate(self.records(range(len(self)))))

    @property
    def size_bytes(self) -> int:
        return self._ends[-1]

    @property
    def hash(self) -> str:
        """The hash of the cases, whatever their order."""
        return f"{self._sum % 2**128:032x}"

    def count_made_by_model(self) -> int:
        """How many rows say in their `made_by` that a model wrote them."""
        column = self.columns.stored_name("made_by")
        return sum(as_label(case.fields.get(column)).lower() == "model" for case in self) if column else 0

    def append(self, record: Record) -> None:
        line = b"%b\t%b" % (encode(record[:4]), record.fields)
        try:
            self._ends.append(self._ends[-1] + self._file.write(line))
        except OSError as error:
            raise _no_room(error) from None
        self._sum += int.from_bytes(digest(line))

    def shuffle(self, seed: int) -> None:
        self._order = array("q", range(len(self)))
        random.Random(seed).shuffle(self._order)

    def index_of(self, position: int) -> int:
        """A case's place in the data, which a shuffle does not change."""
        return self._order[position] if self._order else position

    def record(self, position: int) -> Record:
        index = self.index_of(position)
        start, end = self._ends[index], self._ends[index + 1]
        head, _, fields = os.pread(self._file.fileno(), end - start, start).partition(b"\t")
        return Record(*orjson.loads(head), fields=fields)  # type: ignore[misc]

    def records(self, positions: range) -> Iterator[Record]:
        try:
            self._file.flush()
        except OSError as error:
            raise _no_room(error) from None
        return map(self.record, positions)

    def cases(self, positions: range) -> list[Case]:
        return [record.case(position) for position, record in zip(positions, self.records(positions), strict=True)]

    def chunks(self, rows: int, max_bytes: int) -> list[range]:
        """Consecutive ranges, each within both limits."""
        chunks, start, size = [], 0, 0
        for position in range(len(self)):
            index = self.index_of(position)
            size += self._ends[index + 1] - self._ends[index]
            if position + 1 - start >= rows or size >= max_bytes or position + 1 == len(self):
                chunks.append(range(start, position + 1))
                start, size = position + 1, 0
        return chunks

    def close(self) -> None:
        self._file.close()


def _no_room(error: OSError) -> Halt:
    return Halt(f"The cases cannot be copied to {gettempdir()}: {error.strerror}. Name another folder in TMPDIR.")
