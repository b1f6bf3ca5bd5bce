"""Blanking the text that came from the cases of old runs, under a receipt. Values and versions stay."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, delete, func, or_, select

from evalstack.registry import failure_kinds, images, rewriting
from evalstack.registry.connection.store import Store, among
from evalstack.registry.erasure.stand_ins import COUNTS_QUOTE_OUTPUTS
from evalstack.registry.labels import scores_labelled
from evalstack.registry.records import StoredStep
from evalstack.registry.run_data import runs as run_records
from evalstack.registry.seals.fingerprints import FREE_TEXTS
from evalstack.registry.seals.removal import Removal
from evalstack.registry.tables import (
    batch_rows,
    batches,
    calls,
    cases,
    labels,
    metric_reads,
    outputs,
    run_cases,
    runs,
    scores,
    steps,
)
from evalstack.registry.types import AnyRow, Query

_WHOLE_RUNS = select(runs.c.number).where(runs.c.pruned_at.is_(None))
_WHOLE_STEPS = select(steps.c.id).where(steps.c.run.in_(_WHOLE_RUNS))


def prune(store: Store, before: datetime, *, dry_run: bool = False, with_labelled: bool = False) -> dict[str, int]:
    """Blank the text of the runs that started before a moment, and return how many rows of each kind that took.

    Nothing of such a run is reused again. What a newer run has reused keeps its text until that is old too, and so
    does what people have labelled, unless `with_labelled` is set.
    """
    run_records.mark_crashed(store)
    is_old = (runs.c.started_at < before) & (runs.c.status != "running")
    old = {row.number: run_records.steps_of(store, row.number) for row in store.rows(_WHOLE_RUNS.where(is_old))}
    blanked = Counter({"runs": len(old)})
    of_old_runs = select(scores.c.id).join(steps, steps.c.id == scores.c.step).join(runs).where(is_old).correlate(None)
    if dry_run:
        going = (
            _labelled_with_text(store, scores_labelled().where(labels.c.score.in_(of_old_runs))) if with_labelled else 0
        )
        return dict(blanked) | ({"labelled": going} if going else {})
    labelled = scores_labelled().where(labels.c.score.not_in(of_old_runs)) if with_labelled else scores_labelled()
    with store.writing(alone=True) as connection:
        removal = Removal(connection)
        for number, own in old.items():
            _retire(removal, number, own)
        for table in (outputs, scores):
            retired = select(table.c.id).where(table.c.step.not_in(_WHOLE_STEPS), _has_text(table)).correlate(None)
            blanked[table.name] = _blank(removal, table, table.c.id.in_(retired.except_(*_kept(table, labelled))))
        unused = _unused_calls(connection, labelled)
        blanked["calls"] = sum(_blank(removal, calls, ids) for ids in among(calls.c.id, unused))
        blanked["cases"] = removal.blank_cases(_unused_cases(connection, labelled))
        blanked["images"] = images.remove_unused(connection)
        for number, own in old.items():
            _end_reuse(removal, number, own)
        has_notes = _blank_notes(removal, labelled)
        if blanked.total() or has_notes:
            removal.seal("prune", dict(blanked))
    rewriting.after_pruning(store)
    if not with_labelled and (kept := _labelled_with_text(store, labelled.where(labels.c.score.in_(of_old_runs)))):
        blanked["labelled_kept"] = kept
    return dict(blanked)


def _labelled_with_text(store: Store, labelled: Query) -> int:
    places = _labelled_places(labelled).distinct().subquery()
    at_place = (run_cases.c.run == places.c.run) & (run_cases.c.position == places.c.position)
    query = select(func.count()).select_from(places).join(run_cases, at_place)
    query = query.join(cases, cases.c.key == run_cases.c.case_key).where(cases.c.fields.is_not(None))
    return int(store.rows(query)[0][0])


def _retire(removal: Removal, number: int, own: Sequence[StoredStep]) -> None:
    """Mark a run as pruned, delete what is kept beside it, and take the quotations out of its counts and report."""
    connection = removal.connection
    quoting = [step for step in own if step.settings.kind in COUNTS_QUOTE_OUTPUTS]
    connection.execute(delete(metric_reads).where(metric_reads.c.run == number))  # a path may come from a case
    unused_replies = batch_rows.c.batch.in_(select(batches.c.name).where(batches.c.run == number))
    connection.execute(delete(batch_rows).where(unused_replies))
    failure_kinds.remove(connection, number)
    for step in quoting:
        _drop_quoting_counts(removal, step)
    if metrics := {step.metric for step in quoting}:
        has_report = (runs.c.number == number) & runs.c.report.is_not(None)
        removal.rewrite(runs, has_report, lambda run: {"report": _without_tables(run.report, metrics)})
    removal.mark_pruned(number)


def _end_reuse(removal: Removal, number: int, own: Sequence[StoredStep]) -> None:
    for table in (outputs, scores):
        removal.blank(table, table.c.step.in_([step.id for step in own]), ["key"])
    removal.blank(calls, calls.c.run == number, ["key"])


def _without_tables(report: dict[str, Any], metrics: set[str | None]) -> dict[str, Any]:
    for result in report["results"]:
        if result["metric"] in metrics:
            result["details"] = {name: v for name, v in result["details"].items() if not isinstance(v, dict)}
    return report


def _drop_quoting_counts(removal: Removal, step: StoredStep) -> None:
    def without_types(score: AnyRow) -> dict[str, Any]:  # its headline rests on the counts that name no type
        return {"counts": {name: n for name, n in score.counts.items() if name[0] != "#"}}

    of_step = (scores.c.step == step.id) & scores.c.counts.is_not(None)
    if step.settings.kind == "entities":
        removal.rewrite(scores, of_step, without_types)
    else:
        removal.blank(scores, of_step, ["counts"])


def _labelled_places(labelled: Query) -> Query:
    places = select(steps.c.run, scores.c.position, scores.c.trial).join_from(
        scores, steps, steps.c.id == scores.c.step
    )
    return places.where(scores.c.id.in_(labelled)).correlate(None)


def _kept(table: Table, labelled: Query) -> list[Query]:
    """The ids of the results of old runs that keep their text: reused by a newer run, or labelled."""
    row = table.alias()
    reused = select(row.c.origin).where(row.c.step.in_(_WHOLE_STEPS), row.c.origin.is_not(None))
    holders = select(func.coalesce(row.c.origin, row.c.id))
    if table is scores:
        return [reused, holders.where(row.c.id.in_(labelled))]
    places, step = _labelled_places(labelled).subquery(), steps.alias()
    at_place = (row.c.step == step.c.id) & (row.c.position == places.c.position) & (row.c.trial == places.c.trial)
    return [reused, holders.select_from(places).join(step, step.c.run == places.c.run).join(row, at_place)]


def _unused_calls(connection: Connection, labelled: Query) -> list[int]:
    unused = set(connection.scalars(select(calls.c.id).where(calls.c.run.not_in(_WHOLE_RUNS), _has_text(calls))))
    for table in (outputs, scores) if unused else ():
        for is_kept in (table.c.step.in_(_WHOLE_STEPS), *map(table.c.id.in_, _kept(table, labelled))):
            for ids in connection.scalars(select(table.c.calls).where(is_kept, table.c.calls.is_not(None))):
                unused.difference_update(ids)
    return list(unused)


def _unused_cases(connection: Connection, labelled: Query) -> Sequence[bytes]:
    places = _labelled_places(labelled).subquery()
    at_place = (run_cases.c.run == places.c.run) & (run_cases.c.position == places.c.position)
    keys = select(run_cases.c.case_key)
    kept = keys.where(run_cases.c.run.in_(_WHOLE_RUNS)), keys.join_from(places, run_cases, at_place)
    return connection.scalars(select(cases.c.key).where(cases.c.fields.is_not(None)).except_(*kept)).all()


def _blank_notes(removal: Removal, labelled: Query) -> bool:
    """A note may quote its output, so it goes with that."""
    is_old = select(scores.c.id).where(scores.c.id == labels.c.score, scores.c.step.not_in(_WHOLE_STEPS)).exists()
    return bool(removal.blank(labels, is_old & labels.c.score.not_in(labelled), ["note"]))


def _has_text(table: Table) -> Any:
    return or_(*(table.c[name].is_not(None) for name in FREE_TEXTS[table]))


def _blank(removal: Removal, table: Table, which: Any) -> int:
    return removal.blank(table, which, [*FREE_TEXTS[table], "key"])
