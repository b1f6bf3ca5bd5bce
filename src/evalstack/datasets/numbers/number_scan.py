"""A scan in which the columns that a spec reads as numbers become plain numbers, or are refused."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from evalstack.core.cases import MEASURED
from evalstack.core.errors import InvalidInput, Problem
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.json_paths import value_at
from evalstack.core.limits import PROBLEMS_SHOWN
from evalstack.datasets.columns import Columns
from evalstack.datasets.dataset import Dataset
from evalstack.datasets.numbers.number_columns import NumberColumn, NumberUse, Use
from evalstack.datasets.rows import Row
from evalstack.datasets.scan import Reading, scan


def scan_with_numbers(reading: Reading, uses: Collection[NumberUse]) -> Dataset:
    """Read the cases, with plain numbers in these columns. Only where one is written otherwise, is all read again."""
    uses = [use for use in uses if not (reading.produced and use.name in MEASURED)]  # targets measure their own
    if not uses:
        return scan(reading)
    table = _Table(reading, uses)
    dataset = scan(replace(reading, rows=table.observed))
    if problems := [problem for column in table.columns.values() for problem in column.settle()]:
        dataset.close()
        raise InvalidInput(*problems[:PROBLEMS_SHOWN])
    changed = [column for column in table.columns.values() if column.needs_rewriting]
    if not changed:
        return dataset
    dataset.close()
    added = [column.written_to for column in changed if column.written_to != column.name]
    return scan(replace(reading, rows=table.rewritten, outcomes=[*reading.outcomes, *added]))


class _Table:
    def __init__(self, reading: Reading, uses: Collection[NumberUse]) -> None:
        self.reading, self.uses = reading, uses
        self.columns: dict[tuple[str, Use], NumberColumn] = {}
        self._by_layout: dict[tuple[str, ...], list[NumberColumn]] = {}

    def observed(self) -> Iterator[Row | Problem]:
        self.columns, self._by_layout = {}, {}
        for row in self.reading.rows():
            if isinstance(row, Row):
                for column in self._columns_of(row):
                    column.observe(_cell(row.values, column.name), row)
            yield row

    def rewritten(self) -> Iterator[Row | Problem]:
        for row in self.reading.rows():
            if isinstance(row, Row):
                changed = (column for column in self._columns_of(row) if column.needs_rewriting)
                numbers = {column.written_to: column.read(_cell(row.values, column.name)) for column in changed}
                row = row._replace(values=row.values | numbers)
            yield row

    def _columns_of(self, row: Row) -> list[NumberColumn]:
        if (layout := tuple(row.values)) not in self._by_layout:
            self._by_layout[layout] = list(self._match(layout))
        return self._by_layout[layout]

    def _match(self, layout: Iterable[str]) -> Iterator[NumberColumn]:
        reading = self.reading
        found = Columns.match(layout, reading.source.fields, reading.produced)
        for use in self.uses:
            if (stored := found.stored_name(use.name)) is not None:
                name = found.mapping.get(stored, stored)
                if (name, use.use) not in self.columns:
                    self.columns[name, use.use] = NumberColumn(
                        name, use, reading.source.decimal, reading.keeps_faulty_rows
                    )
                yield self.columns[name, use.use]


def _cell(values: Mapping[str, Any], column: str) -> Any:
    head, _, key = column.partition(".")
    return values.get(column) if column in values or not key else value_at(structure(values.get(head)), key)
