"""The runs that reviews deal with: those that have a queue, and those that calibrated a spec."""

from sqlalchemy import Text, func, select, type_coerce

from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun
from evalstack.registry.run_data.runs import ALL_RUNS, selected
from evalstack.registry.seals.chain import RECEIPT_KINDS
from evalstack.registry.tables import runs, seals, steps

_NEWEST = ALL_RUNS.order_by(runs.c.number.desc())


def runs_with_queues(store: Store) -> list[StoredRun]:
    """Every run that set cases aside for people, newest first."""
    queuing = select(steps.c.run).where(type_coerce(steps.c.settings, Text).contains('"queue":{'))
    return selected(store, _NEWEST.where(runs.c.kind == "run", runs.c.number.in_(queuing)))


def last_removal(store: Store) -> int:
    """The number of the last seal at which text was removed, which alone changes a finished run's queue."""
    return store.rows(select(func.max(seals.c.number)).where(seals.c.kind.in_(RECEIPT_KINDS)))[0][0] or 0


def latest_calibration(store: Store, spec: str) -> StoredRun | None:
    """The run that last judged a spec's labelled outputs, whether or not it has ended."""
    return next(iter(selected(store, _NEWEST.where(runs.c.kind == "calibration", runs.c.spec == spec).limit(1))), None)
