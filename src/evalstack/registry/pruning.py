"""The one thing that removes anything: text that came from cases is blanked, and values and versions stay."""

from collections import Counter
from datetime import datetime

from sqlalchemy import null, select, update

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
        steps = run_records.steps_of(store, number)
        report = run_records.by_number(store, number).report
        quoting = {step.metric for step in steps if step.settings.get("kind") in _COUNTS_QUOTE_OUTPUTS}
        for result in report["results"] if report else ():
            if result["metric"] in quoting:
                result["details"] = {name: v for name, v in result["details"].items() if not isinstance(v, dict)}
        with store.writing() as connection:
            for step in steps:
                table, texts = (scores, ["details"]) if step.metric else (outputs, ["fields"])
                texts += ["counts"] * (step.metric in quoting)
                blank = dict.fromkeys(["key", "reason", *texts], null())
                blanked[table.name] += connection.execute(
                    update(table).where(table.c.step == step.id).values(blank)
                ).rowcount
            blank = dict.fromkeys(("key", "request", "reply", "error"), null())
            blanked["calls"] += connection.execute(update(calls).where(calls.c.run == number).values(blank)).rowcount
            connection.execute(
                update(runs).where(runs.c.number == number).values(pruned_at=now(), report=report or null())
            )
    kept = select(run_cases.c.case_key).where(
        run_cases.c.run.in_(select(runs.c.number).where(runs.c.pruned_at.is_(None)))
    )
    with store.writing(alone=True) as connection:
        unused = cases.c.key.in_(select(cases.c.key).where(cases.c.fields.is_not(None)).except_(kept))
        blanked["cases"] = connection.execute(update(cases).where(unused).values(fields=null())).rowcount
    if blanked.total():
        store.reclaim()
    return dict(blanked)
