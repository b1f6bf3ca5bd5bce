"""Inserting thousands of rows, at a third of the cost of a statement for each.

SQLAlchemy would build a dictionary for each row, and SQLite's driver would wait for the interpreter's lock after each.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import Connection, LargeBinary, Table

from evalstack.registry.connection.store import Store
from evalstack.registry.seals import parts
from evalstack.registry.seals.fingerprints import BY_TABLE, Fingerprints, place_name
from evalstack.registry.seals.parts import Part

_ROWS_IN_A_STATEMENT = 250
KEEP_EXISTING = "ON CONFLICT DO NOTHING"


class BulkInsert:
    """Rows that are ready for the driver, so that a transaction which inserts them is short.

    `columns` has a value for each row, and `shared` one for all. A column that is not named is null.
    Those named in `as_stored` were read from the store undecoded, and go back as they are.
    """

    def __init__(
        self,
        store: Store,
        table: Table,
        columns: Mapping[str, Sequence[Any]],
        shared: Mapping[str, Any] | None = None,
        on_conflict: str = KEEP_EXISTING,
        as_stored: Collection[str] = (),
    ) -> None:
        dialect, size = store.engine.dialect, len(next(iter(columns.values())))

        def stored(name: str, values: Sequence[Any]) -> Sequence[Any]:
            kind = table.c[name].type
            convert = kind.dialect_impl(dialect).bind_processor(dialect)
            if convert is None or name in as_stored or isinstance(kind, LargeBinary):  # drivers take bytes as they are
                return values
            return [None if value is None else convert(value) for value in values]

        given = {name: stored(name, values) for name, values in columns.items() if values.count(None) < size}
        given |= {name: [stored(name, [value])[0]] * size for name, value in (shared or {}).items()}
        self._prepare(given, size)
        self._values = tuple(chain.from_iterable(zip(*given.values(), strict=True)))
        names = [dialect.identifier_preparer.quote(name) for name in given]
        # OR FAIL spares SQLite a journal with which to undo one statement: a failure undoes the whole transaction.
        verb, mark = ("INSERT OR FAIL", "?") if store.is_sqlite else ("INSERT", "%s")
        self._start = f"{verb} INTO {table.name} ({', '.join(names)}) VALUES"
        self._row, self._width, self._on_conflict = f"({', '.join([mark] * len(names))})", len(names), on_conflict

    def execute(self, connection: Connection) -> None:
        """Insert the rows, in their order."""
        for statement, values in self._statements():
            connection.exec_driver_sql(statement, values)

    def _prepare(self, columns: dict[str, Sequence[Any]], size: int) -> None:
        """A subclass may read the values as they will be stored, and add columns."""

    def _statements(self) -> Iterator[tuple[str, tuple[Any, ...]]]:
        step = _ROWS_IN_A_STATEMENT * self._width
        for start in range(0, len(self._values), step):
            values = self._values[start : start + step]
            rows = ", ".join([self._row] * (len(values) // self._width))
            yield f"{self._start} {rows} {self._on_conflict}", values


class SealedInsert(BulkInsert):
    """Rows of a run that go in together with their fingerprints, which are worked out before any lock is taken."""

    def __init__(
        self,
        store: Store,
        table: Table,
        run: int,
        columns: Mapping[str, Sequence[Any]],
        shared: Mapping[str, Any],
        as_stored: Collection[str] = (),
    ) -> None:
        self._sealed, self._run, self._step = BY_TABLE[table], run, shared.get("step")
        self._positions, self._is_sqlite = columns["position"], store.is_sqlite
        super().__init__(store, table, columns, shared, as_stored=as_stored)

    def execute(self, connection: Connection) -> None:
        """Insert the rows and list them. Where a slot was filled before, the row that stays is the one listed."""
        table, names = self._sealed.table, self._insert(connection)
        if len(names) == len(self._positions):
            pages = [Fingerprints(names, self._figures, self._texts)]
        else:
            own = table.c.run == self._run if self._step is None else table.c.step == self._step
            here = table.c.position.between(min(self._positions), max(self._positions))
            pages = list(self._sealed.read(connection, own, here)) if names else []
        parts.add(connection, [Part.of(table, page, self._run, self._step) for page in pages])

    def _prepare(self, columns: dict[str, Sequence[Any]], size: int) -> None:
        if any(salts := self._sealed.new_salts(columns, size)):
            columns["salt"] = salts
        self._figures, self._texts = self._sealed.figure_hashes(columns, size), self._sealed.text_hashes(columns, size)

    def _insert(self, connection: Connection) -> list[int]:
        """Returns a name for each new row. They are the right ones, in the rows' order, only if none was left out."""
        if self._step is None:
            count = sum(connection.exec_driver_sql(*statement).rowcount for statement in self._statements())
            return list(map(place_name(self._run, 0).__add__, self._positions[:count]))
        ids: list[int] = []
        for statement, values in self._statements():
            if self._is_sqlite:  # it has one writer at a time, so the ids follow one another
                done = connection.exec_driver_sql(statement, values)
                ids += range(done.lastrowid - done.rowcount + 1, done.lastrowid + 1)
            else:
                ids += sorted(connection.exec_driver_sql(f"{statement} RETURNING id", values).scalars())
        return ids
