"""Printing text, tables, JSON and errors."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING, Any

from evalstack.core.errors import Problem

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_PIPE_WIDTH = 140


@cache
def console(*, errors: bool = False) -> Console:
    """The console for standard output or standard error. Nothing is taken for markup: much of it is users' text."""
    from rich.console import Console

    class Terminal(Console):
        def on_broken_pipe(self) -> None:
            self.quiet = True  # Rich would exit with 1, which means a failed gate

    terminal = Terminal(stderr=errors, markup=False, highlight=False, emoji=False)
    if not terminal.is_terminal:
        terminal.width = max(terminal.width, _PIPE_WIDTH)
    return terminal


def text(value: object, style: str = "") -> Text:
    """A value as styled text. Control characters are replaced, so that a case's text cannot drive the terminal."""
    from rich.text import Text

    if isinstance(value, Text):
        return value
    return Text(_CONTROLS.sub("\ufffd", str(value).replace("\r\n", "\n")), style)


def say(value: object = "", style: str = "", *, errors: bool = False) -> None:
    """Print one paragraph, on standard error if `errors` is set."""
    console(errors=errors).print(text(value, style), soft_wrap=True)


def heading(title: str) -> None:
    """Print a title, after an empty line."""
    say()
    say(title, "bold")


def table(*headers: str, rows: Sequence[Sequence[Any]]) -> Table:
    """Lay out a table. A header that starts with `>` is for numbers, and a column without any content is left out."""
    from rich import box
    from rich.table import Table

    kept = [index for index in range(len(headers)) if not rows or any(str(row[index]) for row in rows)]
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim", collapse_padding=True)
    for header in (headers[index] for index in kept):
        grid.add_column(
            text(header.lstrip(">")), justify="right" if header.startswith(">") else "left", overflow="fold"
        )
    for row in rows:
        grid.add_row(*(text(row[index]) for index in kept))
    return grid


def print_table(*headers: str, rows: Sequence[Sequence[Any]]) -> None:
    """Print what `table` lays out."""
    console().print(table(*headers, rows=rows))


def print_json(document: Any) -> None:
    """Print the one document of a command that was given `--json`."""
    from evalstack.core.json_values.jsontext import encode

    with suppress(BrokenPipeError):  # the exit code still tells how the command went
        sys.stdout.flush()
        sys.stdout.buffer.write(encode(document, indent=True) + b"\n")


def tell(document: Any, sentence: str, as_json: bool) -> None:
    """Print the outcome of a command that has only one thing to say."""
    if as_json:
        print_json(document)
    else:
        say(sentence)


def fail(problems: Sequence[Problem], code: int, as_json: bool) -> int:
    """Print why a command failed, and return its exit code."""
    for problem in problems:
        line = text(f"{problem.where}: " if problem.where else "", "bold") + text(problem.what, "red")
        console(errors=True).print(line + text(f" {problem.fix}" if problem.fix else ""), soft_wrap=True)
    if as_json:
        print_json({"status": "error", "problems": [asdict(problem) for problem in problems]})
    return code
