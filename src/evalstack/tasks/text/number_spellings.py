"""LaTeX's and Unicode's ways to write a number, each turned into its plain form."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import TypeAlias

_Spellings: TypeAlias = list[tuple[str, str | Callable[[re.Match[str]], str]]]

_SIGNS = str.maketrans("−–－＋．％／＄￥（）٫٬\u00a0\u202f\u2009’", "---+.%/$¥().,   '")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_MYRIADS = {"百": 100, "千": 1000, "万": 10**4, "萬": 10**4, "億": 10**8, "亿": 10**8}
_DIGITS = r"\d{1,9}(?:,\d{3}){0,3}(?:\.\d{1,9})?"


def _myriads(found: re.Match[str]) -> str:
    """`1億2000万` as 120000000."""
    total = Decimal(0)
    for digits, units in re.findall(rf"({_DIGITS})(\D*)", found[0]):
        part = Decimal(digits.replace(",", ""))
        for unit in units:
            part *= _MYRIADS[unit]
        total += part
    return f"{total.normalize():f}"


_UNICODE: _Spellings = [
    (r"(?<=\d)，(?=\d{3}(?![\d%]))", ","),
    (r"(?![0-9])\d", lambda found: str(unicodedata.digit(found[0]))),
    (r"(?<=\d)⁻?[⁰¹²³⁴-⁹]+", lambda found: "^" + found[0].translate(_SUPERSCRIPTS)),
    (r" ?([¼-¾⅐-⅞])", lambda found: " " + unicodedata.normalize("NFKC", found[1]).replace("⁄", "/")),
    (rf"(?<![\d.,])(?:{_DIGITS}[百千]?[万萬億亿]{{1,2}}){{1,3}}(?:\d千|\d,\d{{3}}|\d{{3,4}})?", _myriads),
    (r"(?:零下|负|負|マイナス)(?=\d)", " -"),
]
_LATEX: _Spellings = [
    (r"\{,\}|,\\!", ","),
    (r"\\left|\\right|\\!|\\displaystyle", ""),
    (r"\\([%$])", r"\1"),
    (r"\\[,;: ]", " "),
    (r"\^\{?\\circ\}?", "°"),
    (r"\\(?:text|math|mbox)[a-z]{0,4}\{([^{}]{0,100})\}", r"\1"),
    (r"(?<![\d})] )(?<![\d})])- (?=\\[dt]?frac)", "-"),
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (r"\\[dt]?frac ?(\d) ?(\d)", r"\\frac{\1}{\2}"),
    (r"\\[dt]?frac ?\{ ?(-?\d[\d., ]{0,40}?) ?\} ?\{ ?(-?\d[\d.,]{0,40}) ?\}", r"\1/\2"),
    (r"(?<!-)--(?=[\d.]+/)", ""),
    (r"\^\{([-+]?\d+)\}", r"^\1"),
    (r"\\times|\\cdot", "×"),
]
# The power of a unit, as in m^2, and the index of a name, as in x_1, are no numbers.
_POWER_OR_INDEX = re.compile(r"(?<=[^\W\d_])(?:\^ ?\(?-?\d\)?(?!\d)|_\{?\d+\}?)|(?<=\b[ck]m|.\bm|\bft|\bin)\*\*[23]")
_PER_HUNDRED = re.compile(r"(?<=[A-Za-z])/100 ?(?=(?:km|g|m[lL])\b)")  # a unit, as in 5 L/100 km
_SPELLED_SIGN = re.compile(
    r"(?:(?<=[={$(])|(?<== ))- (?=\d)|(?<!\d )(?<!or )\b(?:[Mm]inus|[Nn]egative) (?=\d)|-\*{1,2}(?=\d)"
)
# Only after a currency: 5M is also a concentration, and 5K a temperature.
_SHORT_MAGNITUDE = re.compile(r"([$€£]\d[\d.,]{0,20})(?: ?[KMB]|[mb])\b")
_MAGNITUDE_NAMES = {"k": "thousand", "m": "million", "b": "billion"}


def plainly_spelled(text: str) -> str:
    """A text with its numbers in plain digits and signs."""
    if not text.isascii():
        text = _respelled(text.translate(_SIGNS), _UNICODE)
    if "\\" in text or "{" in text:
        text = _respelled(text, _LATEX)
    if "^" in text or "_" in text or "**" in text:
        text = _POWER_OR_INDEX.sub("", text)
    if "/100" in text:
        text = _PER_HUNDRED.sub("", text)
    text = _SHORT_MAGNITUDE.sub(lambda found: f"{found[1]} {_MAGNITUDE_NAMES[found[0][-1].lower()]}", text)
    if "- " in text or "-*" in text or "inus " in text or "egative " in text:
        text = _SPELLED_SIGN.sub("-", text)
    return text


def _respelled(text: str, spellings: _Spellings) -> str:
    for pattern, plain in spellings:
        text = re.sub(pattern, plain, text)
    return text
