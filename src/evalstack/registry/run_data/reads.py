"""What the code of users' metrics read in each run."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import select

from evalstack.core.results.reads import Read
from evalstack.core.secrecy import secrets
from evalstack.registry.connection.store import Store
from evalstack.registry.tables import metric_reads


class StoredReads(NamedTuple):
    """What a metric's code read in one run and one place."""

    id: int
    place: str
    reads: list[Read]


def add(store: Store, run: int, version: str, place: str, reads: Iterable[Read]) -> None:
    """Record what a metric's code has read in a run."""
    listed = [[read.kind, secrets.scrub(read.source), read.state] for read in sorted(reads)]
    row = {"run": run, "version": version, "place": place, "reads": listed}
    store.patiently(lambda: store.execute(metric_reads.insert(), [row]))


def of(store: Store, run: int, version: str) -> list[StoredReads]:
    """All that is recorded of a metric version's reads in a run."""
    query = select(metric_reads).where(metric_reads.c.run == run, metric_reads.c.version == version)
    return [StoredReads(row.id, row.place, [Read(*read) for read in row.reads]) for row in store.rows(query)]
