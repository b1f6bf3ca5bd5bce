"""The chain of seals, and the sealing of runs, labels and calibrations.

Whatever adds a seal must be in a transaction of `store.writing(alone=True)`, so that no two follow the same one.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal, TypeAlias

import orjson
from sqlalchemy import ColumnElement, Connection, select, update

from evalstack.core.json_values.jsontext import dumps
from evalstack.registry.connection.store import Store, batches
from evalstack.registry.seals import packs, parts
from evalstack.registry.seals.fingerprints import (
    CALLS,
    RUNS,
    SCREENS,
    STEPS,
    VERSIONS,
    Sealed,
    as_stored,
    moment_text,
    version_name,
)
from evalstack.registry.seals.parts import Part
from evalstack.registry.tables import calls, runs, screens, seal_parts, steps, versions
from evalstack.registry.tables import seals as seal_rows
from evalstack.registry.types import now

ReceiptKind: TypeAlias = Literal["prune", "erase", "mask"]
SealKind: TypeAlias = Literal["run", "crash", "calls", "labels", "calibrations", "upgrade"] | ReceiptKind
RECEIPT_KINDS = ("prune", "erase", "mask")
HASH_DIGITS = 32
PRUNED_RUNS = "pruned_runs"  # in the content of a receipt or of the upgrade, their numbers


@dataclass(frozen=True)
class Seal:
    """A row of `seals`."""

    number: int
    kind: SealKind
    run: int | None
    content: dict[str, object]
    created_at: datetime
    hash: str


def seals(connection: Connection, *where: ColumnElement[bool]) -> list[Seal]:
    """Oldest first."""
    query = select(seal_rows).where(*where).order_by(seal_rows.c.number)
    return [Seal(**row._asdict()) for row in connection.execute(query)]


def of_run(store: Store, run: int) -> str | None:
    """The seal that a run got as it finished."""
    query = select(seal_rows.c.hash).where(seal_rows.c.run == run, seal_rows.c.kind == "run")
    row = store.first(query.order_by(seal_rows.c.number))
    return row.hash if row else None


def computed_hash(connection: Connection, number: int) -> str | None:
    """The hash of a seal as it is stored now, with its parts' hashes and the seal before it. None if it is missing."""
    columns = seal_rows.c.kind, seal_rows.c.run, seal_rows.c.content, seal_rows.c.created_at
    row = connection.execute(select(*map(as_stored, columns)).where(seal_rows.c.number == number)).first()
    if row is None:
        return None
    previous = connection.scalar(select(seal_rows.c.hash).where(seal_rows.c.number == number - 1))
    own_parts = select(as_stored(seal_parts.c.hash)).where(seal_parts.c.seal == number).order_by(seal_parts.c.id)
    hashes = [part.hex() if isinstance(part, bytes) else part for part in connection.scalars(own_parts)]
    return sha256(orjson.dumps([number, previous, *map(moment_text, row), hashes], repr)).hexdigest()[:HASH_DIGITS]


def append(
    connection: Connection,
    kind: SealKind,
    new_parts: Iterable[Part],
    *,
    run: int | None = None,
    content: Mapping[str, object] | None = None,
    moment: datetime | None = None,
) -> Seal:
    """Add a seal over these parts, and over those of `run` that wait for one."""
    last = connection.scalar(select(seal_rows.c.number).order_by(seal_rows.c.number.desc()).limit(1))
    number, created_at = (last or 0) + 1, moment or now()
    facts = {"number": number, "kind": kind, "run": run, "content": content or {}, "created_at": created_at}
    connection.execute(seal_rows.insert(), facts | {"hash": ""})
    if run is not None:
        waiting = seal_parts.c.run == run, seal_parts.c.seal.is_(None)
        connection.execute(update(seal_parts).where(*waiting).values(seal=number))
    parts.add(connection, list(new_parts), number)
    hashed = computed_hash(connection, number) or ""
    connection.execute(update(seal_rows).where(seal_rows.c.number == number).values(hash=hashed))
    return Seal(number, kind, run, orjson.loads(dumps(content or {})), created_at, hashed)


def listing(connection: Connection, sealed: Sealed, where: ColumnElement[bool], run: int | None = None) -> list[Part]:
    """Parts that list these rows as they are now."""
    return [Part.of(sealed.table, page, run) for page in sealed.read(connection, where)]


def seal_run(connection: Connection, run: int, *, is_crashed: bool = False, pack: bytes | None = None) -> Seal:
    """Seal all of a run. A crashed one's own row is left out: if it was only silent, it will yet write its report."""
    own_steps = select(steps.c.id).where(steps.c.run == run)
    own = [(STEPS, steps.c.run == run), (SCREENS, screens.c.step.in_(own_steps)), (CALLS, calls.c.run == run)]
    own += [] if is_crashed else [(RUNS, runs.c.number == run)]
    new_parts = [part for sealed, where in own for part in listing(connection, sealed, where, run)]
    new_parts += _new_versions(connection)
    content = packs.add(connection, run, pack) if pack else None
    return append(connection, "crash" if is_crashed else "run", new_parts, run=run, content=content)


def seal_late_calls(connection: Connection, run: int, ids: Sequence[int]) -> None:
    """Seal the replies that came after their run's seal. They were paid for, so they are kept."""
    late = [part for batch in batches(ids) for part in listing(connection, CALLS, calls.c.id.in_(batch), run)]
    append(connection, "calls", late, run=run)


def _new_versions(connection: Connection) -> list[Part]:
    listed = {name for part in parts.selected(connection, versions) for name, _ in part.rows()}
    new = [version for version in connection.scalars(select(versions.c.hash)) if version_name(version) not in listed]
    return [part for batch in batches(new) for part in listing(connection, VERSIONS, versions.c.hash.in_(batch))]
