"""Where some phrases occur in the store. Every column of text is searched, whichever table it is added to."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import orjson
from sqlalchemy import Table, Text, func, or_, select, type_coerce

from evalstack.core.phrases import Phrases
from evalstack.registry.connection.store import Store
from evalstack.registry.tables import cases, metadata
from evalstack.registry.types import text_columns

RowKey: TypeAlias = tuple[Any, ...]  # the values of a row's primary key


@dataclass
class Mentions:
    """By table, the rows in which the phrases stand, and those in which they occur even within a longer word."""

    standing: dict[Table, set[RowKey]] = field(default_factory=lambda: defaultdict(set))
    occurring: dict[Table, set[RowKey]] = field(default_factory=lambda: defaultdict(set))

    @classmethod
    def search(cls, store: Store, phrases: Phrases) -> Self:
        found = cls()
        for table in metadata.tables.values() if phrases.texts else ():
            for key, values in _candidates(store, table, phrases):
                if phrases.occur_in(values):
                    found.occurring[table].add(key)
                    if phrases.stand_in(values):
                        found.standing[table].add(key)
        return found

    def ids(self, table: Table) -> set[Any]:
        """Of the rows in which they stand, the first part of each one's key."""
        return {key[0] for key in self.standing[table]}


def _candidates(store: Store, table: Table, phrases: Phrases) -> Iterator[tuple[RowKey, list[Any]]]:
    """The rows that have a clue. The database looks for those far faster than a pattern could."""
    if not (columns := text_columns(table)):
        return
    keys = list(table.primary_key)
    clues = (func.lower(type_coerce(column, Text)).contains(clue) for column in columns for clue in phrases.clues)
    for row in store.stream(select(*keys, *(column.label(None) for column in columns)).where(or_(*clues))):
        values = list(row[len(keys) :])
        yield tuple(row[: len(keys)]), [orjson.loads(values[0])] if table is cases else values
