"""Numbers as people write them."""

import re
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from evalstack.tasks.text.number_spellings import plainly_spelled
from evalstack.tasks.text.words import SIGN_POSITION

_MAGNITUDES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_MAGNITUDES |= {"dozen": 12, "hundred": 100, "lakh": 10**5, "crore": 10**7, "bn": 10**9}
_NUMBER = re.compile(
    rf"(?=[-.\d])(?:{SIGN_POSITION}(?P<minus>-)[$€£¥]?)?"
    r"""(?<![A-Za-z\d])(?P<digits>
        [1-9]\d{0,2}(?:(?P<space>[ '])\d{3})(?:(?P=space)\d{3}){0,9}(?!\d)(?:[.,]\d+)?
        | \d+(?:[.,]\d+)*
        | (?<![\w.)])\.\d+)
    (?:(?:[eE]|\ ?[x×*·]\ ?10\^)(?P<exponent>[-+]?\d{1,3})(?!\d)
        | \^(?P<power>-?\d{1,2})(?![\d.]\d|\d)
        | (?:/|\ /\ )(?P<divisor>-?(?=[0.]{0,9}[1-9])(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,18})(?:\.\d{1,18})?)(?![\d/]|\.\d)
        | (?<![\d.,]\d\d)(?<![.,]\d)\ (?P<part>[1-7]/[2-8]|\d{1,2}/(?:16|32|64))(?![\d/]))?  # as in 1 1/2
    (?:\ ?(?P<percent>%|per\ ?cent\b)
        | (?P<magnitude>(?:\ (?:dozen|hundred|thousand|lakh|crore|million|billion|trillion)){1,2}
            | \ ?bn | (?-i:k))s?\b)?""",
    re.VERBOSE | re.IGNORECASE,
)
# What stands around a number that is one part of an expression, a pair, a time or a date.
_OPERAND = r"(?:(?<![A-Z])\d|[)}π]|\\pi|(?<![^\W\d])(?<!')[a-z])"
_PART_BEFORE = re.compile(
    rf"""(?: {_OPERAND}(?:\ ?[+×÷/]\ ?|\*|\ [-*]\ ) | \d: | (?<![^\W\d])[a-z]- | \^[({{]?
        | (?:(?<![\w</])[a-z]\ ?[<>]|(?<!\S)<|\A>(?!\ ))=?\ ? | (?:[≤≥≠±√∛]|\\(?:[lgn]eq?|pm))\ ?[({{]?
        | (?:sqrt(?:\[\d\])?|\b(?:sin|cos|tan|log|ln|exp))\ ?[({{]? | \\(?:[dt]?frac|binom|overline)\{{ | \}}\{{
        | [(\[]-?[\d.]+,\ ? )\Z""",
    re.VERBOSE,
)
_PART_AFTER = re.compile(
    r"""\ ?(?:[√π^]|\\?(?:sqrt|pi)(?![a-z])|\\(?:sin|cos|tan|log|ln|[dt]?frac|overline|alpha|beta|theta|lambda))
    | (?:\ ?[+×÷]\ ?|\*|\ [-*]\ )(?:[\d(\\]|[a-z]\b) | \([a-z\d]\ ?[-+] | [:/]\d | (?:[abinyz]|x(?!\ [a-z]{2}))\b
    | ,\ ?-?(?:[\d.]+|\\infty)[)\]]""",
    re.VERBOSE,
)
_SUFFIXES = {"K": 10**3, "M": 10**6, "B": 10**9}
_SUFFIX = re.compile(r"([KMB])\b")
_OPENING = re.compile(r"\( ?[$€£¥]? ?\Z")
_LOSS = re.compile(r"[$€£¥]? ?\( ?[$€£¥]? ?\d[\d.,]* ?[%€]? ?\) ?[%€]?")
_OR = (" or ", ", or ", " or maybe ", " or $")
_LOOKED_BACK = 16
_MOST_DIGITS = 400


class Number(NamedTuple):
    """A number that was found in a text, with its exact value."""

    value: Fraction
    is_percent: bool
    text: str
    source: str  # the plainly spelled text that it stands in
    span: tuple[int, int]

    def equals(self, other: "Number", tolerance: float = 0, relative: float = 0) -> bool:
        """Tolerances are in the units of `other`."""
        is_scaled = self._suffix and other._suffix  # on one side only, the M of 5M may be a unit
        readings = [self.value * self._suffix / other._suffix if is_scaled else self.value]
        if self.is_percent != other.is_percent:
            readings.append(self.value / 100 if self.is_percent else self.value * 100)
        if not (tolerance or relative):
            return other.value in readings
        allowed = max(Fraction(str(tolerance)), Fraction(str(relative)) * abs(other.value))
        return any(abs(reading - other.value) <= allowed for reading in readings)

    @property
    def _suffix(self) -> int:
        """What the letter of `250K` or `2B` would multiply it by, or 0."""
        found = _SUFFIX.match(self.source, self.span[1])
        return _SUFFIXES[found[1]] if found else 0

    @property
    def stands_alone(self) -> bool:
        r"""Whether it is a value of its own, as the 5 and the 2 of `5\sqrt{2}` are not. A unit changes nothing."""
        start, end = self.span
        before = _PART_BEFORE.search(self.source, max(start - _LOOKED_BACK, 0), start)
        return not before and not _PART_AFTER.match(self.source, end)


def is_loss(text: str) -> bool:
    """Whether a whole text is a negative amount as accounts and workbooks write it: `($1,200.00)`."""
    return bool(_LOSS.fullmatch(text.strip()))


def as_in_accounts(number: Number) -> Number:
    """Negative where it stands in parentheses."""
    start, end = number.span
    is_opened = _OPENING.search(number.source, max(start - _LOOKED_BACK, 0), start)
    is_enclosed = is_opened and number.source[end : end + _LOOKED_BACK].lstrip(" €").startswith(")")
    return number._replace(value=-number.value, text=f"({number.text})") if is_enclosed and number.value > 0 else number


def is_one_of_two(number: Number, found: list[Number]) -> bool:
    """Whether the text offers another value beside it, as in `3 or 5`. `0.5 or 1/2` is one value, said twice."""
    return any(
        number in (first, second) and first.source[first.span[1] : second.span[0]] in _OR and not first.equals(second)
        for first, second in pairwise(found)
    )


def numbers_in(text: str, decimal: str = "point") -> list[Number]:
    """Every number in a text, in order. `decimal` names the mark that is tried first as the decimal one."""
    text = plainly_spelled(text)
    return [
        Number(_value(Fraction(Decimal(digits)), found), bool(found["percent"]), found[0], text, found.span())
        for found in _NUMBER.finditer(text)
        if len(found["digits"]) < _MOST_DIGITS
        for digits in _plain(found["digits"].replace(" ", "").replace("'", ""), decimal)
    ]


def sole_number(text: str, decimal: str = "point") -> Number | None:
    """The one number that a text comes to, as `90 m^2` and `3 * 4 = 12` do, and `(1, 6)` and `2x` do not."""
    found = numbers_in(text, decimal)
    if not found or not found[-1].stands_alone:
        return None
    *earlier, last = found
    is_result = not earlier or "=" in last.source[earlier[-1].span[1] : last.span[0]]
    return last if is_result and not any(number.stands_alone for number in earlier) else None


def _value(number: Fraction, found: re.Match[str]) -> Fraction:
    if found["power"] and number:
        number **= int(found["power"])
    if found["part"]:
        number += Fraction(found["part"])
    if found["exponent"]:
        number *= Fraction(10) ** int(found["exponent"])
    for magnitude in (found["magnitude"] or "").casefold().split():
        number *= _MAGNITUDES.get(magnitude, 1)
    if found["divisor"]:
        number /= Fraction(found["divisor"].replace(",", ""))
    return -number if found["minus"] else number


def _plain(digits: str, decimal: str) -> list[str]:
    """With a decimal point and no other mark. What is no one number, such as 1,2,3 or a date, is several."""
    if digits.isdigit():
        return [digits]
    for grouping, point in (",.", ".,") if decimal == "point" else (".,", ",."):
        grouped = rf"(?!0)\d{{1,3}}(?:\{grouping}\d{{2,3}})*\{grouping}\d{{3}}"  # India groups in twos
        if re.fullmatch(rf"(?:{grouped}|\d*)(?:\{point}\d+)?", digits):
            return [digits.replace(grouping, "").replace(point, ".")]
    return re.split("[.,]", digits)
