"""What every reader yields."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, Self

from evalstack.core import limits
from evalstack.core.errors import invalid

QUERY_ROW = "the query's row"  # in messages, where a file would have its name
FROM_RUN, FROM_CASE = "from_run", "from_case"  # the columns in which `cases add` says where a row came from


class Shown(str):
    """A workbook's number or date as its cell shows it. `plain` is the value itself, in digits or as an ISO date."""

    plain: str

    def __new__(cls, text: str, plain: str) -> Self:
        shown = super().__new__(cls, text)
        shown.plain = plain
        return shown


class Row(NamedTuple):
    """One row as a reader found it, under the data's own names."""

    file: str
    line: int
    values: dict[str, Any]
    is_text: bool = False  # every value is a cell's text, whatever it spells
    has_semicolons: bool = False  # as separators, which spreadsheets choose where the decimal mark is a comma

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"


def repeated_names(names: Iterable[str]) -> list[str]:
    """The names that several columns have. In a row, one such column would hide the others."""
    return [name for name, times in Counter(names).items() if times > 1]


def refuse_repeated_names(names: Iterable[str], where: str) -> None:
    """Raise InvalidInput where two columns have one name."""
    if repeated := repeated_names(names):
        raise invalid(where, f"Two columns are called `{repeated[0]}`.", "Rename one.")


def lines_of(file: IO[str], name: str) -> Iterator[str]:
    """The lines of a file. One that is past the limit is refused before it fills the memory."""
    for number, line in enumerate(iter(lambda: file.readline(limits.LINE_CHARACTERS), ""), 1):
        if len(line) == limits.LINE_CHARACTERS:
            raise invalid(f"{name}:{number}", f"The line is over the limit of {limits.LINE_CHARACTERS:,} characters.")
        yield line
