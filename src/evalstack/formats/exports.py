"""Tables written as CSV, JSON Lines, Parquet or Excel files."""

import codecs
import csv
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from io import StringIO
from itertools import chain
from pathlib import Path
from types import NoneType
from typing import IO, Any

from evalstack.core.cases import as_text
from evalstack.core.disk.files import replacing
from evalstack.core.disk.formulas import escape_formula
from evalstack.core.errors import invalid, suggest
from evalstack.core.json_values.jsontext import dumps, encode
from evalstack.registry.connection.store import batches

Rows = Iterable[Sequence[Any]]

_TYPES = {"score_id": "int64", "trial": "int64", "rows": "int64", "value": "float64"}
_CELL_CHARACTERS = 32_700  # Excel holds 32,767
_SHEET_ROWS = 250_000


def _plain_cell(cell: Any) -> Any:
    """A value in a form that a spreadsheet shows as it is, and never runs."""
    if isinstance(cell, datetime):
        return cell.isoformat()
    if isinstance(cell, dict | list):
        return dumps(cell)
    return escape_formula(cell) if isinstance(cell, str) else cell


def write_csv(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    """Write CSV in which no text is a formula."""
    file.write(_csv_lines([map(_plain_cell, columns)]))
    for batch in batches(rows):
        file.write(_csv_lines(zip(*map(_plain_column, zip(*batch, strict=True)), strict=True)))


def _csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    """Apart from the file: a text wrapper around standard output would close it once its reader has gone."""
    text = StringIO(newline="")
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _plain_column(cells: Sequence[Any]) -> Iterable[Any]:
    """Most columns repeat a few texts, each of which is converted once."""
    kinds = set(map(type, cells)) - {NoneType}
    if kinds <= {int, float}:
        return cells
    if kinds <= {str, datetime}:
        return map({cell: _plain_cell(cell) for cell in set(cells)}.__getitem__, cells)
    return map(_plain_cell, cells)


def write_jsonl(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    """Write one JSON object for each row."""
    file.writelines(encode(dict(zip(columns, row, strict=True))) + b"\n" for row in rows)


def write_parquet(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    """Write Parquet. The columns that are known to hold numbers or times are typed, and all others are text."""
    import pyarrow as arrow
    from pyarrow.parquet import ParquetWriter

    types = _TYPES | {"scored_at": arrow.timestamp("us", "UTC")}
    schema = arrow.schema([(name, types.get(name, "string")) for name in columns])
    with ParquetWriter(file, schema) as writer:
        for batch in batches(rows, 50_000):
            arrays = [
                cells if name in types else [None if cell is None else as_text(cell) for cell in cells]
                for name, cells in zip(columns, zip(*batch, strict=True), strict=True)
            ]
            writer.write_table(arrow.table(arrays, schema=schema))


def write_xlsx(file: IO[bytes], columns: Sequence[str], rows: Rows, for_people: bool = False) -> None:
    """Write a workbook in which no text is a formula. `for_people` wraps long cells."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter

    book, wrapped = Workbook(write_only=True), Alignment(vertical="top", wrap_text=True)

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return _plain_cell(value)
        if len(value) > _CELL_CHARACTERS:
            value = f"{value[:_CELL_CHARACTERS]} [cut here: a CSV file holds it all]"
        text = ILLEGAL_CHARACTERS_RE.sub("\ufffd", value)
        if not (for_people or text.startswith(("=", "#"))):  # openpyxl takes only these for a formula or an error
            return text
        written = WriteOnlyCell(sheet, text)
        written.data_type = "s"  # whatever it starts with
        if for_people:
            written.alignment = wrapped
        return written

    for batch in chain(batches(rows, _SHEET_ROWS), [[]]):
        if batch or not book.sheetnames:
            sheet = book.create_sheet()
            sheet.freeze_panes = "A2"
            for number, cells in enumerate(zip(columns, *batch[:100], strict=True), 1):
                widest = max(len(str(value)) for value in cells)
                sheet.column_dimensions[get_column_letter(number)].width = min(50, max(12, widest + 2))
            for row in (columns, *batch):
                sheet.append([cell(value) for value in row])
    book.save(file)


WRITERS: dict[str, Callable[[IO[bytes], Sequence[str], Rows], None]] = {
    "csv": write_csv,
    "jsonl": write_jsonl,
    "parquet": write_parquet,
    "xlsx": write_xlsx,
}


def writer_for(form: str, where: str) -> Callable[[IO[bytes], Sequence[str], Rows], None]:
    """The writer of a format, which may be given as a file's ending."""
    if (form := form.lower().lstrip(".")) not in WRITERS:
        raise invalid(where, f"`{form}` is not a format that can be written.", suggest(form, WRITERS))
    return WRITERS[form]


def write_table(
    path: Path, columns: Sequence[str], rows: Rows, form: str | None = None, *, for_people: bool = False
) -> None:
    """Write a file whole or not at all, in the format `form` or else that of its ending."""
    write = writer_for(form or path.suffix, str(path))
    with replacing(path) as file:
        if for_people and write is write_csv:
            file.write(codecs.BOM_UTF8)  # without it Excel garbles all but ASCII
        if write is write_xlsx:
            write_xlsx(file, columns, rows, for_people)
        else:
            write(file, columns, rows)
