"""A run's cases as a list: filtered and sorted in SQL, with the text that a search reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Table, Text, func, select, true, type_coerce

from evalstack.core.json_values.jsontext import dumps
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredStep
from evalstack.registry.run_data.results import Slot
from evalstack.registry.tables import cases, outputs, run_cases, runs, scores
from evalstack.registry.types import AnyRow, PlainRow, Query

_ORDERS: dict[str, Any] = {"lowest": scores.c.value.asc().nulls_last(), "highest": scores.c.value.desc().nulls_last()}


@dataclass(frozen=True)
class Filter:
    """Which of a step's scores to list, and in what order."""

    step: StoredStep
    show: str = ""  # `failing`, `passing`, `imperfect`, `perfect`, `errors` or `skipped`; anything else shows all
    order: str = ""
    slice: tuple[str, str] | None = None


def slots(store: Store, wanted: Filter, offset: int = 0, limit: int | None = None) -> Iterator[Slot]:
    """The position and trial of each score that the filter keeps."""
    order = [_ORDERS[wanted.order]] if wanted.order in _ORDERS else []
    query = _filtered(select(scores.c.position, scores.c.trial), wanted)
    query = query.order_by(*order, scores.c.position, scores.c.trial).offset(offset).limit(limit)
    return map(tuple, store.plain_stream(query))


def count(store: Store, wanted: Filter) -> int:
    """How many scores the filter keeps."""
    return int(store.rows(_filtered(select(func.count()).select_from(scores), wanted))[0][0])


def _filtered(query: Query, wanted: Filter) -> Query:
    query = query.where(scores.c.step == wanted.step.id, _shown(wanted))
    if not wanted.slice:
        return query
    has_label = type_coerce(run_cases.c.slices, Text).contains(dumps(dict([wanted.slice]))[1:-1], autoescape=True)
    here = (run_cases.c.run == wanted.step.run) & (run_cases.c.position == scores.c.position)
    return query.join(run_cases, here).where(has_label)


def _shown(wanted: Filter) -> ColumnElement[bool]:
    fails = wanted.step.settings.direction.fails(scores.c.value)
    conditions: dict[str, ColumnElement[bool]] = {
        "failing": fails,
        "passing": ~fails,
        "imperfect": scores.c.value < 1,
        "perfect": scores.c.value >= 1,
        "errors": scores.c.status == "error",
        "skipped": scores.c.status == "skipped",
    }
    return conditions.get(wanted.show, true())


def case_texts(store: Store, run: int) -> Iterator[PlainRow]:
    """The position and id of each case of a run, and its fields as JSON unless they were pruned."""
    query = select(run_cases.c.position, run_cases.c.case_id, cases.c.fields)
    return store.plain_stream(query.join(cases, cases.c.key == run_cases.c.case_key).where(run_cases.c.run == run))


def output_texts(store: Store, steps: Sequence[int]) -> Iterator[PlainRow]:
    """The position and trial of each output of these steps, and its fields as JSON unless it has none."""
    origin = outputs.alias()
    fields = type_coerce(func.coalesce(outputs.c.fields, origin.c.fields), Text)
    query = select(outputs.c.position, outputs.c.trial, fields).outerjoin(origin, origin.c.id == outputs.c.origin)
    return store.plain_stream(query.where(outputs.c.step.in_(steps)))


def error_texts(store: Store, steps: Sequence[StoredStep]) -> Iterator[AnyRow]:
    """The position, trial and message of each error of these steps."""
    for step in steps:
        table: Table = scores if step.metric else outputs
        query = select(table.c.position, table.c.trial, table.c.reason)
        yield from store.stream(query.where(table.c.step == step.id, table.c.status == "error", table.c.reason != ""))


def specs(store: Store) -> Sequence[AnyRow]:
    """Each spec's name and number of runs, the most recently run first."""
    query = select(runs.c.spec, func.count().label("runs")).where(runs.c.kind == "run").group_by(runs.c.spec)
    return store.rows(query.order_by(func.max(runs.c.number).desc()))
