"""The runs that can stand as a baseline."""

from collections.abc import Collection

from sqlalchemy import select

from evalstack.registry.connection.store import Store
from evalstack.registry.tables import runs


def passed(store: Store, spec: str, limit: int) -> list[str]:
    """The ids of a spec's newest runs that passed."""
    query = select(runs.c.id).where(runs.c.kind == "run", runs.c.spec == spec, runs.c.status == "passed")
    return [row.id for row in store.rows(query.order_by(runs.c.number.desc()).limit(limit))]


def known(store: Store, ids: Collection[str]) -> list[str]:
    """Those of the ids that are runs of this store."""
    return [row.id for row in store.rows(select(runs.c.id).where(runs.c.id.in_(ids)))]
