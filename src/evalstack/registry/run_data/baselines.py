"""The runs that can stand as a baseline."""

from collections.abc import Collection
from itertools import islice

from sqlalchemy import select

from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun
from evalstack.registry.tables import runs, steps

_PAGE = 50  # runs, each with its whole report


def passed(store: Store, spec: str, guarded: Collection[str], limit: int) -> list[str]:
    """The ids of a spec's newest runs that passed.

    Once a run has had a `max_drop` gate on one of the `guarded` metrics, a later run without it does not count: its
    pass says nothing of that metric, and may hide the very drop that the gate has just caught.
    """
    query = select(runs.c.number, runs.c.id, runs.c.status, runs.c.report)
    query = query.where(runs.c.kind == "run", runs.c.spec == spec).order_by(runs.c.number.desc()).limit(_PAGE)
    unguarded: dict[str, set[str]] = {}  # by the runs that count so far, the metrics on which they had no such gate
    page = store.rows(query)
    while page:
        for row in page:
            gates = (row.report or {}).get("gates", ())
            gated = {gate["metric"] for gate in gates if gate["rule"].startswith("max_drop")}
            if gated:
                unguarded = {run: metrics for run, metrics in unguarded.items() if metrics.isdisjoint(gated)}
            if row.status == "passed":
                unguarded[row.id] = set(guarded) - gated
            if len(unguarded) >= limit and not any(islice(unguarded.values(), limit)):
                return list(unguarded)[:limit]
        page = store.rows(query.where(runs.c.number < page[-1].number))
    return list(unguarded)[:limit]


def passed_with_both(store: Store, before: StoredRun, first: str, second: str) -> str | None:
    """The id of the spec's newest run that passed before another, and had both of two targets."""
    has_both = (runs.c.number.in_(select(steps.c.run).where(steps.c.target == name)) for name in (first, second))
    query = select(runs.c.id).where(runs.c.kind == "run", runs.c.spec == before.spec, runs.c.status == "passed")
    query = query.where(runs.c.number < before.number, *has_both).order_by(runs.c.number.desc()).limit(1)
    return next((row.id for row in store.rows(query)), None)


def known(store: Store, ids: Collection[str]) -> list[str]:
    """Those of the ids that are runs of this store."""
    return [row.id for row in store.rows(select(runs.c.id).where(runs.c.id.in_(ids)))]
