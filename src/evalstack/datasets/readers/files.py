"""Rows from files, by their ending."""

import glob
import gzip
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from evalstack.core.disk.files import ENCODING, reading, shown
from evalstack.core.errors import Problem, invalid
from evalstack.datasets.readers import documents, sheets
from evalstack.datasets.readers.summary_rows import refusing_summaries
from evalstack.datasets.rows import Row, refuse_repeated_names
from evalstack.datasets.source import Source

_TEXT_READERS: dict[str, Callable[[IO[str], str, Source], Iterator[Row | Problem]]] = {
    ".jsonl": documents.read_json_lines,
    ".ndjson": documents.read_json_lines,
    ".json": documents.read_json,
    ".yaml": documents.read_yaml,
    ".yml": documents.read_yaml,
    ".csv": sheets.read_delimited,
    ".tsv": sheets.read_delimited,
}
_ENDINGS = "Use .jsonl, .json, .csv, .tsv, .yaml (each also as .gz), .xlsx or .parquet."


def is_table(path: Path) -> bool:
    """Whether a file's ending is one that rows are read from."""
    return path.suffix.lower() in (*_TEXT_READERS, ".gz", ".xlsx", ".xlsm", ".parquet")


def files_matching(folder: Path, pattern: str) -> list[Path]:
    """The file that a path names, or those that a glob matches, in order."""
    path = folder / Path(pattern).expanduser()
    if path.exists() or not glob.has_magic(pattern):
        return [path]
    matches = sorted(folder / name for name in glob.iglob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    if not (files := [file for file in matches if file.is_file() and not file.name.startswith("~$")]):  # Excel's locks
        raise invalid(shown(path), "No file matches this pattern.")
    return files


def read_files(folder: Path, source: Source) -> Iterator[Row | Problem]:
    """The rows of all of a source's files. A sheet's rows of totals or units come as problems."""
    for path in files_matching(folder, source.path or ""):
        rows = read_file(path, source)
        first = list(islice(rows, 1))
        is_sheet = any(isinstance(row, Row) and row.is_text for row in first)
        yield from refusing_summaries(chain(first, rows)) if is_sheet else chain(first, rows)


def read_file(path: Path, source: Source) -> Iterator[Row | Problem]:
    """The rows of one file. Raises InvalidInput where the file as a whole cannot be read."""
    name, is_packed = shown(path), path.suffix.lower() == ".gz"
    ending = (path.with_suffix("") if is_packed else path).suffix.lower()
    with reading(path):
        path.stat()
        if ending in _TEXT_READERS:
            opener: Any = gzip.open if is_packed else open
            try:
                with opener(path, "rt", encoding=ENCODING, newline="") as file:
                    yield from _TEXT_READERS[ending](file, name, source)
            except (EOFError, zlib.error):
                raise invalid(name, "The gzip file is damaged or cut short.") from None
        elif ending in (".xlsx", ".xlsm") and not is_packed:
            yield from sheets.read_workbook(path, name, source)
        elif ending == ".parquet" and not is_packed:
            yield from _read_parquet(path, name)
        else:
            raise invalid(name, "This is a folder." if path.is_dir() else "This kind of file cannot be read.", _ENDINGS)


def _read_parquet(path: Path, name: str) -> Iterator[Row]:
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            refuse_repeated_names(file.schema_arrow.names, name)
            rows = (row for batch in file.iter_batches(1000) for row in batch.to_pylist(maps_as_pydicts="lossy"))
            for number, row in enumerate(rows, 1):
                yield Row(name, number, row)
    except ArrowException as error:
        raise invalid(name, f"This is not a readable Parquet file: {error}") from None
