"""A page of a run's cases: searched, filtered and sorted in SQL."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Text, exists, func, null, select, type_coerce

from evalstack.core.jsontext import dumps
from evalstack.registry.store import Store
from evalstack.registry.tables import cases, outputs, run_cases, runs, scores
from evalstack.registry.types import AnyRow, storable

SHOWN: dict[str, Any] = {
    "imperfect": scores.c.value < 1,
    "perfect": scores.c.value >= 1,
    "errors": scores.c.status == "error",
    "skipped": scores.c.status == "skipped",
}
ORDERS: dict[str, Any] = {"lowest": scores.c.value.asc().nulls_last(), "highest": scores.c.value.desc().nulls_last()}


@dataclass(frozen=True)
class Filter:
    """Which of a run's cases to list, and in what order."""

    step: int  # whose scores `show` and `order` are about
    show: str = ""
    order: str = ""
    search: str = ""
    slice: tuple[str, str] | None = None


def slots(store: Store, run: int, wanted: Filter, calling: Sequence[int], offset: int, limit: int) -> Sequence[AnyRow]:
    """The positions and trials of one page. `calling` has the steps whose outputs are searched too."""
    query = select(scores.c.position, scores.c.trial).where(scores.c.step == wanted.step)
    if wanted.show in SHOWN:
        query = query.where(SHOWN[wanted.show])
    if wanted.search or wanted.slice:
        query = query.join(run_cases, (run_cases.c.run == run) & (run_cases.c.position == scores.c.position))
    if wanted.slice:
        query = query.where(
            type_coerce(run_cases.c.slices, Text).contains(dumps(dict([wanted.slice]))[1:-1], autoescape=True)
        )
    if wanted.search:
        query = query.join(cases, cases.c.key == run_cases.c.case_key).where(
            _mentions(store, storable(wanted.search), calling)
        )
    order = [ORDERS[wanted.order]] if wanted.order in ORDERS else []
    return store.rows(query.order_by(*order, scores.c.position, scores.c.trial).offset(offset).limit(limit))


def _mentions(store: Store, text: str, calling: Sequence[int]) -> Any:
    def holds(column: Any, needle: str) -> Any:
        as_text = type_coerce(column, Text)
        # SQLite's LIKE ignores case already, and lower() would copy every text.
        return (as_text.contains if store.is_sqlite else as_text.icontains)(needle, autoescape=True)

    in_json = dumps(text)[1:-1]
    in_case = holds(run_cases.c.case_id, text) | holds(cases.c.fields, in_json)
    if not calling:
        return in_case
    origin = outputs.alias()
    here = outputs.c.step.in_(calling) & (outputs.c.position == scores.c.position) & (outputs.c.trial == scores.c.trial)
    produced = select(null()).select_from(outputs).outerjoin(origin, origin.c.id == outputs.c.origin)
    return in_case | exists(produced.where(here, holds(func.coalesce(outputs.c.fields, origin.c.fields), in_json)))


def specs(store: Store) -> Sequence[AnyRow]:
    """Each spec's name and number of runs, the most recently run first."""
    query = select(runs.c.spec, func.count().label("runs")).where(runs.c.kind == "run").group_by(runs.c.spec)
    return store.rows(query.order_by(func.max(runs.c.number).desc()))
