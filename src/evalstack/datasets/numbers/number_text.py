"""One number as people write it: with separators, a sign and a unit."""

import re
import unicodedata
from decimal import Decimal
from typing import Literal, NamedTuple

Mark = Literal[".", ","]

_PARTS = re.compile(
    r"(?P<sign>[-+]?)\s?(?P<before>[^\d\s.,+-]{0,4})\s?(?P<inner_sign>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>e[-+]?\d{1,3})?\s?(?P<after>[^\d\s]{0,12})"
)
_GROUPED = r"[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
_INDIAN = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_SPACED = _GROUPED.format("[ ']")
_WITH_DECIMAL_MARK: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(rf"(\d*|{_SPACED}|{_GROUPED.format(',')}|{_INDIAN})(?:\.(\d*))?"),
    ",": re.compile(rf"(\d*|{_SPACED}|{_GROUPED.format('[.]')})(?:,(\d+))?"),
}
_LONGEST = 100


class WrittenNumber(NamedTuple):
    """A number as it was written, with each value that it could have."""

    values: dict[Mark, Decimal]  # by the decimal mark under which it can be read
    digits: str
    unit: str  # in lower case

    @property
    def is_ambiguous(self) -> bool:
        """As `12,400` and `12.400` are."""
        return len(set(self.values.values())) > 1

    @property
    def separator(self) -> Mark:
        """Of an ambiguous number, which has just one."""
        return "," if "," in self.digits else "."


def parse_number(text: str) -> WrittenNumber | None:
    """The number that a whole text spells. None where it spells none."""
    if len(text) > _LONGEST:
        return None
    text = unicodedata.normalize("NFKC", text).lower().replace("\u2212", "-").replace("\u2019", "'")
    text = text.strip().removeprefix("'")  # which makes a spreadsheet keep a cell as text
    if text.startswith("(") and text.endswith(")"):  # as accountants write a negative amount
        text = f"-{text[1:-1]}"
    if not (parts := _PARTS.fullmatch(text)) or (parts["sign"] and parts["inner_sign"]):
        return None
    values = {}
    for mark, pattern in _WITH_DECIMAL_MARK.items():
        if found := pattern.fullmatch(parts["digits"]):
            whole = "".join(filter(str.isdecimal, found[1])) or "0"
            sign = parts["sign"] or parts["inner_sign"]
            values[mark] = Decimal(f"{sign}{whole}.{found[2] or 0}{parts['exponent'] or ''}")
    return WrittenNumber(values, parts["digits"], parts["before"] + parts["after"]) if values else None
