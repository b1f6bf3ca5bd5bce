"""The kinds into which `failures` last sorted a step's cases. Their text is kept nowhere else in the store."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, delete, select

from evalstack.registry.connection.store import Store
from evalstack.registry.tables import failure_kinds, steps


def put(store: Store, step: int, content: Mapping[str, Any]) -> None:
    """Store a step's kinds in place of any earlier ones."""
    insert = store.insert(failure_kinds).values(step=step, content=content)
    store.execute(insert.on_conflict_do_update(index_elements=["step"], set_={"content": insert.excluded.content}))


def of_step(store: Store, step: int) -> dict[str, Any] | None:
    """A step's stored kinds, if it has any."""
    row = store.first(select(failure_kinds.c.content).where(failure_kinds.c.step == step))
    return row.content if row else None


def remove(connection: Connection, run: int) -> None:
    """Forget a run's kinds, whose names and examples may quote any of its cases."""
    connection.execute(
        delete(failure_kinds).where(failure_kinds.c.step.in_(select(steps.c.id).where(steps.c.run == run)))
    )
