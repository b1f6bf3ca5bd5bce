"""The quick check of stored results and replies before a run reuses them.

Each row is held against its fingerprint. Following the chain of seals behind that is left to `verify`.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, bindparam, select

from evalstack.registry.connection.store import Store
from evalstack.registry.seals import parts
from evalstack.registry.seals.checker import Checker
from evalstack.registry.seals.fingerprints import CALLS, Sealed, as_stored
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
    columns = dict(zip(sealed.column_names, zip(*rows, strict=True), strict=True))
    # Asked first, so that a run which ends meanwhile has its calls listed.
    running = {row.number for row in store.rows(_RUNNING)} if sealed is CALLS else set()
    listed = _listed(store, sealed, columns)
    hashes = zip(sealed.figure_hashes(columns, len(rows)), sealed.text_hashes(columns, len(rows)), strict=True)
    kept = [row for row, name, own in zip(rows, columns["id"], hashes, strict=True) if listed.get(name) == own]
    if len(listed) < len(rows):
        last_older = _last_before_seals(store, sealed)
        unlisted = (row for row, name in zip(rows, columns["id"], strict=True) if name not in listed)
        kept += [row for row in unlisted if row.id <= last_older or (running and row.run in running)]
    return kept


def _listed(store: Store, sealed: Sealed, columns: Mapping[str, Sequence[Any]]) -> dict[int, tuple[bytes, bytes]]:
    ids = sorted(columns["id"])
    wanted: dict[str, object] = {"table": sealed.table.name, "low": ids[0], "high": ids[-1]}
    if sealed is CALLS:
        found = store.rows(_SPANNING, wanted | {"runs": list(set(columns["run"]))})
    else:
        found = store.rows(
            _OF_STEPS, wanted | {"runs": list({*columns["computed_in"]}), "steps": [*{*columns["step"]}]}
        )
    listed: dict[int, tuple[bytes, bytes]] = {}
    for part in reversed(parts.in_order(found)):  # the first to list a row counts
        if isinstance(part.low, int) and isinstance(part.high, int):
            within = ids[bisect_left(ids, part.low) : bisect_left(ids, part.high + 1)]
            if within and part.computed_hash() == part.hash:
                listed |= part.hashes_of(within)
    return listed


def _last_before_seals(store: Store, sealed: Sealed) -> int:
    def read() -> int:
        with store.reading() as connection:
            return Checker(connection).last_before_seals(sealed.table)

    return store.patiently(read)
