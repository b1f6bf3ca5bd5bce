"""Inserting thousands of rows, at a third of the cost of a statement for each.

SQLAlchemy would build a dictionary for each row, and SQLite's driver would wait for the interpreter's lock after each.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from sqlalchemy import Connection, LargeBinary, Table

from evalstack.registry.store import Store

_ROWS_IN_A_STATEMENT = 250
KEEP_EXISTING = "ON CONFLICT DO NOTHING"


class BulkInsert:
    """Rows that are ready for the driver, so that a transaction which inserts them is short.

    `columns` has a value for each row, and `shared` one for all. A column that is not named is null.
    """

    def __init__(
        self,
        store: Store,
        table: Table,
        columns: Mapping[str, Sequence[Any]],
        shared: Mapping[str, Any] | None = None,
        on_conflict: str = KEEP_EXISTING,
    ) -> None:
        dialect, size = store.engine.dialect, len(next(iter(columns.values())))

        def stored(name: str, values: Sequence[Any]) -> Sequence[Any]:
            kind = table.c[name].type
            convert = kind.dialect_impl(dialect).bind_processor(dialect)
            if convert is None or isinstance(kind, LargeBinary):  # the drivers take bytes as they are
                return values
            return [None if value is None else convert(value) for value in values]

        given = {name: stored(name, values) for name, values in columns.items() if values.count(None) < size}
        constant = {name: repeat(stored(name, [value])[0], size) for name, value in (shared or {}).items()}
        self._values = tuple(chain.from_iterable(zip(*given.values(), *constant.values(), strict=True)))
        names = [dialect.identifier_preparer.quote(name) for name in (*given, *constant)]
        # OR FAIL spares SQLite a journal with which to undo one statement: a failure undoes the whole transaction.
        verb, mark = ("INSERT OR FAIL", "?") if store.is_sqlite else ("INSERT", "%s")
        self._start = f"{verb} INTO {table.name} ({', '.join(names)}) VALUES"
        self._row, self._width, self._on_conflict = f"({', '.join([mark] * len(names))})", len(names), on_conflict

    def execute(self, connection: Connection) -> None:
        """Insert the rows, in their order."""
        step = _ROWS_IN_A_STATEMENT * self._width
        for start in range(0, len(self._values), step):
            values = self._values[start : start + step]
            rows = ", ".join([self._row] * (len(values) // self._width))
            connection.exec_driver_sql(f"{self._start} {rows} {self._on_conflict}", values)
