"""The cases of a run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Text, bindparam, select, type_coerce

from evalstack.core.cases import Case
from evalstack.core.json_values.jsontext import encode
from evalstack.core.secrecy.redaction import holds_secret, masked
from evalstack.core.stored_cases import Record, decode_case
from evalstack.core.versions import digest
from evalstack.registry.connection.store import Store, among, batches
from evalstack.registry.run_data.bulk import BulkInsert, SealedInsert
from evalstack.registry.tables import cases, run_cases, scores
from evalstack.registry.types import AnyRow, Query

_RESTORE = "ON CONFLICT (key) DO UPDATE SET fields = excluded.fields WHERE cases.fields IS NULL"


def add(store: Store, run: int, positions: range, records: Iterable[Record]) -> None:
    """Store cases of a run without their secrets. Equal content is stored once, and restored if it was pruned."""
    ids, trials, clusters, slices, given = zip(*records, strict=True)
    safe = [encode(masked(orjson.loads(fields))) if holds_secret(fields) else fields for fields in given]
    keys = list(map(digest, safe))
    contents = sorted(dict(zip(keys, safe, strict=True)).items())  # so that two runs of the same data cannot deadlock
    texts: dict[str, Sequence[object]] = {
        "key": [key for key, _ in contents],
        "fields": [fields.decode() for _, fields in contents],
    }
    places: dict[str, Sequence[object]] = {"position": list(positions), "case_id": ids, "trial": trials}
    places |= {"cluster": clusters, "slices": slices, "case_key": keys}
    inserts = (
        BulkInsert(store, cases, texts, on_conflict=_RESTORE),
        SealedInsert(store, run_cases, run, places, {"run": run}),
    )
    with store.writing() as connection:
        for insert in inserts:
            insert.execute(connection)


def load(store: Store, run: int, positions: Sequence[int]) -> list[Case]:
    """The cases of a run at these positions, in order."""
    query = (
        select(run_cases.c.position, run_cases.c.case_id, run_cases.c.trial, cases.c.fields)
        .join(cases, cases.c.key == run_cases.c.case_key)
        .where(run_cases.c.run == run)
        .order_by(run_cases.c.position)
    )
    return [
        decode_case(*row) for part in among(run_cases.c.position, positions) for row in store.rows(query.where(part))
    ]


def positions_of_scores(store: Store, score_ids: Sequence[int]) -> dict[int, int]:
    """By the id of each score, the place of its case in the run."""
    query = select(scores.c.id, scores.c.position)
    return {row.id: row.position for part in among(scores.c.id, score_ids) for row in store.rows(query.where(part))}


class KeyPage(NamedTuple):
    """Some cases of a run, as columns."""

    positions: Sequence[int]
    trials: Sequence[int]
    keys: Sequence[bytes]


def key_pages(store: Store, run: int) -> Iterator[KeyPage]:
    """The hash of each case's content, a page at a time and in the run's order."""
    query = select(run_cases.c.position, run_cases.c.trial, run_cases.c.case_key).where(run_cases.c.run == run)
    return starmap(KeyPage, store.columns(query.order_by(run_cases.c.position)))


def contents(store: Store, wanted: Iterable[bytes]) -> dict[bytes, str | None]:
    """By key, the fields of cases as JSON; None for those that were pruned."""
    query = select(cases.c.key, cases.c.fields).where(cases.c.key.in_(bindparam("keys", expanding=True)))
    return {key: fields for batch in batches(wanted) for key, fields in store.rows(query, {"keys": batch})}


class GroupingPage(NamedTuple):
    """Some rows of `groupings`, as columns."""

    positions: Sequence[int]
    ids: Sequence[str]
    clusters: Sequence[str | None]
    slices: Sequence[str | None]  # as JSON


def grouping_pages(store: Store, run: int) -> Iterator[GroupingPage]:
    """As `groupings`, a page at a time, which is quicker."""
    return starmap(GroupingPage, store.columns(_groupings(run, type_coerce(run_cases.c.slices, Text))))


def groupings(store: Store, run: int) -> Iterator[AnyRow]:
    """Position, id, cluster and slices of every case."""
    return store.stream(_groupings(run, run_cases.c.slices))


def _groupings(run: int, slices: ColumnElement[Any]) -> Query:
    return select(run_cases.c.position, run_cases.c.case_id, run_cases.c.cluster, slices).where(run_cases.c.run == run)
