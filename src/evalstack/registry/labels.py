"""People's labels and judges' calibrations. Both are dated, and only ever added."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from evalstack.core.results.labels import HUMAN, RaterNames, question_of
from evalstack.core.results.step_settings import StepSettings
from evalstack.registry.connection.store import Store, among, batches
from evalstack.registry.records import (
    ReviewLabel,
    StoredLabel,
    columns_for,
)
from evalstack.registry.seals import chain
from evalstack.registry.seals.chain import SealKind
from evalstack.registry.seals.fingerprints import CALIBRATIONS, LABELS, Sealed, new_salt
from evalstack.registry.tables import calibrations, labels, runs, scores, seal_parts, steps
from evalstack.registry.types import AnyRow, Query, now

_LABELS = select(*columns_for(StoredLabel, labels)).select_from(labels).order_by(labels.c.id)
CHOSEN = "chosen"  # the origin of a label whose case was picked by an expression, and so is of no random sample
_REVIEW = "review"
_WITHDRAWN = "withdrawn"  # the origin of a row that takes back its rater's label from a review


class JudgeUse(NamedTuple):
    """Where a judge stands. One version may serve several specs, and several metrics of one."""

    spec: str
    metric: str


@dataclass(frozen=True)
class StoredCalibration:
    """One measurement of a judge version against people."""

    id: int
    run: int  # the number of the run that judged the labelled outputs
    use: JudgeUse
    created_at: datetime
    n: int
    accuracy: float | None
    kappa: float | None
    report: dict[str, Any]


def add(store: Store, spec: str, new: Sequence[StoredLabel]) -> int:
    """Store labels, and return how many were added. One that repeats its rater's latest of that output is not."""
    names = rater_names(store)
    with store.writing(alone=True) as connection:
        of_spec, subjects = _LABELS.where(labels.c.spec == spec), {label.subject for label in new}
        found = (connection.execute(of_spec.where(labels.c.subject.in_(some))) for some in batches(subjects))
        stored = (StoredLabel(*row) for rows in found for row in rows)
        latest = {_identity(label, names): _said(label) for label in stored}
        rows = [
            asdict(label)
            | {"spec": spec, "rater": names.spelling(label.rater), "created_at": now(), "salt": new_salt()}
            for label in new
            if latest.get(_identity(label, names)) != _said(label)
        ]
        if rows:
            _add_sealed(connection, LABELS, "labels", rows)
    return len(rows)


def withdraw(store: Store, spec: str, label: StoredLabel) -> None:
    """Take back a label from a review, so that it counts no more. Its row stays."""
    place = label.metric, label.score, label.subject, label.value, label.scale
    add(store, spec, [StoredLabel(*place, label.rater, label.made_by, _WITHDRAWN, None)])


def scores_labelled() -> Query:
    """Selects the scores beside which a person has given a label, and has not taken it back."""
    given, undone = labels.alias(), labels.alias()
    undoes = (undone.c.score == given.c.score) & (undone.c.rater == given.c.rater) & (undone.c.id >= given.c.id)
    void = select(given.c.id).join_from(given, undone, undoes & (undone.c.origin == _WITHDRAWN))
    void = void.where(given.c.origin.in_((_REVIEW, _WITHDRAWN)))
    return select(labels.c.score).where(labels.c.made_by == HUMAN, labels.c.id.not_in(void)).correlate(None)


def rater_names(store: Store) -> RaterNames:
    """Everyone who has labelled, by the spelling of their first label."""
    query = select(labels.c.rater).group_by(labels.c.rater).order_by(func.min(labels.c.id))
    return RaterNames(row.rater for row in store.rows(query))


def _identity(label: StoredLabel | AnyRow, names: RaterNames) -> tuple[object, ...]:
    """Of labels that are alike in this, the latest counts."""
    origin = _REVIEW if label.origin == _WITHDRAWN else label.origin
    return label.metric, label.subject, question_of(label.scale), names.spelling(label.rater), label.made_by, origin


def _said(label: StoredLabel) -> tuple[object, ...]:
    return label.value, label.scale, label.note, label.origin


def _add_sealed(connection: Connection, sealed: Sealed, kind: SealKind, rows: Sequence[Mapping[str, Any]]) -> None:
    key = sealed.table.c.id
    if connection.dialect.name == "sqlite":  # it would give out the id of a deleted row again, which a seal lists
        listed = select(func.max(seal_parts.c.high)).where(seal_parts.c.table_name == sealed.table.name)
        last = max(connection.scalar(listed) or 0, connection.scalar(select(func.max(key))) or 0)
        rows = [{**row, "id": number} for number, row in enumerate(rows, last + 1)]
    ids = connection.scalars(sealed.table.insert().returning(key), rows).all()
    chain.append(connection, kind, chain.listing(connection, sealed, key.between(min(ids), max(ids))))


def _reviewed(store: Store, wanted: ColumnElement[bool], origin: str = _REVIEW) -> list[ReviewLabel]:
    """A label may have been taken back beside another score than those wanted, and so every withdrawal is read."""
    of_score = runs.c.id.label("run_id"), scores.c.step, scores.c.value.label("judged")
    query = (
        _LABELS.add_columns(labels.c.spec, labels.c.created_at, *of_score)
        .join(scores, scores.c.id == labels.c.score)
        .join(steps, steps.c.id == scores.c.step)
        .join(runs, runs.c.number == steps.c.run)
        .where((labels.c.origin == origin) & wanted | (labels.c.origin == _WITHDRAWN))
    )
    found = _latest(store, query)
    settings = {
        step.id: StepSettings.from_json(step.settings)
        for some in among(steps.c.id, [row.step for row, _ in found])
        for step in store.rows(select(steps.c.id, steps.c.settings).where(some))
    }
    return [replace(ReviewLabel(**row._asdict(), settings=settings[row.step]), rater=rater) for row, rater in found]


def _latest(store: Store, query: Query) -> list[tuple[AnyRow, str]]:
    """The labels of a query that count, in the order given, each with its rater's name in its one spelling."""
    if not (rows := store.rows(query)):
        return []
    names = rater_names(store)
    latest: dict[tuple[object, ...], AnyRow] = {}
    for row in rows:
        latest.pop(identity := (row.spec, *_identity(row, names)), None)
        if row.origin != _WITHDRAWN:
            latest[identity] = row
    return [(row, names.spelling(row.rater)) for row in latest.values()]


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
    query = _LABELS.add_columns(labels.c.spec).where(wanted, labels.c.origin != CHOSEN)
    return [replace(StoredLabel(*row[:-1]), rater=rater) for row, rater in _latest(store, query)]


def any_since(store: Store, spec: str, moment: datetime) -> bool:
    """Whether a review has given, changed or taken back a person's label of a spec since a moment."""
    of_reviews = labels.c.origin.in_((_REVIEW, _WITHDRAWN)) & (labels.c.made_by == HUMAN)
    query = select(labels.c.id).where(labels.c.spec == spec, labels.c.created_at > moment, of_reviews)
    return store.first(query.limit(1)) is not None


def add_calibration(store: Store, judge_version: str, run: int, report: Mapping[str, Any]) -> None:
    """Store a calibration. For a run and metric that have one, it stands as a recomputation."""
    figures = {name: report[name] for name in ("metric", "n", "accuracy", "kappa")}
    row = {"judge_version": judge_version, "run": run, "report": report, "created_at": now(), "salt": new_salt()}
    with store.writing(alone=True) as connection:
        _add_sealed(connection, CALIBRATIONS, "calibrations", [row | figures])


def is_calibrated(store: Store, judge_version: str) -> bool:
    """Whether a judge version has any calibration."""
    return store.first(select(calibrations.c.id).where(calibrations.c.judge_version == judge_version)) is not None


def calibrations_of(store: Store, judge_version: str, until: datetime | None = None) -> list[StoredCalibration]:
    """A judge version's calibrations, oldest first. A recomputed one has new figures, and its old date and place."""
    query = select(calibrations, runs.c.spec).outerjoin(runs, runs.c.number == calibrations.c.run)
    query = query.where(calibrations.c.judge_version == judge_version).order_by(calibrations.c.id)
    found: dict[tuple[int, str], StoredCalibration] = {}
    for row in store.rows(query.where(calibrations.c.created_at <= until) if until else query):
        date = found.get((row.run, row.metric), row).created_at
        found[row.run, row.metric] = StoredCalibration(
            row.id, row.run, JudgeUse(row.spec, row.metric), date, row.n, row.accuracy, row.kappa, row.report
        )
    return list(found.values())


def models_served(store: Store, judge_version: str, run: int) -> dict[str, int]:
    """How many of a judge version's scores in a run came from each served model."""
    own = select(steps.c.id).where(steps.c.run == run, steps.c.judge_version == judge_version)
    query = select(scores.c.model_served, func.count().label("n")).group_by(scores.c.model_served)
    query = query.where(scores.c.step.in_(own), scores.c.status == "scored", scores.c.model_served != "")
    return {row.model_served: row.n for row in store.rows(query)}
