"""Rows and files that name their columns otherwise than the rest, and would be read as blank."""

from collections.abc import Collection, Iterator
from typing import TypeAlias

from evalstack.core.errors import Problem
from evalstack.datasets.columns import ALIASES, Columns, plain

Layouts: TypeAlias = dict[tuple[str, tuple[str, ...]], int]  # a file and the names in a row: the first such line


def mismatches(layouts: Layouts, columns: Columns, produced: Collection[str]) -> Iterator[Problem]:
    """The rows that name a field otherwise than the others do, and the files that alone lack the answers."""
    named = [(file, line, set(map(plain, names))) for (file, names), line in layouts.items()]
    mapped = {field: plain(column) for field, column in columns.mapping.items() if field not in produced}
    for field, column in mapped.items():
        beside = set().union(*(names for _, _, names in named if column in names))
        # A name that stands beside the column in some row means something else.
        stand_ins = {field, *ALIASES.get(field, ())} - beside - set(mapped.values()) if beside else set()
        for file, line, names in named:
            if other := min(names & stand_ins, default=None):
                what = f"This row has `{other}` where others have `{columns.mapping[field]}`."
                yield Problem(f"{file}:{line}", what, "Give the column one name in all rows and files.")
                return
    if "output" not in mapped:
        return
    answers = {mapped[field] for field in ("output", "messages", "tool_calls") if field in mapped}
    answered = {file for file, _, names in named if names & answers}
    for file in dict.fromkeys(file for file, _, _ in named if answered and file not in answered):
        what = f"This file has no column `{columns.mapping['output']}`, which the others have."
        yield Problem(file, what, "Add it, or leave the file out.")
