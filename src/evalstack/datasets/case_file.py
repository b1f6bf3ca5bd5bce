"""Adding rows to the end of a JSON Lines or CSV file of cases, in the file's own names and layout."""

import csv
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import Any

from evalstack.core.cases import Fields, as_text, is_blank
from evalstack.core.disk.files import ENCODING, locked, reading, shown
from evalstack.core.disk.formulas import escape_formula, unescape_formula
from evalstack.core.errors import InvalidInput, Problem, invalid
from evalstack.core.json_values.jsontext import dumps
from evalstack.datasets.columns import Columns
from evalstack.datasets.readers.files import read_file
from evalstack.datasets.readers.sheets import header_of
from evalstack.datasets.rows import FROM_RUN, Row
from evalstack.datasets.source import Source

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}


class CaseFile:
    """A file of cases as it stands. Its rows are given, and taken, under our names for the fields."""

    def __init__(self, path: Path) -> None:
        self.path, self.separator = path, _SEPARATORS[path.suffix.lower()]
        self.header: list[str] = []  # of a sheet that has one already
        if self.separator:
            with path.open(encoding=ENCODING, newline="") as file:
                self.separator, self.header = header_of(file, shown(path), Source(path=path.name))
        rows = self._read()
        self._columns = Columns.match(dict.fromkeys([*self.header, *(name for row in rows for name in row.values)]), {})
        self.rows = [self._columns.rename(row.values) for row in rows]

    def has_room_for(self, name: str) -> bool:
        """A sheet gets no new column, since that would change its rows."""
        return not self.header or self._column(name) in self.header

    def append(self, rows: Sequence[Fields]) -> None:
        """Add all of them or, if the file could then not be read, none."""
        size = self.path.stat().st_size
        with self.path.open("r+b") as file:
            end = "\r\n" if file.readline().endswith(b"\r\n") else "\n"
            file.seek(max(size - 1, 0))
            start = "" if file.read(1) in (b"", b"\n") else end
            named = [{self._column(name): value for name, value in row.items()} for row in rows]
            text = self._as_sheet(named, end) if self.separator else "".join(dumps(row) + end for row in named)
            try:
                file.write((start + text).encode())
                file.flush()
                self._read()
            except BaseException:
                os.ftruncate(file.fileno(), size)
                raise

    def _read(self) -> list[Row]:
        rows = list(read_file(self.path, Source(path=self.path.name))) if self.path.stat().st_size else []
        if problem := next((row for row in rows if isinstance(row, Problem)), None):
            raise InvalidInput(problem, Problem("", "No case was added."))
        return [row for row in rows if isinstance(row, Row)]

    def _column(self, name: str) -> str:
        column = self._columns.mapping.get(name) or self._columns.stored_name(name)
        return column if column and column in self._columns.found else name

    def _as_sheet(self, rows: list[dict[str, Any]], end: str) -> str:
        header, text = self.header or list(dict.fromkeys(name for row in rows for name in row)), StringIO()
        writer = csv.writer(text, delimiter=self.separator or ",", lineterminator=end)
        if not self.header:
            writer.writerow(map(escape_formula, header))
        writer.writerows([self._cell(row.get(name), FROM_RUN in header) for name in header] for row in rows)
        return text.getvalue()

    def _cell(self, value: Any, is_unescaped_when_read: bool) -> str:
        text = "" if is_blank(value) else as_text(value)
        cell = text if text.lstrip("+-").replace(".", "", 1).isdigit() else escape_formula(text)
        if (unescape_formula(cell) if is_unescaped_when_read else cell) != text:
            what = f"This sheet cannot hold `{text[:30]}`, which starts as a formula does. No case was added."
            raise invalid(shown(self.path), what, "Use a .jsonl file.")
        return cell


@contextmanager
def case_file(path: Path) -> Iterator[CaseFile]:
    """Open a file of cases, which no one else adds to meanwhile. A new one that stays empty is removed again."""
    if path.suffix.lower() not in _SEPARATORS:
        raise invalid(shown(path), "Cases cannot be added to this kind of file.", "Name a .jsonl, .csv or .tsv file.")
    with reading(path):
        is_new = not path.exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path):
            try:
                yield CaseFile(path)
            finally:
                if is_new and not path.stat().st_size:
                    path.unlink()
