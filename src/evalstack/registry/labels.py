"""People's labels and judges' calibrations. Both are dated, and only ever added."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from evalstack.registry.records import (
    ReviewLabel,
    StoredLabel,
    columns_for,
)
from evalstack.registry.seals import chain
from evalstack.registry.seals.chain import SealKind
from evalstack.registry.seals.fingerprints import CALIBRATIONS, LABELS, Sealed, new_salt
from evalstack.registry.store import Store
from evalstack.registry.tables import calibrations, labels, runs, scores, steps
from evalstack.registry.types import AnyRow, now

_LABELS = select(*columns_for(StoredLabel, labels)).select_from(labels).order_by(labels.c.id)
CHOSEN = "chosen"  # the origin of a label whose case was picked by an expression, and so is of no random sample


@dataclass(frozen=True)
class StoredCalibration:
    """One measurement of a judge version against people."""

    run: int  # the number of the run that judged the labelled outputs
    created_at: datetime
    n: int
    accuracy: float | None
    kappa: float | None
    report: dict[str, Any]


def add(store: Store, spec: str, new: Sequence[StoredLabel]) -> int:
    """Store labels, and return how many were added. One that repeats its rater's latest of that output is not."""

    def identity(label: StoredLabel) -> tuple[object, ...]:
        return label.metric, label.subject, label.rater, label.made_by, label.origin

    with store.writing(alone=True) as connection:
        stored = (StoredLabel(*row) for row in connection.execute(_LABELS.where(labels.c.spec == spec)))
        latest = {identity(label): (label.value, label.scale, label.note) for label in stored}
        rows = [
            asdict(label) | {"spec": spec, "created_at": now(), "salt": new_salt()}
            for label in new
            if latest.get(identity(label)) != (label.value, label.scale, label.note)
        ]
        if rows:
            _add_sealed(connection, LABELS, "labels", rows)
    return len(rows)


def _add_sealed(connection: Connection, sealed: Sealed, kind: SealKind, rows: Sequence[Mapping[str, Any]]) -> None:
    key = sealed.table.c.id
    ids = connection.scalars(sealed.table.insert().returning(key), rows).all()
    chain.append(connection, kind, chain.listing(connection, sealed, key.between(min(ids), max(ids))))


def _reviewed(store: Store, wanted: ColumnElement[bool], origin: str = "review") -> list[ReviewLabel]:
    of_score = runs.c.id.label("run_id"), scores.c.step, steps.c.settings, scores.c.value.label("judged")
    query = (
        _LABELS.add_columns(labels.c.created_at, *of_score)
        .join(scores, scores.c.id == labels.c.score)
        .join(steps, steps.c.id == scores.c.step)
        .join(runs, runs.c.number == steps.c.run)
        .where(labels.c.origin == origin, wanted)
    )
    return [ReviewLabel.from_row(row) for row in _latest(store.rows(query))]


def _latest(rows: Sequence[AnyRow]) -> list[AnyRow]:
    return list({(row.subject, row.rater, row.made_by): row for row in rows}.values())


def reviewed(store: Store, spec: str, metric: str) -> list[ReviewLabel]:
    """Each reviewer's latest label of each output."""
    return _reviewed(store, (labels.c.spec == spec) & (labels.c.metric == metric))


def chosen(store: Store, spec: str, metric: str) -> list[ReviewLabel]:
    """The labels from sheets of chosen cases. They would bias any rate, so `reviewed` leaves them out."""
    return _reviewed(store, (labels.c.spec == spec) & (labels.c.metric == metric), CHOSEN)


def reviewed_against(store: Store, judge_version: str) -> list[ReviewLabel]:
    """Each reviewer's latest label of each of the outputs that one judge version scored."""
    return _reviewed(store, steps.c.judge_version == judge_version)


def given_until(store: Store, spec: str, metric: str, until: datetime) -> list[StoredLabel]:
    """Each rater's latest label of each output up to a moment, from reviews and from columns."""
    wanted = (labels.c.spec == spec) & (labels.c.metric == metric) & (labels.c.created_at <= until)
    return [StoredLabel(*row) for row in _latest(store.rows(_LABELS.where(wanted, labels.c.origin != CHOSEN)))]


def add_calibration(store: Store, judge_version: str, run: int, report: Mapping[str, Any]) -> None:
    """Store a calibration. For a run and metric that have one, it stands as a recomputation."""
    figures = {name: report[name] for name in ("metric", "n", "accuracy", "kappa")}
    row = {"judge_version": judge_version, "run": run, "report": report, "created_at": now(), "salt": new_salt()}
    with store.writing(alone=True) as connection:
        _add_sealed(connection, CALIBRATIONS, "calibrations", [row | figures])


def calibrations_of(store: Store, judge_version: str, until: datetime | None = None) -> list[StoredCalibration]:
    """A judge version's calibrations, oldest first. A recomputed one has new figures, and its old date and place."""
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
