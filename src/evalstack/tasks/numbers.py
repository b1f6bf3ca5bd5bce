"""Numbers as people write them."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

_SIGNS = str.maketrans("−–－＋．％٫٬\u00a0\u202f\u2009’", "---+.%.,   '")
_MAGNITUDES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_NUMBER = re.compile(
    r"""(?:(?<![\w)%])(?P<minus>-)[$€£¥]?)?
    (?<![A-Za-z\d])(?P<digits>
        [1-9]\d{0,2}(?:(?P<space>[ '])\d{3})(?:(?P=space)\d{3}){0,9}(?!\d)(?:[.,]\d+)?
        | \d+(?:[.,]\d+)*
        | (?<![\w.)])\.\d+)
    (?:[eE](?P<exponent>[-+]?\d{1,3})(?!\d) | /(?P<divisor>[1-9]\d{0,8})(?![\d/]))?
    (?:\ ?(?P<percent>%|per\ ?cent\b) | \ (?P<magnitude>thousand|million|billion|trillion)\b)?""",
    re.VERBOSE | re.IGNORECASE,
)
_MOST_DIGITS = 400


class Number(NamedTuple):
    value: Fraction
    is_percent: bool
    text: str

    def equals(self, other: "Number", tolerance: float = 0, relative: float = 0) -> bool:
        """Tolerances are in the units of `other`."""
        readings = [self.value]
        if self.is_percent != other.is_percent:
            readings.append(self.value / 100 if self.is_percent else self.value * 100)
        allowed = (
            max(Fraction(str(tolerance)), Fraction(str(relative)) * abs(other.value)) if tolerance or relative else 0
        )
        return any(abs(reading - other.value) <= allowed for reading in readings)


def numbers_in(text: str, decimal: str = "point") -> list[Number]:
    numbers = []
    for found in _NUMBER.finditer(text.translate(_SIGNS)):
        digits = re.sub("[ ']", "", found["digits"])
        scale = Fraction(10) ** int(found["exponent"] or 0) / int(found["divisor"] or 1)
        scale *= _MAGNITUDES.get((found["magnitude"] or "").lower(), 1) * (-1 if found["minus"] else 1)
        for plain in _plain(digits, decimal) if len(digits) < _MOST_DIGITS else ():
            numbers.append(Number(Fraction(Decimal(plain)) * scale, bool(found["percent"]), found[0]))  # noqa: PERF401
    return numbers


def _plain(digits: str, decimal: str) -> list[str]:
    """With a decimal point and no other mark. What is no one number, such as 1,2,3 or a date, is several."""
    for grouping, point in (",.", ".,") if decimal == "point" else (".,", ",."):
        grouped = rf"(?!0)\d{{1,3}}(?:\{grouping}\d{{2,3}})*\{grouping}\d{{3}}"  # India groups in twos
        if re.fullmatch(rf"(?:{grouped}|\d*)(?:\{point}\d+)?", digits):
            return [digits.replace(grouping, "").replace(point, ".")]
    return re.split("[.,]", digits)
