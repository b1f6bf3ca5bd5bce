"""People's labels and judges' calibrations. Both are dated, and only ever added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select

from evalstack.registry.store import Store
from evalstack.registry.tables import calibrations, labels, runs, scores, steps
from evalstack.registry.types import AnyRow, Query, now


@dataclass(frozen=True)
class StoredCalibration:
    run: int  # the number of the run that judged the labelled outputs
    created_at: datetime
    n: int
    accuracy: float | None
    kappa: float | None
    report: dict[str, Any]


def add(store: Store, spec: str, new: Sequence[Mapping[str, Any]]) -> int:
    """Returns how many were added: one that its rater's latest label of that output says already is not."""

    def identity(label: Mapping[Any, Any]) -> tuple[Any, ...]:
        return label["metric"], label["subject"], label["rater"], label["made_by"], label["origin"]

    with store.writing(alone=True) as connection:
        stored = connection.execute(select(labels).where(labels.c.spec == spec).order_by(labels.c.id)).mappings()
        latest = {identity(label): (label["value"], label["scale"]) for label in stored}
        rows = [
            {**label, "spec": spec, "created_at": now()}
            for label in new
            if latest.get(identity(label)) != (label["value"], label["scale"])
        ]
        if rows:
            connection.execute(labels.insert(), rows)
    return len(rows)


def _reviewed() -> Query:
    of_score = scores.c.step, scores.c.position, scores.c.trial, scores.c.value.label("judged")
    return (
        select(labels, *of_score, steps.c.run, steps.c.settings, runs.c.id.label("run_id"), runs.c.started_at)
        .join(scores, scores.c.id == labels.c.score)
        .join(steps, steps.c.id == scores.c.step)
        .join(runs, runs.c.number == steps.c.run)
        .where(labels.c.origin == "review")
        .order_by(labels.c.id)
    )


def _latest(rows: Sequence[AnyRow]) -> list[AnyRow]:
    return list({(row.subject, row.rater, row.made_by): row for row in rows}.values())


def reviewed(store: Store, spec: str, metric: str) -> list[AnyRow]:
    """Each reviewer's latest label of each output."""
    return _latest(store.rows(_reviewed().where(labels.c.spec == spec, labels.c.metric == metric)))


def reviewed_against(store: Store, judge_version: str) -> list[AnyRow]:
    """The same, of the outputs that one judge version scored."""
    return _latest(store.rows(_reviewed().where(steps.c.judge_version == judge_version)))


def given_until(store: Store, spec: str, metric: str, until: datetime) -> list[AnyRow]:
    """Each rater's latest label of each output up to a moment, from reviews and from columns."""
    wanted = (labels.c.spec == spec) & (labels.c.metric == metric) & (labels.c.created_at <= until)
    return _latest(store.rows(select(labels).where(wanted).order_by(labels.c.id)))


def add_calibration(store: Store, judge_version: str, run: int, report: Mapping[str, Any]) -> None:
    figures = {name: report[name] for name in ("metric", "n", "accuracy", "kappa")}
    store.execute(
        calibrations.insert().values(judge_version=judge_version, run=run, report=report, created_at=now(), **figures)
    )


def calibrations_of(store: Store, judge_version: str, until: datetime | None = None) -> list[StoredCalibration]:
    """Oldest first. One that was recomputed has its new figures, and keeps its date and its place."""
    query = select(calibrations).where(calibrations.c.judge_version == judge_version).order_by(calibrations.c.id)
    found: dict[tuple[int, str], StoredCalibration] = {}
    for row in store.rows(query.where(calibrations.c.created_at <= until) if until else query):
        date = found.get((row.run, row.metric), row).created_at
        found[row.run, row.metric] = StoredCalibration(row.run, date, row.n, row.accuracy, row.kappa, row.report)
    return list(found.values())


def models_served(store: Store, judge_version: str, run: int) -> dict[str, int]:
    """How many of a judge version's scores in a run came from each served model."""
    own = select(steps.c.id).where(steps.c.run == run, steps.c.judge_version == judge_version)
    query = select(scores.c.model_served, func.count().label("n")).group_by(scores.c.model_served)
    query = query.where(scores.c.step.in_(own), scores.c.status == "scored", scores.c.model_served != "")
    return {row.model_served: row.n for row in store.rows(query)}
