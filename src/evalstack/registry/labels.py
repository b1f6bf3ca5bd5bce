"""People's labels and judges' calibrations. Both are dated, and only ever added."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import select

from evalstack.registry.store import Store
from evalstack.registry.tables import calibrations, labels, runs, scores, steps
from evalstack.registry.types import AnyRow, Query, now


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


def add_calibration(store: Store, judge_version: str, run: int, report: Mapping[str, Any]) -> None:
    figures = {name: report[name] for name in ("metric", "n", "accuracy", "kappa")}
    store.execute(
        calibrations.insert().values(judge_version=judge_version, run=run, report=report, created_at=now(), **figures)
    )


def calibrations_of(store: Store, judge_version: str, until: datetime | None = None) -> Sequence[AnyRow]:
    """Oldest first. The last is the one in force."""
    query = select(calibrations).where(calibrations.c.judge_version == judge_version).order_by(calibrations.c.id)
    return store.rows(query.where(calibrations.c.created_at <= until) if until else query)
