"""Columns that a spec reads as numbers. Each is read as a whole, since one cell can settle what another means."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from evalstack.core.cases import MEASURED, excerpt
from evalstack.core.errors import Problem
from evalstack.core.limits import PROBLEMS_SHOWN
from evalstack.core.templating.operands import operand_column
from evalstack.datasets.numbers.number_text import Mark, WrittenNumber, parse_number
from evalstack.datasets.rows import Row, Shown

# `number` and `value` are a condition's operands: beside a number, and beside anything else.
Use = Literal["latency_ms", "cost_usd", "tokens", "outcome", "label", "number", "value"]


def _units(factor: str, names: str) -> dict[str, Decimal]:
    return dict.fromkeys(names.split(), Decimal(factor))


_CURRENCIES = _units("1", "$ us$ usd € eur £ gbp ¥ jpy chf ₹ inr")
_UNITS: dict[Use, dict[str, Decimal]] = {
    "latency_ms": _units("1", "ms msec millisecond milliseconds")
    | _units("1000", "s sec secs second seconds")
    | _units("60000", "min minute minutes")
    | _units("0.001", "us \u03bcs"),
    "cost_usd": _units("1", "$ us$ usd $usd") | _units("0.01", "¢ cent cents"),
    "tokens": _units("1", "token tokens tok"),
    "outcome": _units("0.01", "%"),
}
_UNITS["number"] = (
    dict.fromkeys([*_UNITS["latency_ms"], *_UNITS["tokens"]], Decimal(1)) | _CURRENCIES | _UNITS["outcome"]
)
_MEANT = {"latency_ms": "a time in milliseconds", "cost_usd": "an amount in dollars", "tokens": "a number of tokens"}
_MISSING = frozenset({"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "null", "none", "\\n"})
_PLAIN = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?\s*")


class NumberUse(NamedTuple):
    """A column that a spec reads as numbers, and what for."""

    name: str  # a field, or a column as the spec calls it
    use: Use
    largest_threshold: float = 0


@dataclass(frozen=True)
class _Cell:
    where: str
    text: str
    number: WrittenNumber


class NumberColumn:
    """One such column, and what its cells show of how to read them.

    Call `observe` with every cell, then `settle`, and then `read` with each.
    """

    def __init__(self, name: str, use: NumberUse, declared: Mark | None, keeps_faults: bool) -> None:
        self.name, self.use, self.declared, self.keeps_faults = name, use.use, declared, keeps_faults
        self.takes_shares = use.largest_threshold <= 1
        self.written_to = operand_column(name, self.use) if self.use in ("number", "value") else name
        self.needs_rewriting = False
        self.problems: list[Problem] = []
        self.marks: set[Mark] = set()  # the decimal marks that some cell proves
        self.mark: Mark | None = None  # the one for ambiguous cells
        self.ambiguous: dict[Mark, _Cell] = {}  # the first with each separator
        self.units: dict[str, _Cell] = {}  # the first with each
        self.has_whole = self.has_final_zero = self.has_fraction = self.has_hundreds = self.has_semicolons = False

    def observe(self, value: Any, row: Row) -> None:
        if isinstance(value, Shown):  # the workbook has the number itself
            self.needs_rewriting |= value.plain != value or value.plain.endswith("%")
        if self.use in ("label", "value") or value is None:
            return
        if not isinstance(value, str):
            if self.use in MEASURED and isinstance(value, int | float | Decimal) and value < 0:
                self._unreadable(str(value), row)
            return
        text = value.plain if isinstance(value, Shown) else value
        if text.isdecimal() and "" in self.units:
            self.has_whole = True
        elif (number := self._parsed(text)) is not None:
            self._observe_number(_Cell(row.where, text, number), row, is_certain=isinstance(value, Shown))
        elif self.use in MEASURED and text.strip().lower() in _MISSING:
            self.needs_rewriting |= bool(text.strip())
        elif self.use in MEASURED:
            self._unreadable(text, row)

    def settle(self) -> list[Problem]:
        for separator, cell in self.ambiguous.items():
            mark = self.declared or self._decimal_mark(separator)
            if mark is None or self.mark not in (None, mark):
                readings = " or ".join(f"{value.normalize():f}" for value in cell.number.values.values())
                fix = 'Say which is the decimal mark under `dataset`: `decimal: "."` or `decimal: ","`.'
                self._refuse(cell, f"which could mean {readings}.", fix)
            self.mark = mark
            self.needs_rewriting |= mark == ","
        if self.use == "number":
            self._check_units()
        return self.problems

    def read(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = value.plain if isinstance(value, Shown) else value
        if self.use in ("label", "value") or (number := self._parsed(text)) is None:
            return None if self.use in MEASURED and text.strip().lower() in _MISSING else text
        mark = "." if isinstance(value, Shown) else self.mark or "."
        amount = number.values.get(mark, next(iter(number.values.values())))
        if _PLAIN.fullmatch(text) and amount == number.values.get("."):
            return text
        return f"{(amount * _UNITS[self.use].get(number.unit, 1)).normalize():f}"

    def _parsed(self, text: str) -> WrittenNumber | None:
        number = parse_number(text)
        if number is None or (number.unit and number.unit not in _UNITS[self.use]):
            return None
        return None if self.use in MEASURED and min(number.values.values()) < 0 else number

    def _observe_number(self, cell: _Cell, row: Row, *, is_certain: bool) -> None:
        number = cell.number
        self.units.setdefault(number.unit, cell)
        self.needs_rewriting |= not _PLAIN.fullmatch(cell.text)
        if is_certain:
            return
        if number.is_ambiguous:
            self.ambiguous.setdefault(number.separator, cell)
            self.has_final_zero |= number.digits.endswith("0")
            self.has_fraction |= not number.digits.endswith("000")
            self.has_hundreds |= len(number.digits) == len("100.000")
            self.has_semicolons |= row.has_semicolons
        elif len(number.values) == 1:
            self.marks.update(number.values)
        else:
            self.has_whole = True

    def _decimal_mark(self, separator: Mark) -> Mark | None:
        """For cells such as `12,400` and `12.400`. None where the column leaves it open."""
        if self.marks:
            return next(iter(self.marks)) if len(self.marks) == 1 else None
        as_thousands: Mark = "," if separator == "." else "."
        # Whoever prints 12.4 as `12.400` prints 800 as `800.000`.
        is_grouped = self.has_whole and self.has_final_zero
        if self.use == "tokens":
            return as_thousands if self.has_fraction or self.has_whole else None
        is_in_milliseconds = self.use == "latency_ms" and all(_UNITS[self.use].get(unit, 1) == 1 for unit in self.units)
        if is_in_milliseconds and is_grouped:
            return as_thousands
        if separator == "," or self.has_semicolons:
            return None
        if is_in_milliseconds:  # timings to the microsecond, or seconds with German separators
            return "." if self.has_hundreds and not self.has_whole else None
        return None if is_grouped and self.use == "number" else "."

    def _check_units(self) -> None:
        """A condition's numbers have no unit, so its column may have only one."""
        cells = [cell for unit, cell in self.units.items() if unit or not self.units.keys() & _CURRENCIES]
        if len(cells) > 1:
            self._refuse(cells[1], f"but `{cells[0].text}` at {cells[0].where}.", "Give the whole column in one unit.")
        elif "%" in self.units and not self.takes_shares:
            fix = "Compare it with a share, such as 0.8 for 80%."
            self._refuse(self.units["%"], "but a condition compares it with a number above 1.", fix)

    def _unreadable(self, text: str, row: Row) -> None:
        """In production traffic, which nobody can mend, the metric gives that case an error instead."""
        if not self.keeps_faults and len(self.problems) < PROBLEMS_SHOWN:
            what = f"`{self.name}` is `{excerpt(text, 40)}`, which is not {_MEANT[self.use]}."
            self.problems.append(
                Problem(row.where, what, "Write the number, or leave the cell blank if it is unknown.")
            )

    def _refuse(self, cell: _Cell, what: str, fix: str) -> None:
        self.problems.append(Problem(cell.where, f"`{self.name}` is `{cell.text.strip()}`, {what}", fix))
