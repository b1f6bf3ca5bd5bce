"""The runs that reviews deal with: those that have a queue, and those that calibrated a spec."""

from sqlalchemy import Text, select, type_coerce

from evalstack.registry.records import StoredRun
from evalstack.registry.runs import ALL_RUNS, selected
from evalstack.registry.store import Store
from evalstack.registry.tables import runs, steps

_NEWEST = ALL_RUNS.order_by(runs.c.number.desc())


def runs_with_queues(store: Store) -> list[StoredRun]:
    """Every run that set cases aside for people, newest first."""
    queuing = select(steps.c.run).where(type_coerce(steps.c.settings, Text).contains('"queue":{'))
    return selected(store, _NEWEST.where(runs.c.kind == "run", runs.c.number.in_(queuing)))


def latest_calibration(store: Store, spec: str) -> StoredRun | None:
    """The run that last judged a spec's labelled outputs, whether or not it has ended."""
    return next(iter(selected(store, _NEWEST.where(runs.c.kind == "calibration", runs.c.spec == spec).limit(1))), None)
