"""What each screen of a run did: the screen that was fitted, and the cases that it was sure of."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import NamedTuple

from sqlalchemy import select

from evalstack.core.versions import Version
from evalstack.registry.connection.store import Store, batches
from evalstack.registry.records import columns_for
from evalstack.registry.run_data import runs
from evalstack.registry.run_data.results import Slot
from evalstack.registry.tables import screened_cases, screens, versions
from evalstack.registry.types import now


@dataclass(frozen=True)
class StoredScreen:
    """A row of `screens`."""

    step: int
    version: str | None = None
    pilot: int = 0
    calls_spared: int = 0
    why_unused: str | None = None


class SureCase(NamedTuple):
    """A row of `screened_cases`, without its step."""

    position: int
    trial: int
    role: str
    verdict: float
    chance: float
    signals: list[float]


def add(store: Store, run: int, screen: StoredScreen, version: Version | None, sure: Iterable[SureCase]) -> None:
    """Store a step's screen, before any score that it settles."""
    with store.writing() as connection:
        runs.require_open(connection, run)
        if version:
            row = {"hash": version.hash, "kind": version.kind, "content": version.stored(), "created_at": now()}
            connection.execute(store.insert(versions).on_conflict_do_nothing(), row)
        connection.execute(screens.insert(), asdict(screen))
        for batch in batches(sure):
            connection.execute(screened_cases.insert(), [{"step": screen.step, **case._asdict()} for case in batch])


def of_step(store: Store, step: int) -> StoredScreen | None:
    """None for a step without a screen, and for one that did not get that far."""
    row = store.first(select(*columns_for(StoredScreen, screens)).where(screens.c.step == step))
    return StoredScreen(*row) if row else None


def said(store: Store, step: int) -> dict[Slot, tuple[str, float]]:
    """The role and the screen's verdict of each case that it was sure of."""
    cases = screened_cases.c
    query = select(cases.position, cases.trial, cases.role, cases.verdict).where(cases.step == step)
    return {(position, trial): (role, verdict) for position, trial, role, verdict in store.stream(query)}


def sure_case(store: Store, step: int, slot: Slot) -> SureCase | None:
    """What the screen said of one case, if it was sure of it."""
    cases = screened_cases.c
    query = select(*(cases[name] for name in SureCase._fields))
    row = store.first(query.where(cases.step == step, cases.position == slot[0], cases.trial == slot[1]))
    return SureCase(*row) if row else None
