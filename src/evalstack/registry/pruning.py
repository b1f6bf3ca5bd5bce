"""The one thing that removes anything: text that came from cases is blanked, and values and versions stay."""

from collections import Counter
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, null, or_, select, update

from evalstack.registry import failure_kinds, images
from evalstack.registry import runs as run_records
from evalstack.registry.records import (
    StoredStep,
)
from evalstack.registry.store import Store, among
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
from evalstack.registry.types import Query, now

_COUNTS_QUOTE_OUTPUTS = ("classification", "entities", "json_fields")
_TEXTS = {outputs: ("reason", "fields"), scores: ("reason", "details"), calls: ("request", "reply", "error")}
_WHOLE_RUNS = select(runs.c.number).where(runs.c.pruned_at.is_(None))
_WHOLE_STEPS = select(steps.c.id).where(steps.c.run.in_(_WHOLE_RUNS))


def prune(store: Store, before: datetime, *, dry_run: bool = False) -> dict[str, int]:
    """Blank the text of the runs that started before a moment, and return how many rows of each kind that took.

    Nothing of such a run is reused again. What a newer run has reused keeps its text until that is old too.
    """
    run_records.mark_crashed(store)
    is_old = (runs.c.started_at < before) & (runs.c.status != "running")
    old = [row.number for row in store.rows(_WHOLE_RUNS.where(is_old))]
    blanked = Counter({"runs": len(old)})
    if dry_run:
        return dict(blanked)
    for number in old:
        _retire(store, number)
    with store.writing(alone=True) as connection:
        for table in (outputs, scores):
            retired = select(table.c.id).where(table.c.step.not_in(_WHOLE_STEPS), _has_text(table)).correlate(None)
            blanked[table.name] = _blank(connection, table, table.c.id.in_(retired.except_(_reused(table))))
        blanked["calls"] = sum(_blank(connection, calls, ids) for ids in among(calls.c.id, _unused_calls(connection)))
        blanked["cases"] = _blank_cases(connection)
        blanked["images"] = images.remove_unused(connection)
    if blanked.total():
        store.reclaim()
    return dict(blanked)


def _retire(store: Store, number: int) -> None:
    """End the reuse of a run's work, and take the quotations out of its counts and its report."""
    own, report = run_records.steps_of(store, number), run_records.by_number(store, number).report
    quoting = [step for step in own if step.settings.kind in _COUNTS_QUOTE_OUTPUTS]
    for result in report["results"] if report else ():
        if any(step.metric == result["metric"] for step in quoting):
            result["details"] = {name: v for name, v in result["details"].items() if not isinstance(v, dict)}
    with store.writing() as connection:
        for table in (outputs, scores):
            connection.execute(update(table).where(table.c.step.in_([step.id for step in own])).values(key=null()))
        connection.execute(update(calls).where(calls.c.run == number).values(key=null()))
        connection.execute(delete(metric_reads).where(metric_reads.c.run == number))  # a path may come from a case
        own_scores = select(scores.c.id).where(scores.c.step.in_([step.id for step in own]))
        connection.execute(update(labels).where(labels.c.score.in_(own_scores)).values(note=null()))  # it may quote
        unused_replies = batch_rows.c.batch.in_(select(batches.c.name).where(batches.c.run == number))
        connection.execute(delete(batch_rows).where(unused_replies))
        failure_kinds.remove(connection, number)
        for step in quoting:
            _drop_quoting_counts(connection, step)
        connection.execute(update(runs).where(runs.c.number == number).values(pruned_at=now(), report=report or null()))


def _drop_quoting_counts(connection: Connection, step: StoredStep) -> None:
    of_step = (scores.c.step == step.id) & scores.c.counts.is_not(None)
    if step.settings.kind != "entities":
        connection.execute(update(scores).where(of_step).values(counts=null()))
        return
    kept = [  # its headline rests on those that name no type
        {"score": row.id, "counts": {name: n for name, n in row.counts.items() if name[0] != "#"}}
        for row in connection.execute(select(scores.c.id, scores.c.counts).where(of_step))
    ]
    if kept:
        connection.execute(update(scores).where(scores.c.id == bindparam("score")), kept)


def _reused(table: Table) -> Query:
    later = table.alias()
    return select(later.c.origin).where(later.c.step.in_(_WHOLE_STEPS), later.c.origin.is_not(None))


def _unused_calls(connection: Connection) -> list[int]:
    unused = set(connection.scalars(select(calls.c.id).where(calls.c.run.not_in(_WHOLE_RUNS), _has_text(calls))))
    for table in (outputs, scores) if unused else ():
        for is_kept in (table.c.step.in_(_WHOLE_STEPS), table.c.id.in_(_reused(table))):
            for ids in connection.scalars(select(table.c.calls).where(is_kept, table.c.calls.is_not(None))):
                unused.difference_update(ids)
    return list(unused)


def _has_text(table: Table) -> Any:
    return or_(*(table.c[name].is_not(None) for name in _TEXTS[table]))


def _blank(connection: Connection, table: Table, which: Any) -> int:
    nulls = dict.fromkeys(_TEXTS[table], null())
    return connection.execute(update(table).where(which).values(nulls)).rowcount


def _blank_cases(connection: Connection) -> int:
    kept = select(run_cases.c.case_key).where(run_cases.c.run.in_(_WHOLE_RUNS))
    unused = select(cases.c.key).where(cases.c.fields.is_not(None)).except_(kept)
    return connection.execute(update(cases).where(cases.c.key.in_(unused)).values(fields=null())).rowcount
