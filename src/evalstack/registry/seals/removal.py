"""The one way to change sealed rows: their text is blanked or rewritten, and a receipt in the chain lists them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Table, and_, bindparam, null, or_, select, update

from evalstack.registry.connection.store import batches, one_of
from evalstack.registry.seals import chain, packs, parts
from evalstack.registry.seals.chain import ReceiptKind, Seal
from evalstack.registry.seals.fingerprints import BY_TABLE, Columns, Fingerprints, Sealed, as_stored, place_name
from evalstack.registry.seals.listings import Listing
from evalstack.registry.seals.parts import Part
from evalstack.registry.tables import cases, pending_rewrites, run_cases, runs
from evalstack.registry.types import AnyRow, PlainRow, now

_PART_ROWS = 5000


class Removal:
    """Changes within one transaction of `store.writing(alone=True)`, which must end with `seal`.

    A changed row gets a new salt. One that did not match its seal before is not listed, and so stays a fault.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._texts: dict[Table, dict[int, bytes]] = {}  # the new hash of each changed row's text, by its name
        self._cases: set[bytes] = set()
        self._pruned: list[int] = []
        self._moment = now()

    def blank(self, table: Table, where: ColumnElement[bool], columns: Sequence[str]) -> int:
        """Blank these text columns in these rows, and count the rows that had any of them."""
        sealed, count = BY_TABLE[table], 0
        has_any = or_(*(table.c[name].is_not(None) for name in columns))
        for batch in self._batches(sealed, where & has_any):
            if rows := self._texts_now(sealed, batch):
                before = _as_columns(sealed, rows)
                after = self._store_salted(sealed, {**before, **dict.fromkeys(columns, [None] * len(rows))}, columns)
                self._note(sealed, before, after)
                count += len(rows)
        return count

    def rewrite(self, table: Table, where: ColumnElement[bool], change: Callable[[AnyRow], Mapping[str, Any]]) -> int:
        """Give each of these rows the values that `change` returns for it, and count those for which it had any."""
        sealed, count = BY_TABLE[table], 0
        for batch in self._batches(sealed, where):
            before = self._texts_now(sealed, batch)
            by_columns: dict[tuple[str, ...], list[dict[str, Any]]] = {}
            for row in self.connection.execute(select(table).where(batch)).all():
                if values := change(row):
                    by_columns.setdefault(tuple(values), []).append({**values, **_key_of(sealed, row)})
            for rows in by_columns.values():
                self.connection.execute(_update_by_key(sealed), rows)
                count += len(rows)
            unchanged = set(before)
            if changed := [texts for texts in self._texts_now(sealed, batch) if texts not in unchanged]:
                after = _as_columns(sealed, changed)
                salted = self._store_salted(sealed, after) if sealed.is_salted else after
                self._note(sealed, _as_columns(sealed, before), salted)
        return count

    def blank_cases(self, keys: Iterable[bytes]) -> int:
        """Blank the content of cases, and count them."""
        count = 0
        for batch in batches(keys):
            count += self.connection.execute(update(cases).where(cases.c.key.in_(batch)).values(fields=null())).rowcount
            self._cases.update(batch)
        return count

    def mark_pruned(self, run: int) -> None:
        """Give a run the receipt's date as its `pruned_at`."""
        self.connection.execute(update(runs).where(runs.c.number == run).values(pruned_at=self._moment))
        self._pruned.append(run)

    def seal(self, kind: ReceiptKind, content: Mapping[str, object]) -> Seal:
        """Add the dated receipt to the chain. `content` says what went, and must not repeat it."""
        listed = [Part.of(cases, Fingerprints(names, [], [])) for names in batches(self._blank_places(), _PART_ROWS)]
        for table, texts in self._texts.items():
            pages = batches(sorted(texts), _PART_ROWS)
            listed += [Part.of(table, Fingerprints(names, [], [texts[name] for name in names])) for names in pages]
        content = {**content, chain.PRUNED_RUNS: self._pruned} if self._pruned else content
        seal = chain.append(self.connection, kind, listed, content=content, moment=self._moment)
        if kind != "mask":
            self.connection.execute(pending_rewrites.insert(), {"seal": seal.number})
        return seal

    def _blank_places(self) -> list[int]:
        """A receipt lists a blanked case by its places in runs. Its key would confirm a guess of its content."""
        query = select(run_cases.c.run, run_cases.c.position, run_cases.c.case_key)
        rows = self.connection.execute(query.execution_options(yield_per=_PART_ROWS)) if self._cases else ()
        return sorted(place_name(run, position) for run, position, key in rows if key in self._cases)

    def _batches(self, sealed: Sealed, where: ColumnElement[bool]) -> Iterator[ColumnElement[bool]]:
        """A condition for each batch of these rows. The packs that repeat any of them are removed."""
        packs.remove_with(self.connection, sealed.table, where)
        *leading, last = sealed.keys
        keys: dict[PlainRow, list[Any]] = defaultdict(list)
        for row in self.connection.execute(select(*sealed.keys).where(where)).all():
            keys[row[:-1]].append(row[-1])
        for values, group in keys.items():
            same = [column == value for column, value in zip(leading, values, strict=True)]
            for batch in batches(sorted(group)):
                yield and_(*same, _among(last, batch))

    def _texts_now(self, sealed: Sealed, batch: ColumnElement[bool]) -> list[PlainRow]:
        query = select(*(as_stored(sealed.table.c[name]) for name in _text_columns(sealed))).where(batch)
        return list(map(tuple, self.connection.execute(query).all()))

    def _note(self, sealed: Sealed, before: Columns, after: Columns) -> None:
        """List the changed rows that matched their seal before."""
        old, new = _text_hashes(sealed, before), _text_hashes(sealed, after)
        expected = self._expected_texts(sealed, list(new))
        if genuine := {name: text for name, text in new.items() if expected.get(name) == old[name]}:
            self._texts.setdefault(sealed.table, {}).update(genuine)

    def _expected_texts(self, sealed: Sealed, names: list[int]) -> dict[int, bytes]:
        found = parts.selected(self.connection, sealed.table, parts.spanning(names))
        listing = Listing.of(found, names)
        listing.apply(found)
        earlier = self._texts.get(sealed.table, {})
        return {name: earlier.get(name, text) for name, (_, text) in listing.hashes.items()}

    def _store_salted(self, sealed: Sealed, rows: Columns, blanked: Sequence[str] = ()) -> Columns:
        """Give rows new salts, and blank these columns on the way. A row that has no text left gets no salt."""
        salts, dialect = sealed.new_salts(rows, len(rows["salt"])), self.connection.dialect
        mark, quote = "?" if dialect.name == "sqlite" else "%s", dialect.identifier_preparer.quote
        changes = ", ".join([*(f"{quote(name)} = NULL" for name in blanked), f"salt = {mark}"])
        keys = " AND ".join(f"{quote(key.name)} = {mark}" for key in sealed.keys)
        values = list(zip(salts, *(rows[key.name] for key in sealed.keys), strict=True))
        # SQLAlchemy would spend twice the driver's time on a dictionary for each row.
        self.connection.exec_driver_sql(f"UPDATE {sealed.table.name} SET {changes} WHERE {keys}", values)
        return {**rows, "salt": salts}


def _among(column: Column[Any], keys: list[Any]) -> ColumnElement[bool]:
    return one_of(column, keys) if all(isinstance(key, int) for key in keys) else column.in_(keys)


def _text_columns(sealed: Sealed) -> list[str]:
    """The primary key, and all that the hash of a row's text rests on."""
    return [*(key.name for key in sealed.keys), *sealed.text_columns.split(), *["salt"] * sealed.is_salted]


def _as_columns(sealed: Sealed, rows: list[PlainRow]) -> Columns:
    return dict(zip(_text_columns(sealed), zip(*rows, strict=True), strict=True))


def _text_hashes(sealed: Sealed, rows: Columns) -> dict[int, bytes]:
    names = list(map(sealed.name_of, *(rows[key.name] for key in sealed.keys)))
    return dict(zip(names, sealed.text_hashes(rows, len(names)), strict=True))


def _key_of(sealed: Sealed, row: AnyRow) -> dict[str, Any]:
    return {f"key_{key.name}": row._mapping[key] for key in sealed.keys}


def _update_by_key(sealed: Sealed) -> Any:
    return update(sealed.table).where(*(key == bindparam(f"key_{key.name}") for key in sealed.keys))
