"""Rows from JSON Lines, JSON and YAML."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from evalstack.core import limits
from evalstack.core.cases import spelled_out
from evalstack.core.disk.yamltext import Document, Location, parse_yaml_data
from evalstack.core.errors import Problem, invalid
from evalstack.datasets.columns import KNOWN
from evalstack.datasets.rows import Row, lines_of
from evalstack.datasets.source import Source

_DECODER = json.JSONDecoder(strict=False)
_GAP = re.compile(r"[\s,]*")
_NOT_A_CASE = "A case is an object of named fields, and this is not one."


def read_json_lines(file: IO[str], name: str, source: Source) -> Iterator[Row | Problem]:
    """A row for each line. Comments and code fences are passed over."""
    is_first = True
    for number, line in enumerate(lines_of(file, name), 1):
        text = line.strip().lstrip("\ufeff")  # files that were joined keep their marks
        if is_first and (text[:1] == "[" or text == "{"):  # one document, whatever the file's ending says
            yield from _json_rows("\n" * (number - 1) + line + _whole(file, name, limits.JSON_BYTES), name, source)
        elif text and not text.startswith(("#", "//", "```")):
            is_first = False
            try:
                yield _row(name, number, _DECODER.decode(text.removesuffix(",")))
            except (ValueError, RecursionError) as error:
                yield _broken(f"{name}:{number}", error)


def read_json(file: IO[str], name: str, source: Source) -> Iterator[Row | Problem]:
    """The rows of one JSON document, or of several in a row."""
    return _json_rows(_whole(file, name, limits.JSON_BYTES), name, source)


def read_yaml(file: IO[str], name: str, source: Source) -> Iterator[Row | Problem]:
    """The rows of a YAML document."""
    document = parse_yaml_data(_whole(file, name, limits.SPEC_BYTES), name)
    location, cases = _cases_within(document.data, name)
    return chain(document.problems, yaml_rows(document, location, cases))


def yaml_rows(document: Document, location: Location, cases: list[Any]) -> Iterator[Row | Problem]:
    """The cases that stand at a place in a YAML document, each with its line and its numbers as they were typed."""
    for index, case in enumerate(cases):
        values = {key: spelled_out(value) for key, value in case.items()} if isinstance(case, dict) else case
        yield _row(document.name, document.line((*location, index)), values)


def _whole(file: IO[str], name: str, limit: int) -> str:
    text = file.read(limit + 1)
    if len(text) > limit:
        raise invalid(name, f"The file is over the limit of {limit // 10**6} MB.", "JSON Lines has no such limit.")
    return text


def _json_rows(text: str, name: str, source: Source) -> Iterator[Row | Problem]:
    """The items of a list, or objects one after another, each with its line."""
    body = text.strip()
    start, is_list = len(text) - len(text.lstrip()), body[:1] == "["
    position, end = start + is_list, start + len(body) - (is_list and body[-1:] == "]")
    line, counted = 1, 0
    while (position := _GAP.match(text, position).end()) < end:  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            yield _broken(f"{name}:{getattr(error, 'lineno', line)}", error)
            return
        holds_cases = not is_list and counted == start and position == end and not source.traces
        yield from (_row(name, line, case) for case in (_cases_within(value, name)[1] if holds_cases else [value]))
    if is_list and end == start + len(body):
        yield Problem(f"{name}:{line}", "The list of cases is not closed.", "Was the file cut short?")


def _cases_within(document: Any, name: str) -> tuple[Location, list[Any]]:
    """A list of cases, one under a key, equally long columns, or one case."""
    if not isinstance(document, dict):
        return (), document if isinstance(document, list) else [] if document is None else [document]
    values = list(document.values())
    is_columns = len(values) > 1 and all(isinstance(value, list) and len(value) == len(values[0]) for value in values)
    if is_columns and not all(isinstance(item, dict) for value in values for item in value):
        return (), [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]
    if len(values) > 1 and all(map(_is_by_row_number, values)):
        numbers = dict.fromkeys(chain.from_iterable(values))
        return (), [{key: column.get(number) for key, column in document.items()} for number in numbers]
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if (KNOWN - {"id", "prompt"}).intersection(document):
        return (), [document]
    if len(lists) > 1:
        raise invalid(name, f"The file holds several lists of cases: {', '.join(lists)}.", "Keep one to a file.")
    return ((lists[0],), document[lists[0]]) if lists else ((), [document])


def _is_by_row_number(column: object) -> bool:
    """As pandas writes a column by default. A frame that was filtered or sampled may have no row 0."""
    if not isinstance(column, dict) or not column:
        return False
    return "0" in column or all(str(key).isdecimal() for key in column)


def _row(name: str, line: int, value: Any) -> Row | Problem:
    return Row(name, line, value) if isinstance(value, dict) else Problem(f"{name}:{line}", _NOT_A_CASE)


def _broken(where: str, error: Exception) -> Problem:
    if isinstance(error, RecursionError):
        return Problem(where, limits.TOO_DEEP)
    cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
    return Problem(where, f"This is not valid JSON: {cause}.")
