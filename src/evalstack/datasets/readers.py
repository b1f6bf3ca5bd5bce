"""Rows from files."""

import json
from collections.abc import Iterator
from pathlib import Path

from evalstack.core import limits
from evalstack.core.errors import Problem
from evalstack.core.files import ENCODING, reading, shown
from evalstack.datasets.rows import Row


def read_path(folder: Path, pattern: str) -> Iterator[Row | Problem]:
    path = folder / pattern
    name = shown(path)
    with reading(path), path.open(encoding=ENCODING, newline="\n") as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.CASE_BYTES), ""), 1):
            if line.strip():
                try:
                    yield Row(name, number, json.loads(line))
                except ValueError as error:
                    yield Problem(f"{name}:{number}", f"This line is not valid JSON: {error}.")
