"""The text that a workbook's cell shows, by its number format."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import Any

from openpyxl.utils.datetime import WINDOWS_EPOCH

from evalstack.datasets.rows import Shown

# These follow the settings of whoever opens the file, or are what libraries write for any date.
_SHOWN_AS_ISO = re.compile(r"mm-dd-yy|m/d/yy h:mm|yyyy-mm-dd hh?:mm:ss|\[\$-(f800|f400|x-sys).*")
_FOREIGN_NAMES = re.compile(r"\[\$-(?![0-9a-f]*09\]|en)[^\]]*\].*(mmm|ddd)")
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|am/pm|a/p|general|e[-+]|y+|m+|d+|h+|s+|\.0+|.', re.I | re.S)
_DIGITS = re.compile(
    r"(?P<whole>[0#?,]*[0#?])?(?P<scale>,*)(?:\.(?P<decimals>[0#?]*))?(?P<late_scale>,*)(?:e\+(?P<power>0+))?"
)
_CONTEXT = Context(prec=400, rounding=ROUND_HALF_UP)
# Not `calendar`'s, which follow the locale of the program that hosts a run.
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def cell_text(cell: Any) -> str:
    """The text that a cell shows. A format that is not understood, such as a fraction, gives the value itself."""
    value = cell.value
    if value is None or isinstance(value, str):
        return (value or "").replace("_x000D_", "\r")
    if isinstance(value, bool):
        return str(value).upper()
    form = cell.number_format or "General"
    if isinstance(value, int | float):
        plain = str(value) if isinstance(value, int) else f"{value:.15g}"
        text = None
        with suppress(ArithmeticError):  # an infinity, or more digits than any format shows
            text = None if form in ("General", "@") else _number(Decimal(plain), form)
        is_share = text is not None and "%" in _tokens(form)[0]
        return Shown(text or plain, f"{Decimal(plain).scaleb(2):f}%" if is_share else plain)
    plain = _iso(value, form)
    with suppress(OverflowError):  # a duration of thousands of years
        return Shown(_moment(value, form) or plain, plain)
    return Shown(plain, plain)


@lru_cache(maxsize=256)
def _tokens(form: str) -> list[list[str]]:
    """Of each section: for positive numbers, negative ones and zero."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(form):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency and a locale
        return token[2:-1].partition("-")[0]
    if len(token) > 1 and token[0] in "[_*":  # a colour, or padding
        return ""
    return token[1:-1] if token.startswith('"') else token.removeprefix("\\")


def _number(value: Decimal, form: str) -> str | None:
    sections = _tokens(form)
    index = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    tokens, amount = sections[index], abs(value).scaleb(2 * sections[index].count("%"))
    if re.search(r"\[[<>=]", form) or "/" in tokens:
        return None
    places = [at for at, token in enumerate(tokens) if token[0] in "0#?.," or token.lower() in ("e+", "general")]
    texts = [_literal(token) for token in tokens]
    pattern = "".join(tokens[at] for at in places).lower()
    if not places:
        digits = ""
    elif places[-1] - places[0] >= len(places):  # text between the digits, as in a telephone number
        digits = _rounded(amount, 0).zfill(len(places))
        if pattern.strip("0#") or len(digits) > len(places):
            return None
    elif (formatted := f"{amount:f}" if pattern == "general" else _digits(amount, pattern)) is None:
        return None
    else:
        digits = formatted
    pieces = list(digits) if places and places[-1] - places[0] >= len(places) else [digits] + [""] * len(places)
    for at, piece in zip(places, pieces, strict=False):
        texts[at] = piece
    is_unmarked = _marks(tokens) == _marks(sections[0])  # also where only a colour tells, which text has not
    sign = "-" if value < 0 and is_unmarked and digits.strip("0.,") else ""
    return sign + "".join(texts).strip()


def _marks(tokens: list[str]) -> str:
    return "".join(map(_literal, tokens)).replace(" ", "")


def _digits(amount: Decimal, pattern: str) -> str | None:
    if not (parts := _DIGITS.fullmatch(pattern)):
        return None
    whole_places, decimal_places, suffix = parts["whole"] or "", parts["decimals"] or "", ""
    amount = amount.scaleb(-3 * len(parts["scale"] + parts["late_scale"]))
    if parts["power"]:
        if len(whole_places) != 1:
            return None
        amount = Context(prec=len(decimal_places) + 1, rounding=ROUND_HALF_UP).plus(amount)
        power = amount.adjusted() if amount else 0
        amount, suffix = amount.scaleb(-power), f"E{power:+0{len(parts['power']) + 1}d}"
    whole, _, decimals = _rounded(amount, len(decimal_places)).partition(".")
    whole = f"{int(whole):,}" if "," in whole_places else whole
    whole = whole.lstrip("0").zfill(whole_places.count("0"))
    decimals = decimals.rstrip("0").ljust(decimal_places.count("0"), "0")
    return f"{whole}{'' if parts['decimals'] is None else '.'}{decimals}{suffix}"


def _rounded(amount: Decimal, decimals: int) -> str:
    return f"{amount.quantize(Decimal(1).scaleb(-decimals), context=_CONTEXT):f}"


def _iso(value: Any, form: str) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, datetime | time) and not value.second and "s" not in form.lower():
        return str(value).removesuffix(":00")
    return str(value)


def _moment(value: date | time | timedelta, form: str) -> str | None:
    if _SHOWN_AS_ISO.fullmatch(form.lower()) or _FOREIGN_NAMES.match(form.lower()):
        return None
    tokens = _tokens(form)[0]
    codes = [token.lower() for token in tokens]
    if isinstance(value, timedelta):
        moment = WINDOWS_EPOCH + value
    elif isinstance(value, time):
        moment = datetime.combine(WINDOWS_EPOCH, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    parts = _date_parts(moment, "am/pm" in codes or "a/p" in codes, int((moment - WINDOWS_EPOCH).total_seconds()))
    units = [(at, code.strip("[]")[0]) for at, code in enumerate(codes) if code in parts and "/" not in code]
    texts = [parts[code] if code in parts else _literal(token) for code, token in zip(codes, tokens, strict=True)]
    for index, (at, _) in enumerate(units):  # `m` is minutes after hours and before seconds
        before, after = units[index - 1][1] if index else "", units[index + 1][1] if index + 1 < len(units) else ""
        if codes[at] in ("m", "mm") and (before == "h" or after == "s"):
            texts[at] = str(moment.minute).zfill(len(codes[at]))
    return "".join(texts).strip() if units else None


def _date_parts(moment: datetime, is_twelve_hour: bool, seconds: int) -> dict[str, str]:
    hour = (moment.hour % 12 or 12) if is_twelve_hour else moment.hour
    month, weekday = _MONTHS[moment.month - 1], _WEEKDAYS[moment.weekday()]
    numbers = {"d": moment.day, "m": moment.month, "h": hour, "s": moment.second}
    elapsed = {"h": seconds // 3600, "m": seconds // 60, "s": seconds}
    return {
        **{code * width: str(number).zfill(width) for code, number in numbers.items() for width in (1, 2)},
        **{f"[{code * width}]": str(number).zfill(width) for code, number in elapsed.items() for width in (1, 2)},
        **{f".{'0' * width}": f".{moment.microsecond:06}"[: width + 1] for width in (1, 2, 3)},
        "yy": f"{moment.year % 100:02}",
        "yyyy": str(moment.year),
        "ddd": weekday[:3],
        "dddd": weekday,
        "mmm": month[:3],
        "mmmm": month,
        "mmmmm": month[0],
        "am/pm": "AM" if moment.hour < 12 else "PM",
        "a/p": "A" if moment.hour < 12 else "P",
    }
