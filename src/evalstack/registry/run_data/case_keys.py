"""The hash of each case's content in a run."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

from sqlalchemy import select

from evalstack.registry.connection.store import Store
from evalstack.registry.tables import run_cases


class KeyPage(NamedTuple):
    """Some cases of a run, as columns."""

    positions: Sequence[int]
    trials: Sequence[int]
    keys: Sequence[bytes]


def key_pages(store: Store, run: int) -> Iterator[KeyPage]:
    """The hash of each case's content, a page at a time and in the run's order."""
    query = select(run_cases.c.position, run_cases.c.trial, run_cases.c.case_key).where(run_cases.c.run == run)
    return starmap(KeyPage, store.columns(query.order_by(run_cases.c.position)))
