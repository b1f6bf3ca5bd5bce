"""Which of the data's columns is which of our fields."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evalstack.core.cases import FIELDS
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.json_paths import value_at

# The names of Ragas, DeepEval, OpenAI, Inspect and MLflow. Where the data has several, the first wins.
ALIASES = {
    "input": ("user_input", "question", "inputs", "query", "prompt"),
    "output": ("actual_output", "response", "outputs", "answer"),
    "reference": (
        *("expected_output", "ground_truth", "ground_truths", "ideal", "target", "references", "expected"),
        *("expected_answer", "reference_answer", "expectations.expected_response"),
    ),
    "contexts": ("retrieved_contexts", "retrieval_context"),
    "tool_calls": ("tools_called",),
    "expected_tool_calls": ("reference_tool_calls", "expected_tools", "expectations.expected_tool_calls"),
    "retrieved_ids": ("retrieved_context_ids",),
    "relevance": ("reference_context_ids", "relevant_ids"),
    "latency_ms": (),
    "first_token_ms": (),
    "cost_usd": (),
    "tokens": (),
}
OURS = tuple(dict.fromkeys([*FIELDS, *ALIASES]))
KNOWN = frozenset({*OURS, *(alias for aliases in ALIASES.values() for alias in aliases)})


def plain(name: str) -> str:
    """A column's name, whatever its letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


@dataclass(frozen=True)
class Columns:
    """A field's column is stored under the field's name. All others keep theirs."""

    found: tuple[str, ...]
    mapping: Mapping[str, str]  # field: column, or column.key for a key within it
    derived: frozenset[str] = frozenset()  # fields that were taken out of others
    unreached: frozenset[str] = frozenset()  # fields whose key within a column no row has

    @classmethod
    def match(cls, found: Iterable[str], explicit: Mapping[str, str], unaliased: Collection[str] = ()) -> "Columns":
        """The fields in `unaliased` come from a target, so that a column such as `answer` is not theirs."""
        bare = cls(tuple(found), {})
        mapping = {field: column for field, name in explicit.items() if (column := bare._column(name))}
        for field in OURS:
            aliases = () if field in unaliased else ALIASES.get(field, ())
            candidates = (bare._column(name) for name in (field, *aliases) if field not in explicit)
            if column := next((c for c in candidates if c and c not in mapping.values()), None):
                mapping[field] = column
        return cls(bare.found, mapping)

    @cached_property
    def names(self) -> frozenset[str]:
        """What a stored case may hold."""
        return frozenset({*self.found} - {*self.mapping.values()} | {*self.mapping, *self.derived, "id", "trial"})

    @cached_property
    def nested(self) -> dict[str, str]:
        """The part of `mapping` that reaches into a column."""
        return {field: path for field, path in self.mapping.items() if path not in self.found}

    def stored_name(self, name: str) -> str | None:
        """Where a case holds what the spec calls `name`: a field, or a column by its own name."""
        if name in self.names:
            return name
        column = self._column(name)
        renamed = next((field for field, source in self.mapping.items() if source == column), None)
        return None if name in OURS else renamed or (column if column in self.names else None)

    def rename(self, row: dict[str, Any]) -> dict[str, Any]:
        if not self.moves:
            return dict(row)
        case = {name: value for name, value in row.items() if name not in self._replaced}
        for field, column in self.moves:
            head, _, key = column.partition(".")
            if column in row:
                case[field] = row[column]
            elif key and (value := value_at(structure(row.get(head)), key)) is not None:
                case[field] = value
        return case

    @cached_property
    def moves(self) -> list[tuple[str, str]]:
        """Rows of JSON may spell one key in several ways. The column that was matched comes last, and so wins."""
        spellings = [
            (field, name)
            for field, column in self.mapping.items()
            for name in self.found
            if name != column and plain(name) == plain(column) and name not in self.mapping.values()
        ]
        moves = [*spellings, *self.mapping.items()]
        return moves if any(field != column for field, column in moves) else []

    @cached_property
    def _replaced(self) -> set[str]:
        return {name for move in self.moves for name in move}

    def _column(self, name: str) -> str | None:
        if name in self.found:
            return name
        head, dot, key = name.partition(".")
        if column := self._by_plain_name.get(plain(name)):
            return column
        column = self._by_plain_name.get(plain(head)) if dot else None
        return column and f"{column}.{key}"

    @cached_property
    def _by_plain_name(self) -> dict[str, str]:
        return {plain(name): name for name in reversed(self.found)}
