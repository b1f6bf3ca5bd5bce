"""Numbers as people write them."""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

_SIGNS = str.maketrans("−–－＋．％٫٬\u00a0\u202f\u2009’", "---+.%.,   '")
_MAGNITUDES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_NUMBER = re.compile(
    r"""(?:(?<![\w)%])(?P<minus>-)[$€£¥]?)?
    (?<![A-Za-z\d])(?P<digits>
        [1-9]\d{0,2}(?:(?P<space>[ '])\d{3})(?:(?P=space)\d{3}){0,9}(?!\d)(?:[.,]\d+)?
        | \d+(?:[.,]\d+)*
        | (?<![\w.)])\.\d+)
    (?:(?:[eE]|\ ?[x×*·]\ ?10\^)(?P<exponent>[-+]?\d{1,3})(?!\d)
        | \^(?P<power>-?\d{1,2})(?![\d.]\d|\d)
        | /(?P<divisor>[1-9]\d{0,8})(?![\d/])
        | (?<![\d.,]\d\d)(?<![.,]\d)\ (?P<part>[1-7]/[2-8]|\d{1,2}/(?:16|32|64))(?![\d/]))?  # as in 1 1/2
    (?:\ ?(?P<percent>%|per\ ?cent\b) | \ (?P<magnitude>thousand|million|billion|trillion)\b)?""",
    re.VERBOSE | re.IGNORECASE,
)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SPELLINGS: list[tuple[str, Any]] = [  # LaTeX's and Unicode's, each with its plain form
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (r"\\[dt]?frac\{(-?[\d.]+)\}\{(\d+)\}", r"\1/\2"),
    (r"\\[dt]?frac(\d)(\d)", r"\1/\2"),
    (r"\^\{([-+]?\d+)\}", r"^\1"),
    (r"\{,\}|,\\!", ","),
    (r"\\times|\\cdot", "×"),
    (r"\\([%$])", r"\1"),
    (r"\\,", " "),
    (r"(?<=10)⁻?[⁰¹²³⁴-⁹]+", lambda m: "^" + m[0].translate(_SUPERSCRIPTS)),
    (r" ?([¼-¾⅐-⅞])", lambda m: " " + unicodedata.normalize("NFKC", m[1]).replace("⁄", "/")),
]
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
    if "\\" in text or "{" in text or not text.isascii():
        for pattern, plain in _SPELLINGS:
            text = re.sub(pattern, plain, text)
    return [
        Number(_value(Fraction(Decimal(digits)), found), bool(found["percent"]), found[0])
        for found in _NUMBER.finditer(text.translate(_SIGNS))
        if len(found["digits"]) < _MOST_DIGITS
        for digits in _plain(re.sub("[ ']", "", found["digits"]), decimal)
    ]


def _value(number: Fraction, found: re.Match[str]) -> Fraction:
    if found["power"] and number:
        number **= int(found["power"])
    number = (number + Fraction(found["part"] or 0)) * Fraction(10) ** int(found["exponent"] or 0)
    number *= Fraction(_MAGNITUDES.get((found["magnitude"] or "").lower(), 1), int(found["divisor"] or 1))
    return -number if found["minus"] else number


def _plain(digits: str, decimal: str) -> list[str]:
    """With a decimal point and no other mark. What is no one number, such as 1,2,3 or a date, is several."""
    for grouping, point in (",.", ".,") if decimal == "point" else (".,", ",."):
        grouped = rf"(?!0)\d{{1,3}}(?:\{grouping}\d{{2,3}})*\{grouping}\d{{3}}"  # India groups in twos
        if re.fullmatch(rf"(?:{grouped}|\d*)(?:\{point}\d+)?", digits):
            return [digits.replace(grouping, "").replace(point, ".")]
    return re.split("[.,]", digits)
