"""Scores and outputs as a run writes them: looked up by key, reused, or added."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from operator import attrgetter, itemgetter
from typing import Any, TypeAlias

import orjson
from sqlalchemy import Table, Text, func, select, type_coerce

from evalstack.core.results.calls import Call
from evalstack.core.results.scores import Output, Score
from evalstack.core.secrecy.redaction import MARKER_START, can_be_revealed, masked, masked_error, masked_reasons
from evalstack.core.versions import Version
from evalstack.registry.connection.store import Store, among, batches
from evalstack.registry.run_data import runs
from evalstack.registry.run_data.bulk import SealedInsert
from evalstack.registry.seals import reusable
from evalstack.registry.seals.fingerprints import BY_TABLE
from evalstack.registry.tables import outputs, scores, steps
from evalstack.registry.types import AnyRow, Query, now

Slot: TypeAlias = tuple[int, int]  # position and trial: one case's place in a step

_COPIED = {
    "scores": ("computed_in", "computed_at", "model_served", "status", "skip_cause", "value", "counts"),
    "outputs": ("computed_in", "computed_at", "model_served", "status"),
}


def table_for(version: Version) -> Table:
    """The table that holds the results of this target or metric."""
    return outputs if version.kind == "target" else scores


def any_cached(store: Store, version: Version) -> bool:
    """Whether any reusable result of this version is stored."""
    table, prefix = table_for(version), version.key_prefix
    return (
        store.first(select(table.c.id).where(table.c.key.between(prefix, prefix + b"\xff" * 16)).limit(1)) is not None
    )


def cached(
    store: Store, table: Table, keys: Iterable[bytes], only_runs: Collection[int] | None = None
) -> dict[bytes, AnyRow]:
    """The newest result for each key that has one, undecoded. One that does not match its seal is left out."""
    sealed = BY_TABLE[table]
    id_of, key_of, run_of = (_by_place(table, name) for name in ("id", "key", "computed_in"))
    rows = [row for batch in batches(set(keys)) for row in store.rows(reusable.by_keys(sealed), {"keys": batch})]
    rows.sort(key=id_of)  # with ORDER BY, SQLite would scan the table
    newest = {key_of(row): row for row in rows if only_runs is None or run_of(row) in only_runs}
    genuine = reusable.as_sealed(store, sealed, list(newest.values()))
    return {key_of(row): row for row in genuine if table is scores or not _has_lost_secret(row.fields)}


def _by_place(table: Table, *names: str) -> Callable[[AnyRow], Any]:
    """Reads columns of a cached row by place, which is quicker than by name."""
    return itemgetter(*map(BY_TABLE[table].column_names.index, names))


def _has_lost_secret(fields: str | None) -> bool:
    """An output whose secret has since been replaced can no longer be scored as it was said."""
    return fields is not None and MARKER_START in fields and not can_be_revealed(orjson.loads(fields))


def reuse(store: Store, table: Table, run: int, step: int, found: Iterable[tuple[Slot, AnyRow]]) -> None:
    """Give each slot the cached result that was found for it. The new row points to the one that holds the text."""
    copied, copy = _COPIED[table.name], _by_place(table, "id", *_COPIED[table.name])
    if not (rows := [(*slot, *copy(row)) for slot, row in found]):
        return
    columns = dict(zip(("position", "trial", "origin", *copied), zip(*rows, strict=True), strict=True))
    _insert(store, run, SealedInsert(store, table, run, columns, {"step": step}, as_stored=copied))


def add(store: Store, run: int, step: int, computed: Sequence[tuple[Slot, bytes | None, Score | Output]]) -> None:
    """Store new results without their secrets. An error is stored without its key, and so is never reused."""
    if computed:
        table = scores if isinstance(computed[0][2], Score) else outputs
        shared = {"step": step, "computed_in": run, "computed_at": now()}
        _insert(store, run, SealedInsert(store, table, run, _columns(computed), shared))


def _columns(computed: Sequence[tuple[Slot, bytes | None, Score | Output]]) -> dict[str, list[Any]]:
    """Secrets are hidden a column at a time, which takes one search where there is none."""
    results = [result for _, _, result in computed]
    reasons = (result.reason if isinstance(result, Score) else result.error for result in results)
    statuses = [result.status for result in results]
    columns: dict[str, list[Any]] = {
        "position": [slot[0] for slot, _, _ in computed],
        "trial": [slot[1] for slot, _, _ in computed],
        "key": [None if result.status == "error" else key for _, key, result in computed],
        "status": statuses,
        "reason": masked_reasons(
            [
                masked_error(text or "") if status == "error" else text
                for text, status in zip(reasons, statuses, strict=True)
            ]
        ),
        "calls": [[call.id for call in result.calls if call.id] if result.calls else None for result in results],
        "model_served": [_served(result.calls) if result.calls else None for result in results],
    }
    if produced := [result.fields for result in results if isinstance(result, Output)]:
        return columns | {"fields": masked(produced)}
    columns |= {name: list(map(attrgetter(name), results)) for name in ("skip_cause", "value")}
    return columns | {name: masked_reasons(list(map(attrgetter(name), results))) for name in ("counts", "details")}


def _served(calls: Sequence[Call]) -> str | None:
    return (
        ", ".join(sorted({call.model_served for call in calls if call.model_served and not call.is_simulators})) or None
    )


def _insert(store: Store, run: int, rows: SealedInsert) -> None:
    """A slot that is filled stays as it is: a commit may have succeeded although its reply was lost."""

    def insert() -> None:
        with store.writing() as connection:
            runs.require_open(connection, run)
            rows.execute(connection)

    store.patiently(insert)


def _within(store: Store, query: Query, table: Table, step: int, positions: Sequence[int]) -> list[AnyRow]:
    return [
        row
        for part in among(table.c.position, positions)
        for row in store.rows(query.where(table.c.step == step, part))
    ]


def filled(store: Store, table: Table, step: int, positions: range) -> set[Slot]:
    """The slots among these positions for which a step has a result."""
    return {(row[0], row[1]) for row in _within(store, select(table.c.position, table.c.trial), table, step, positions)}


def scores_in(store: Store, step: int, positions: range) -> dict[Slot, Score]:
    """A step's scores at these positions, without their text, for the steps that depend on them."""
    columns = scores.c.position, scores.c.trial, scores.c.value, scores.c.status, scores.c.skip_cause
    rows = _within(store, select(*columns), scores, step, positions)
    return {
        (position, trial): Score(value, status=status, skip_cause=cause)
        for position, trial, value, status, cause in rows
    }


def _outputs() -> Query:
    origin = outputs.alias()
    held = (func.coalesce(outputs.c[name], origin.c[name]).label(name) for name in ("fields", "calls"))
    own = (
        outputs.c[name]
        for name in ("position", "trial", "status", "reason", "model_served", "computed_in", "computed_at")
    )
    return select(*own, *held).select_from(outputs).outerjoin(origin, origin.c.id == outputs.c.origin)


def outputs_in(store: Store, step: int, positions: Sequence[int]) -> dict[Slot, Output]:
    """A target's outputs at these positions. One whose text was pruned comes back as an error."""
    return {
        (row.position, row.trial): Output(
            row.fields or {}, None if row.fields else row.reason or "Its text was pruned."
        )
        for row in _within(store, _outputs(), outputs, step, positions)
    }


def output_at(store: Store, step: int, slot: Slot) -> AnyRow | None:
    """A target's output in one slot, with where it came from."""
    return store.first(
        _outputs().where(outputs.c.step == step, outputs.c.position == slot[0], outputs.c.trial == slot[1])
    )


def output_fields(store: Store, ids: Iterable[int]) -> dict[int, dict[str, Any]]:
    """By id, the fields of outputs that hold their own text."""
    query = select(outputs.c.id, outputs.c.fields)
    return {row.id: row.fields for batch in batches(ids) for row in store.rows(query.where(outputs.c.id.in_(batch)))}


def runs_behind_outputs(store: Store, run: int) -> list[int]:
    """The numbers of the runs that produced the outputs which this run has."""
    query = select(outputs.c.computed_in).join(steps, steps.c.id == outputs.c.step).where(steps.c.run == run)
    return [row[0] for row in store.rows(query.distinct())]


def outputs_with_secrets(store: Store, step: int) -> Iterator[dict[str, Any]]:
    """The fields of those outputs of a step in which a secret was hidden."""
    query = _outputs().where(outputs.c.step == step)
    return (row.fields for row in store.stream(query.where(_has_marker(query.selected_columns.fields))))


def _has_marker(fields: Any) -> Any:
    return type_coerce(fields, Text).contains(MARKER_START)


def every_output(store: Store, step: int) -> Iterator[AnyRow]:
    """All outputs of a step, streamed."""
    return store.stream(_outputs().where(outputs.c.step == step))
