"""A run's scores as a file."""

import csv
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from io import TextIOWrapper
from itertools import chain
from typing import IO, Any

from evalstack.core.jsontext import encode
from evalstack.registry.store import batches

Rows = Iterable[Sequence[Any]]

_TYPES = {"score_id": "int64", "trial": "int64", "value": "float64"}
_SHEET_ROWS = 250_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def inert(cell: Any) -> Any:
    """A spreadsheet takes text that starts with a sign for a formula, unless an apostrophe comes first."""
    if isinstance(cell, datetime):
        return cell.isoformat()
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def write_csv(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    text = TextIOWrapper(file, encoding="utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(map(inert, columns))
    writer.writerows(map(inert, row) for row in rows)
    text.detach()


def write_jsonl(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    file.writelines(encode(dict(zip(columns, row, strict=True))) + b"\n" for row in rows)


def write_parquet(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    import pyarrow as arrow
    from pyarrow.parquet import ParquetWriter

    types = _TYPES | {"scored_at": arrow.timestamp("us", "UTC")}
    schema = arrow.schema([(name, types.get(name, "string")) for name in columns])
    with ParquetWriter(file, schema) as writer:
        for batch in batches(rows, 50_000):
            writer.write_table(arrow.table(list(zip(*batch, strict=True)), schema=schema))


def write_xlsx(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return inert(value)
        written = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        written.data_type = "s"  # whatever it starts with
        return written

    for batch in chain(batches(rows, _SHEET_ROWS), [[]]):
        if batch or not book.sheetnames:
            sheet = book.create_sheet()
            sheet.freeze_panes = "A2"
            for row in (columns, *batch):
                sheet.append([cell(value) for value in row])
    book.save(file)


WRITERS: dict[str, Callable[[IO[bytes], Sequence[str], Rows], None]] = {
    "csv": write_csv,
    "jsonl": write_jsonl,
    "parquet": write_parquet,
    "xlsx": write_xlsx,
}
