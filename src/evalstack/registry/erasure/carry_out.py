"""Carrying out an erasure's plan, in one transaction that ends with its receipt."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from secrets import token_bytes
from typing import Any

from sqlalchemy import Connection, Table, delete, select, update

from evalstack.core.errors import invalid
from evalstack.core.phrases import Phrases
from evalstack.registry import failure_kinds, images
from evalstack.registry.connection.store import Store, among, batches
from evalstack.registry.erasure.own_cases import positions_by_run
from evalstack.registry.erasure.plan import Plan, state_of
from evalstack.registry.seals.chain import Seal
from evalstack.registry.seals.fingerprints import FREE_TEXTS
from evalstack.registry.seals.removal import Removal
from evalstack.registry.tables import (
    announcements,
    batch_rows,
    calibrations,
    cases,
    labels,
    metric_reads,
    run_cases,
    runs,
    scores,
    steps,
)
from evalstack.registry.tables import batches as provider_batches
from evalstack.registry.types import AnyRow

_KEY_BYTES = 16


def carry_out(store: Store, plan: Plan, receipt: Mapping[str, int]) -> Seal:
    """Change the rows. Their old text lingers in the database's files until those are rewritten."""
    with store.writing(alone=True) as connection:
        if state_of(connection) != plan.state:
            raise invalid("erase", "The store got new records meanwhile, so nothing was erased.", "Run it again.")
        removal = Removal(connection)
        _replace_cases(removal, plan)
        _remove_texts(removal, plan)
        _rename_in_results(removal, plan)
        _rewrite_reports(removal, plan)
        _remove_what_is_beside(connection, plan)
        return removal.seal("erase", {**receipt, "images": images.remove_unused(connection) if plan.images else 0})


def _random_keys() -> dict[bytes, bytes]:
    """To replace hashes of her text, against which a guess could be tested."""
    return defaultdict(partial(token_bytes, _KEY_BYTES))


def _replace_cases(removal: Removal, plan: Plan) -> None:
    keys = _random_keys()
    new = {case.place: plan.stand_ins.for_case(case) | {"case_key": keys[case.case_key]} for case in plan.cases}
    for batch in batches(keys.values()):
        removal.connection.execute(cases.insert(), [{"key": key} for key in batch])
    for run, positions in positions_by_run(new).items():
        for part in among(run_cases.c.position, positions):
            removal.rewrite(run_cases, (run_cases.c.run == run) & part, lambda row: new[row.run, row.position])
    for batch in batches(plan.contents):
        removal.connection.execute(delete(cases).where(cases.c.key.in_(batch)))
    removal.blank_cases(keys.values())


def _remove_texts(removal: Removal, plan: Plan) -> None:
    """A row that loses text loses its cache key too, so no run takes what is left for an answer."""
    for table, columns in FREE_TEXTS.items():
        for part in among(table.c.id, list(plan.blanked[table])):
            removal.blank(table, part, columns)
        _rewrite(removal, table, plan.redacted[table], partial(_redacted, plan.phrases, table))
        for part in among(table.c.id, [*plan.blanked[table], *plan.redacted[table]]) if "key" in table.c else ():
            removal.blank(table, part, ["key"])


def _redacted(phrases: Phrases, table: Table, row: AnyRow) -> dict[str, Any]:
    columns = (*FREE_TEXTS[table], "counts") if table is scores else FREE_TEXTS[table]
    texts = {name: value for name in columns if phrases.stand_in(value := row._mapping[name])}
    if "reply" in texts:  # its tokens would spell the phrase piece by piece
        texts["reply"] = {name: value for name, value in texts["reply"].items() if name != "logprobs"}
    counts = {"counts": _without_phrases(phrases, texts.pop("counts"))} if "counts" in texts else {}
    return {name: phrases.removed_from(value) for name, value in texts.items()} | counts


def _without_phrases(phrases: Phrases, counts: Mapping[str, float]) -> dict[str, float]:
    return {phrases.removed_from(name): count for name, count in counts.items()}


def _rename_in_results(removal: Removal, plan: Plan) -> None:
    def renamed(row: AnyRow) -> dict[str, Any]:
        counts = row.counts and _without_phrases(plan.phrases, plan.stand_ins.in_counts(row.step, row.counts))
        return {} if counts == row.counts else {"counts": counts}

    subjects = _random_keys()
    _rewrite(removal, scores, plan.own[scores] | plan.blanked[scores], renamed)
    _rewrite(removal, labels, plan.blanked[labels], lambda row: {"subject": subjects[row.subject]})


def _rewrite(removal: Removal, table: Table, ids: Collection[int], change: Callable[[AnyRow], dict[str, Any]]) -> None:
    for part in among(table.c.id, list(ids)):
        removal.rewrite(table, part, change)


def _rewrite_reports(removal: Removal, plan: Plan) -> None:
    """Any run of her specs may name her cases, as those that a tuned judge learnt from."""
    connection = removal.connection
    ids_of_spec: dict[str, set[str]] = {spec: set() for spec in plan.runs.values()}
    for run, ids in plan.stand_ins.ids.items():
        ids_of_spec[plan.runs[run]] |= ids

    def without_her(report: Any, run: int, spec: str) -> Any:
        of_run = connection.execute(select(steps.c.id, steps.c.metric, steps.c.target).where(steps.c.run == run))
        by_name = {(step.metric, step.target): step.id for step in of_run}
        return plan.stand_ins.in_report(report, run, ids_of_spec[spec], by_name, plan.phrases)

    def of_run(row: AnyRow) -> dict[str, Any]:
        report = without_her(row.report, row.number, row.spec)
        return _changes(row, {"report": report, "spec_text": plan.phrases.removed_from(row.spec_text)})

    def of_calibration(spec: str, row: AnyRow) -> dict[str, Any]:
        return _changes(row, {"report": without_her(row.report, row.run, spec)})

    for spec in ids_of_spec:
        removal.rewrite(runs, runs.c.spec == spec, of_run)
        of_spec = calibrations.c.run.in_(select(runs.c.number).where(runs.c.spec == spec))
        removal.rewrite(calibrations, of_spec, partial(of_calibration, spec))


def _changes(row: AnyRow, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value != row._mapping[name]}


def _remove_what_is_beside(connection: Connection, plan: Plan) -> None:
    """None of this is sealed, and none can be told to be of one case. A later command makes it again."""
    for run in plan.runs:
        failure_kinds.remove(connection, run)
        connection.execute(delete(metric_reads).where(metric_reads.c.run == run))
        of_run = select(provider_batches.c.name).where(provider_batches.c.run == run)
        connection.execute(delete(batch_rows).where(batch_rows.c.batch.in_(of_run)))
    for flow in plan.redacted[announcements]:
        of_flow = announcements.c.flow == flow
        state = connection.scalar(select(announcements.c.state).where(of_flow))
        connection.execute(update(announcements).where(of_flow).values(state=plan.phrases.removed_from(state)))
