"""Rows from CSV, TSV and workbooks as people save them. Every cell is the text that it shows."""

import csv
import re
import warnings
import zipfile
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO, Any, TypeAlias

from evalstack.core import limits
from evalstack.core.disk.formulas import unescape_formula
from evalstack.core.errors import Problem, invalid, listed, suggest
from evalstack.datasets.columns import KNOWN, plain
from evalstack.datasets.rows import FROM_RUN, Row, lines_of, refuse_repeated_names
from evalstack.datasets.source import Source

Record: TypeAlias = tuple[int, list[str]]  # a line and its cells

_SEPARATORS = ",;\t|"
_LOOKED_AT = 50  # rows, to find the header and the separator
_RULE = re.compile(r"[-=_]{3,}|```")


def read_delimited(file: IO[str], name: str, source: Source) -> Iterator[Row | Problem]:
    """The rows of a CSV or TSV file, whatever its separator and wherever its header stands."""
    lines, known = lines_of(file, name), _known_names(source)
    first, separator, header = _start(lines, name, known)
    padded = header is not None and all(cell.startswith(" ") for cell in header[1][1:]) and len(header[1]) > 1
    return _table(_records(chain(first, lines), name, separator, padded), name, known, separator)


def header_of(file: IO[str], name: str, source: Source) -> tuple[str, list[str]]:
    """A file's separator, and the names of its columns. An empty file has none."""
    _, separator, header = _start(lines_of(file, name), name, _known_names(source))
    return separator, _names(header) if header else []


def _names(header: Record) -> list[str]:
    return [" ".join(cell.split()) for cell in header[1]]


def _start(lines: Iterator[str], name: str, known: frozenset[str]) -> tuple[list[str], str, Record | None]:
    """Read the first lines, and return them with the separator and the header that they show."""
    csv.field_size_limit(limits.FIELD_CHARACTERS)
    first = list(islice(lines, 4 * _LOOKED_AT))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', first[0]) if first else None  # Excel's hint
    if declared:
        first[0] = "\n"
    usual = "\t" if ".tsv" in name.lower() else ","
    separator = declared[1] if declared else max((usual, *_SEPARATORS), key=lambda sign: _fit(first, sign, known))
    return first, separator, _header(_sample(first, separator), known)


def _records(lines: Iterable[str], name: str, separator: str, padded: bool) -> Iterator[Record]:
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise invalid(
                f"{name}:{line}", f"A cell is over the limit of {limits.FIELD_CHARACTERS:,} characters."
            ) from None
        what = "A quoted cell that starts here is not closed properly."
        raise invalid(
            f"{name}:{line}", what, 'Put the whole cell in quotes, and write a quote within it as "".'
        ) from None


def _sample(lines: list[str], separator: str) -> list[Record]:
    records: list[Record] = []
    with suppress(csv.Error):
        records.extend(islice(_filled(enumerate(csv.reader(lines, delimiter=separator))), _LOOKED_AT))
    return records


def _fit(lines: list[str], separator: str, known: frozenset[str]) -> tuple[int, int]:
    """How well a separator explains a file: by the names in its header, then by its rows of equal width."""
    records = _sample(lines, separator)
    if (header := _header(records, known)) is None:
        return 0, 0
    width = len(header[1])
    return _recognised(header[1], known), sum(len(cells) == width > 1 for _, cells in records)


def _known_names(source: Source) -> frozenset[str]:
    return KNOWN | {plain(name) for name in (*source.fields.values(), *source.slices, source.cluster or "id")}


def _recognised(cells: Sequence[str], known: frozenset[str]) -> int:
    return len(known.intersection(plain(cell.strip('" ')) for cell in cells if len(cell) < 100))


def _filled(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if any(map(str.strip, record[1])))


def _header(records: Sequence[Record], known: frozenset[str]) -> Record | None:
    """The first row that names two of our fields or, failing that, the first that is no title."""
    if named := next((record for record in records if _recognised(record[1], known) >= 2), None):
        return named
    widths = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
    for record, width in zip(records, widths, strict=True):
        unnamed_index = not record[1][0].strip()
        names_a_field = _recognised(record[1], known) and (width > 1 or len(record[1]) == 1)
        if width + unnamed_index >= max(widths) or names_a_field:
            return record
    return None


def _table(
    records: Iterable[Record], name: str, known: frozenset[str], separator: str | None
) -> Iterator[Row | Problem]:
    """A workbook has no separator, and its rows may be of any length."""
    filled = _filled(records)
    first = list(islice(filled, _LOOKED_AT))
    if (header := _header(first, known)) is None:
        return
    names = _names(header)
    refuse_repeated_names(filter(None, map(plain, names)), f"{name}:{header[0]}")
    width = max(index for index, title in enumerate(names) if title) + 1
    for line, cells in chain(first[first.index(header) + 1 :], filled):
        if cells == header[1] or all(_RULE.fullmatch(cell.strip()) for cell in cells if cell):
            continue
        if separator and (len(cells) < width or any(map(str.strip, cells[len(names) :]))):
            what = f"The header on line {header[0]} has {width} cells, but this row has {len(cells)}."
            yield Problem(f"{name}:{line}", what, "Put quotes around a cell that holds the separator or a line break.")
        else:
            values = dict(zip(names, chain(cells, repeat("")), strict=False))
            values.pop("", None)
            if separator and values.get(FROM_RUN):  # `cases add` wrote it
                values = {column: unescape_formula(cell) for column, cell in values.items()}
            yield Row(name, line, values, is_text=True, has_semicolons=separator == ";")


def read_workbook(path: Path, name: str, source: Source) -> Iterator[Row | Problem]:
    """The rows of the sheet that the source names, or else of the one that looks like cases."""
    from openpyxl import load_workbook

    known = _known_names(source)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.WORKBOOK_BYTES:
                raise invalid(name, f"The workbook unpacks to over {limits.WORKBOOK_BYTES // 10**9} GB.")
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheet = _chosen_sheet(book, name, source.sheet, known)
            formulas = cache(partial(_formula_cells, path, sheet.title))  # a second reading, which few sheets need
            for row in _table(_cells(sheet, formulas), name, known, None):
                yield _unless_uncomputed(row) if isinstance(row, Row) else row
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, TypeError, IndexError) as error:
        raise invalid(name, f"This is not a readable workbook ({error}).", "Save it again as .xlsx.") from None


def _chosen_sheet(book: Any, name: str, wanted: str | None, known: frozenset[str]) -> Any:
    if wanted is not None:
        if wanted not in book.sheetnames:
            raise invalid(name, f"There is no sheet `{wanted}`.", suggest(wanted, book.sheetnames))
        return book[wanted]
    fits = {}
    for sheet in book.worksheets:
        header = _header(list(islice(_filled(_cells(sheet)), _LOOKED_AT)), known)
        if header and sheet.sheet_state == "visible":
            fits[sheet.title] = min(2, _recognised(header[1], known))
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise invalid(
            name, f"Several sheets could hold the cases: {listed(best)}.", "Name one with `sheet` under `dataset`."
        )
    return book[best[0]] if best else book.worksheets[0]


class _Uncomputed(str):
    """The address of a formula that was saved without its value, as libraries that write workbooks do."""


def _cells(sheet: Any, formulas: Callable[[], Container[str]] = frozenset) -> Iterator[Record]:
    from openpyxl.cell.read_only import EMPTY_CELL

    from evalstack.datasets.readers.shown_cells import cell_text

    def text_of(cell: Any) -> str:
        has_no_value = cell.value is None and cell is not EMPTY_CELL and cell.data_type != "str"  # that is `=""`
        return _Uncomputed(cell.coordinate) if has_no_value and cell.coordinate in formulas() else cell_text(cell)

    return ((line, [text_of(cell) for cell in row]) for line, row in enumerate(_rows(sheet), 1))


def _rows(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # some programs write wrong ones, which would hide rows
    yield from sheet.iter_rows()


def _formula_cells(path: Path, sheet: str) -> set[str]:
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True)) as book:
        return {cell.coordinate for row in _rows(book[sheet]) for cell in row if cell.data_type == "f"}


def _unless_uncomputed(row: Row) -> Row | Problem:
    for column, cell in row.values.items():
        if isinstance(cell, _Uncomputed):
            what = f"The formula in {cell}, under `{column}`, was saved without its value."
            return Problem(row.where, what, "Open the workbook in a spreadsheet program, and save it again.")
    return row
