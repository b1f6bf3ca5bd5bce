"""What recurring flows remember between runs."""

from typing import Any

from sqlalchemy import select

from evalstack.registry.connection.store import Store
from evalstack.registry.records import WITH_VERDICT, StoredRun
from evalstack.registry.run_data.runs import ALL_RUNS, selected
from evalstack.registry.tables import announcements, runs
from evalstack.registry.types import now


def pinned_baseline(store: Store, flow: str) -> str | None:
    """The id of the flow's first complete run that scored enough for its `max_drop` gates."""
    complete = runs.c.flow == flow, runs.c.pins_baseline, runs.c.status.in_(WITH_VERDICT)
    for row in store.rows(select(runs.c.id, runs.c.report).where(*complete).order_by(runs.c.number)):
        if all(gate["passed"] for gate in row.report["gates"] if gate["rule"].startswith("max_drop")):
            return str(row.id)
    return None


def last_run(store: Store, flow: str) -> StoredRun | None:
    """The newest run that the flow started, whatever became of it."""
    return next(iter(last_runs(store, flow, 1)), None)


def last_runs(store: Store, flow: str, limit: int) -> list[StoredRun]:
    """The newest runs that the flow started, newest first."""
    return selected(store, ALL_RUNS.where(runs.c.flow == flow).order_by(runs.c.number.desc()).limit(limit))


def last_announced(store: Store, flow: str) -> dict[str, Any]:
    """The state of which the flow last told its recipients; empty before the first time."""
    row = store.first(select(announcements.c.state).where(announcements.c.flow == flow))
    return row.state if row else {}


def is_untold(store: Store, run: StoredRun) -> bool:
    """Whether a flow's run came to a verdict after the flow had last spoken."""
    if run.status not in WITH_VERDICT:
        return False
    since = announcements.c.flow == run.flow, announcements.c.announced_at >= run.finished_at
    return store.first(select(announcements.c.flow).where(*since)) is None


def set_announced(store: Store, flow: str, state: dict[str, Any]) -> None:
    """Remember the state of which the flow has now told its recipients."""
    values = {"state": state, "announced_at": now()}
    store.execute(
        store.insert(announcements)
        .values(flow=flow, **values)
        .on_conflict_do_update(index_elements=["flow"], set_=values)
    )
