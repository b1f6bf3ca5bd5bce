"""The quick check of stored results and replies before a run reuses them.

Each row is held against its fingerprint. Following the chain of seals behind that is left to `verify`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import compress
from operator import itemgetter
from typing import Any

from sqlalchemy import ColumnElement, bindparam, select

from evalstack.registry.connection.store import Store
from evalstack.registry.seals import parts
from evalstack.registry.seals.checker import Checker
from evalstack.registry.seals.fingerprints import CALLS, Columns, Fingerprints, Sealed, as_stored
from evalstack.registry.seals.parts import Part
from evalstack.registry.tables import runs, seal_parts
from evalstack.registry.types import AnyRow, Query

_SPANNING = parts.ALL_PARTS.where(
    seal_parts.c.table_name == bindparam("table"),
    seal_parts.c.run.in_(bindparam("runs", expanding=True)),
    seal_parts.c.high >= bindparam("low"),
    seal_parts.c.low <= bindparam("high"),
)
_OF_STEPS = _SPANNING.where(seal_parts.c.step.in_(bindparam("steps", expanding=True)))
_RUNNING = select(runs.c.number).where(runs.c.status == "running")


@cache
def by_keys(sealed: Sealed) -> Query:
    """Selects the rows that have one of the cache `keys`, undecoded, as `as_sealed` takes them."""
    columns: list[ColumnElement[Any]] = [as_stored(sealed.table.c[name]).label(name) for name in sealed.column_names]
    return select(*columns).where(sealed.table.c.key.in_(bindparam("keys", expanding=True)))


def as_sealed(store: Store, sealed: Sealed, rows: Sequence[AnyRow]) -> list[AnyRow]:
    """Those of the rows that are as they were first listed, or that nothing can have listed."""
    if not rows:
        return []
    rows = sorted(rows, key=itemgetter(0))
    columns = dict(zip(sealed.column_names, zip(*rows, strict=True), strict=True))
    # Asked first, so that a run which ends meanwhile has its calls listed.
    running = {row.number for row in store.rows(_RUNNING)} if sealed is CALLS else set()
    own = Fingerprints(columns["id"], sealed.figure_hashes(columns, len(rows)), sealed.text_hashes(columns, len(rows)))
    matches = _matches(own, _parts_about(store, sealed, columns))
    kept = list(compress(rows, matches))
    if None in matches:
        last_older = _last_before_seals(store, sealed)
        unlisted = (row for row, is_match in zip(rows, matches, strict=True) if is_match is None)
        kept += [row for row in unlisted if row.id <= last_older or (running and row.run in running)]
    return kept


def _parts_about(store: Store, sealed: Sealed, columns: Columns) -> list[Part]:
    wanted: dict[str, object] = {"table": sealed.table.name, "low": columns["id"][0], "high": columns["id"][-1]}
    if sealed is CALLS:
        return parts.in_order(store.rows(_SPANNING, wanted | {"runs": list(set(columns["run"]))}))
    wanted |= {"runs": list(set(columns["computed_in"])), "steps": list(set(columns["step"]))}
    return parts.in_order(store.rows(_OF_STEPS, wanted))


def _matches(rows: Fingerprints, found: Sequence[Part]) -> list[bool | None]:
    """For each row, whether the first part that lists it agrees. None where no part does. The names must ascend."""
    matches: list[bool | None] = [None] * len(rows.names)
    for part in reversed(found):
        if not (isinstance(part.low, int) and isinstance(part.high, int)):
            continue
        start, end = bisect_left(rows.names, part.low), bisect_right(rows.names, part.high)
        if start >= end or part.computed_hash() != part.hash:
            continue
        within = Fingerprints(rows.names[start:end], rows.figures[start:end], rows.texts[start:end])
        if part.has_in_a_row(within):
            matches[start:end] = [True] * (end - start)
            continue
        listed = part.hashes_of(within.names)
        for index, (name, figures, text) in enumerate(zip(*within, strict=True), start):
            if name in listed:
                matches[index] = listed[name] == (figures, text)
    return matches


def _last_before_seals(store: Store, sealed: Sealed) -> int:
    def read() -> int:
        with store.reading() as connection:
            return Checker(connection).last_before_seals(sealed.table)

    return store.patiently(read)
