"""Stored scores as reports read them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import orjson
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Text,
    case,
    cast,
    column,
    exists,
    func,
    null,
    select,
    text,
    type_coerce,
)

from evalstack.registry.connection.store import Store, among
from evalstack.registry.records import (
    ScoreCount,
    ScorePlace,
    StoredScore,
    StoredStep,
)
from evalstack.registry.tables import SCORE_LINEAGE, outputs, run_cases, runs, scores, screened_cases, steps
from evalstack.registry.types import AnyRow, Moment

LINEAGE_COLUMNS = (
    *("score_id", "run_id", "spec", "case_id", "trial", "target", "metric", "status", "value", "reason"),
    *("metric_version", "judge_version", "prompt_version", "model_version", "model_served", "target_version"),
    *("target_prompt_version", "target_model_version", "computed_in_run", "scored_at", "decided_by"),
)
_lineage = (  # the view's own query, since the stored view is under no seal
    text(SCORE_LINEAGE.partition(" AS\n")[2])
    .columns(*(column(name, Moment if name == "scored_at" else None) for name in LINEAGE_COLUMNS))
    .subquery()
)
_origin = scores.alias("origin")
_reason = func.coalesce(scores.c.reason, _origin.c.reason)
_is_settled = exists().where(
    *(screened_cases.c[name] == scores.c[name] for name in ("step", "position", "trial")),
    screened_cases.c.role == "settled",
)
_decided_by = case(
    (scores.c.status != "scored", null()),
    (_is_settled, "screen"),
    (steps.c.judge_version.is_(None), "metric"),
    else_="judge",
).label("decided_by")
_why_it_fails = case((_is_settled, ""), else_=_reason)  # a screen says how sure it is, not what went wrong


def tallies(store: Store, run: int, step: int) -> list[ScoreCount]:
    """A step's scores, counted by status, cause of skipping, served model and whether they are reused."""
    kept = select(scores, (scores.c.computed_in != run).label("reused")).where(scores.c.step == step).subquery().c
    keys = kept.status, kept.skip_cause, kept.model_served, kept.reused
    query = select(*keys, func.count(), func.min(kept.computed_at)).group_by(*keys)
    return [ScoreCount(*row) for row in store.rows(query)]


def models_served(store: Store, step: StoredStep) -> list[str]:
    """The models that providers say answered a step's calls."""
    results = scores if step.metric else outputs
    query = select(results.c.model_served).where(results.c.step == step.id, results.c.model_served != "")
    return [row.model_served for row in store.rows(query.distinct())]


class ValuePage(NamedTuple):
    """Some of the scored rows of a step, as columns."""

    positions: Sequence[int]
    trials: Sequence[int]
    values: Sequence[float]
    counts: Sequence[dict[str, float]]


def values(store: Store, step: int, *, with_counts: bool) -> Iterator[ValuePage]:
    """The values of a step's scored cases, a page at a time, so that memory stays flat."""
    counts = [func.coalesce(type_coerce(scores.c.counts, Text), "{}")] if with_counts else []
    query = select(scores.c.position, scores.c.trial, scores.c.value, *counts)
    query = query.where(scores.c.step == step, scores.c.status == "scored")
    for positions, trials, numbers, *texts in store.columns(query):
        parsed = orjson.loads(f"[{','.join(texts[0])}]") if with_counts else [{}] * len(positions)
        yield ValuePage(positions, trials, numbers, parsed)


def count_all(store: Store, step: int) -> int:
    """How many scores a step has, whatever their status. The index alone tells, which is quick."""
    return int(store.rows(select(func.count()).where(scores.c.step == step))[0][0])


def unscored(store: Store, step: int, causes: Sequence[str]) -> Iterator[AnyRow]:
    """The position and cause of each error, and of each skip with one of these causes."""
    wanted = (scores.c.status == "error") | scores.c.skip_cause.in_(causes)
    return store.stream(select(scores.c.position, scores.c.skip_cause).where(scores.c.step == step, wanted))


def _detailed(store: Store, wanted: ColumnElement[bool]) -> list[StoredScore]:
    """Scores with their case, their step, and the text of the score that they reuse."""
    texts = (func.coalesce(scores.c[name], _origin.c[name]).label(name) for name in ("reason", "details", "calls"))
    own = (scores.c[name] for name in ("id", "step", "position", "trial", "status", "skip_cause", "value"))
    query = (
        select(*own, *texts, scores.c.model_served, scores.c.computed_in, scores.c.computed_at)
        .add_columns(run_cases.c.case_id, steps.c.run, steps.c.metric, steps.c.target, steps.c.label)
        .add_columns(_decided_by)
        .select_from(steps)
        .join(scores, scores.c.step == steps.c.id)
        .join(run_cases, (run_cases.c.run == steps.c.run) & (run_cases.c.position == scores.c.position))
        .outerjoin(_origin, _origin.c.id == scores.c.origin)
    )
    return [StoredScore(**row._asdict()) for row in store.rows(query.where(wanted))]


def by_ids(store: Store, ids: Sequence[int]) -> list[StoredScore]:
    """The scores with these ids, in that order. An unknown id is left out."""
    found = {row.id: row for part in among(scores.c.id, list(ids)) for row in _detailed(store, part)}
    return [found[number] for number in ids if number in found]


def of_step(store: Store, step: int) -> list[StoredScore]:
    """All scores of a step."""
    return _detailed(store, steps.c.id == step)


def at(store: Store, step_ids: Sequence[int], positions: Sequence[int]) -> list[StoredScore]:
    """The scores of some steps at some positions, step by step."""
    wanted = scores.c.step.in_(step_ids) & scores.c.position.in_(positions)
    return sorted(_detailed(store, wanted), key=lambda row: row.step)


def scored_at(store: Store, step: int, positions: Sequence[int]) -> list[ScorePlace]:
    """Where among these positions a step has a value."""
    query = select(scores.c.id, scores.c.position, scores.c.trial).where(
        scores.c.step == step, scores.c.status == "scored"
    )
    return [ScorePlace(*row) for part in among(scores.c.position, positions) for row in store.rows(query.where(part))]


def id_of(store: Store, step: StoredStep, case_id: str) -> int | None:
    """The id of a step's score of a case, or of one of them if the case has several trials."""
    positions = select(run_cases.c.position).where(run_cases.c.run == step.run, run_cases.c.case_id == case_id)
    row = store.first(select(scores.c.id).where(scores.c.step == step.id, scores.c.position.in_(positions)))
    return row.id if row else None


def worst_ids(store: Store, step: StoredStep, limit: int, *, errors: bool = False) -> list[int]:
    """The ids of a step's worst scores, or of its first errors, with one trial of each case."""
    query = select(scores.c.id, scores.c.position).where(scores.c.step == step.id).limit(10 * limit)
    if errors:
        query = query.where(scores.c.status == "error").order_by(scores.c.position)
    elif step.settings.lower_is_better:
        query = query.where(step.settings.direction.fails(scores.c.value))
        query = query.order_by(scores.c.value.desc(), scores.c.position)
    else:
        query = query.where(scores.c.value < 1).order_by(scores.c.value, scores.c.position)
    worst: dict[int, int] = {}
    for row in store.rows(query):
        worst.setdefault(row.position, row.id)
    return list(worst.values())[:limit]


class Failure(NamedTuple):
    """A score that fails."""

    score_id: int
    case_id: str
    position: int
    value: float
    reason: str


def failures(store: Store, step: StoredStep, limit: int | None = None) -> list[Failure]:
    """A step's failing scores. With `limit`, a fixed sample of them that is spread over the run."""
    scattered = cast(scores.c.position, BigInteger) * 2654435761 % 2**32  # Knuth's multiplicative hash
    order = scattered if limit else scores.c.position, scores.c.trial
    wanted = (scores.c.step == step.id) & step.settings.direction.fails(scores.c.value)
    if limit is not None:  # drawn first, so that only the sample's ids and reasons are looked up
        wanted = scores.c.id.in_(select(scores.c.id).where(wanted).order_by(*order).limit(limit).correlate(None))
    query = (
        select(scores.c.id, run_cases.c.case_id, scores.c.position, scores.c.value, _why_it_fails)
        .join(run_cases, (run_cases.c.run == step.run) & (run_cases.c.position == scores.c.position))
        .outerjoin(_origin, _origin.c.id == scores.c.origin)
    )
    rows = store.plain_stream(query.where(wanted).order_by(*order))
    return [Failure(number, case_id, position, value, text or "") for number, case_id, position, value, text in rows]


def explains_failures(store: Store, step: StoredStep) -> bool:
    """Whether any failing score of a step has a reason."""
    query = select(scores.c.id).outerjoin(_origin, _origin.c.id == scores.c.origin).where(_why_it_fails != "")
    query = query.where(scores.c.step == step.id, step.settings.direction.fails(scores.c.value))
    return store.first(query.limit(1)) is not None


def count_cases(store: Store, step: StoredStep, *, failing: bool = False) -> int:
    """How many cases a step has scored, or how many of them fail in some trial."""
    wanted = step.settings.direction.fails(scores.c.value) if failing else scores.c.status == "scored"
    of_run = run_cases.c.run == step.run
    query = select(func.count(scores.c.position.distinct()))
    if store.first(select(run_cases.c.position).where(of_run, run_cases.c.trial != 0).limit(1)):  # rows may share an id
        here = of_run & (run_cases.c.position == scores.c.position)
        query = select(func.count(run_cases.c.case_id.distinct())).select_from(scores).join(run_cases, here)
    return int(store.rows(query.where(scores.c.step == step.id, wanted))[0][0])


def flagged_ids(store: Store, step: int, limit: int) -> list[int]:
    """The ids of scores that are high although a number or a negation differs from the reference."""
    flagged = type_coerce(scores.c.counts, Text).contains('"#flagged"')
    return [row.id for row in store.rows(select(scores.c.id).where(scores.c.step == step, flagged).limit(limit))]


def first_id(store: Store, step: int) -> int | None:
    """The id of the score of a step's first case."""
    row = store.first(select(scores.c.id).where(scores.c.step == step).order_by(scores.c.position).limit(1))
    return row.id if row else None


def ids_of_case(store: Store, case_id: str, at: datetime | None, spec: str | None) -> list[int]:
    """The ids of a case's scores in the last run that had it, up to a moment."""
    holders = select(run_cases.c.run, run_cases.c.position).join(runs, runs.c.number == run_cases.c.run)
    holders = holders.where(run_cases.c.case_id == case_id, runs.c.kind == "run").order_by(run_cases.c.run.desc())
    if at:
        holders = holders.where(runs.c.started_at <= at)
    if spec:
        holders = holders.where(runs.c.spec == spec)
    rows = store.rows(holders)
    for number in dict.fromkeys(row.run for row in rows):
        positions = [row.position for row in rows if row.run == number]
        query = select(scores.c.id).join(steps, steps.c.id == scores.c.step).order_by(steps.c.id, scores.c.trial)
        if ids := [row.id for row in store.rows(query.where(steps.c.run == number, scores.c.position.in_(positions)))]:
            return ids
    return []


def lineage(store: Store, run_id: str) -> Iterator[AnyRow]:
    """A run's rows of the view `score_lineage`, with the columns `LINEAGE_COLUMNS`."""
    return store.stream(select(_lineage).where(_lineage.c.run_id == run_id))
