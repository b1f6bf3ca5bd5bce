"""The one thing that removes anything: text that came from cases is blanked, and values and versions stay."""

from collections import Counter
from datetime import datetime
from typing import Any

from sqlalchemy import Table, null, select, update

from evalstack.registry import runs as run_records
from evalstack.registry.store import Store
from evalstack.registry.tables import calls, cases, outputs, run_cases, runs, scores
from evalstack.registry.types import now

_COUNTS_QUOTE_OUTPUTS = ("classification", "entities", "json_fields")


def prune(store: Store, before: datetime, *, dry_run: bool = False) -> dict[str, int]:
    """What is blanked is never reused. A case that a later run has too keeps its text."""
    run_records.bury_dead(store)
    is_old = (runs.c.started_at < before) & (runs.c.status != "running")
    old = [row.number for row in store.rows(select(runs.c.number).where(is_old, runs.c.pruned_at.is_(None)))]
    blanked = Counter({"runs": len(old)})
    if dry_run:
        return dict(blanked)
    for number in old:
        blanked.update(_prune_run(store, number))
    blanked["cases"] = _prune_cases(store)
    if blanked.total():
        store.reclaim()
    return dict(blanked)


def _prune_run(store: Store, number: int) -> Counter[str]:
    steps, report = run_records.steps_of(store, number), run_records.by_number(store, number).report
    quoting = {step.metric for step in steps if step.settings.get("kind") in _COUNTS_QUOTE_OUTPUTS}
    for result in report["results"] if report else ():
        if result["metric"] in quoting:
            result["details"] = {name: v for name, v in result["details"].items() if not isinstance(v, dict)}
    blanked: Counter[str] = Counter()
    with store.writing() as connection:

        def blank(table: Table, which: Any, *columns: str) -> None:
            nulls = dict.fromkeys(("key", *columns), null())
            blanked[table.name] += connection.execute(update(table).where(which).values(nulls)).rowcount

        for step in steps:
            if not step.metric:
                blank(outputs, outputs.c.step == step.id, "reason", "fields")
            elif step.metric in quoting:
                blank(scores, scores.c.step == step.id, "reason", "details", "counts")
            else:
                blank(scores, scores.c.step == step.id, "reason", "details")
        blank(calls, calls.c.run == number, "request", "reply", "error")
        connection.execute(update(runs).where(runs.c.number == number).values(pruned_at=now(), report=report or null()))
    return blanked


def _prune_cases(store: Store) -> int:
    whole_runs = select(runs.c.number).where(runs.c.pruned_at.is_(None))
    kept = select(run_cases.c.case_key).where(run_cases.c.run.in_(whole_runs))
    unused = select(cases.c.key).where(cases.c.fields.is_not(None)).except_(kept)
    with store.writing(alone=True) as connection:
        return connection.execute(update(cases).where(cases.c.key.in_(unused)).values(fields=null())).rowcount
