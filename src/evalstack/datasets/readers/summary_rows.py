"""Rows of a sheet that are no cases: totals below the data, and units below the header."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from math import isclose

from evalstack.core.cases import excerpt
from evalstack.core.errors import Problem
from evalstack.datasets.numbers.number_text import parse_number
from evalstack.datasets.rows import Row, Shown

_LOOKED_AT = 50  # rows, to learn what each column holds
_SUMMARY = re.compile(
    r"[\s*]*(?:(?:grand|sub|overall)[ -]?)?"
    r"(?:totals?|totale|totaal|sum|summe|suma|somme|gesamt\w*|insgesamt|итого|всего|合[計计]|[总総總][計计]|합계"
    r"|average|avg\.?|mean|median|mittelwert|durchschnitt|moyenne|promedio|平均|overall)"
    r"[\s*:]*(?:\(?\d[^\n]{0,20})?",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[]?(?:in )?(?:ms|msec|milliseconds|s|sec|seconds|min|minutes|usd|eur|dollars|[$€£%#]|tokens|count"
    r"|text|string|number|integer|int|float)[)\]]?|[(\[][^\W\d]{1,12}[)\]]",
    re.IGNORECASE,
)
_FILLERS = frozenset({"", "-", "\u2013", "\u2014", "n/a"})


def refusing_summaries(rows: Iterable[Row | Problem]) -> Iterator[Row | Problem]:
    """One sheet's rows, with a problem in place of each row of totals or units.

    Such a row is refused and not dropped, since it may be a case after all.
    """
    rows = iter(rows)
    first = list(islice(rows, _LOOKED_AT))
    sheet = _Sheet([row for row in first if isinstance(row, Row)])
    for index, row in enumerate(chain(first, rows)):
        kind = None
        if isinstance(row, Row):
            kind = "units" if index == 0 and sheet.has_units(row) else "totals" if sheet.has_totals(row) else None
            if kind:
                cells = excerpt(", ".join(cell for cell in row.values.values() if cell.strip()), 60)
                fix = "Delete it. If it is a case, fill in its cells as those of the others are."
                row = Problem(row.where, f"This looks like a row of {kind}, not a case: {cells}.", fix)
            else:
                sheet.add(row)
        yield row


class _Sheet:
    def __init__(self, rows: list[Row]) -> None:
        self.texts: list[str] = []  # the columns that mostly hold text
        self.sums: dict[str, float] = {}  # those that mostly hold numbers
        self.count = 0
        for name in rows[0].values if rows else ():
            filled = [row.values[name] for row in rows if not _is_filler(row.values[name])]
            numbers = sum(map(_is_number, filled))
            if 2 * numbers >= len(rows):
                self.sums[name] = 0
            elif 2 * (len(filled) - numbers) >= len(rows):
                self.texts.append(name)

    def add(self, row: Row) -> None:
        self.count += 1
        for name in self.sums:
            self.sums[name] += _amount(row.values[name])

    def has_units(self, row: Row) -> bool:
        filled = {name: cell.strip() for name, cell in row.values.items() if not _is_filler(cell)}
        is_over_numbers = any(name in self.sums for name in filled)
        return is_over_numbers and all(
            _UNIT.fullmatch(cell) or cell.lower() in ("unit", "units") for cell in filled.values()
        )

    def has_totals(self, row: Row) -> bool:
        label = None
        for name, cell in row.values.items():  # most rows end this at their first text
            if _is_filler(cell) or _is_number(cell):
                continue
            if label or not _SUMMARY.fullmatch(cell):
                return False
            label = name
        lacks_text = [_is_filler(row.values[name]) or _is_number(row.values[name]) for name in self.texts]
        adds_up = self._holds_sum(row, 1, 1e-4)
        if label:
            return bool(self.count) and (
                any(lacks_text)
                or self._is_otherwise_empty(row, label)
                or adds_up
                or (label.lower() == "id" and self._holds_sum(row, self.count, 1e-2))
                or (label in self.sums and label == next(iter(row.values)))
            )
        has_id = any(name.lower() == "id" and not _is_filler(cell) for name, cell in row.values.items())
        return adds_up and not has_id and bool(self.texts) and all(_is_filler(row.values[name]) for name in self.texts)

    def _is_otherwise_empty(self, row: Row, label: str) -> bool:
        """As where formulas were saved without their values."""
        others = [name for name in row.values if name != label]
        return any(name in self.sums for name in others) and all(_is_filler(row.values[name]) for name in others)

    def _holds_sum(self, row: Row, divisor: int, tolerance: float) -> bool:
        """Whether a cell is the sum of those above it or, divided by their count, their mean."""
        return self.count > 2 and any(
            total and isclose(total / divisor, _amount(row.values[name]), rel_tol=tolerance)
            for name, total in self.sums.items()
            if name.lower() != "id"
        )


def _is_filler(cell: str) -> bool:
    return len(cell) < 20 and cell.strip().lower() in _FILLERS


def _is_number(cell: str) -> bool:
    return not cell[:1].isalpha() and parse_number(cell) is not None  # `q7` is a name


def _amount(cell: str) -> float:
    text = cell.plain if isinstance(cell, Shown) else cell
    try:
        return float(text)
    except ValueError:
        number = parse_number(text)
        return float(next(iter(number.values.values()))) if number else 0
