"""The pack of a large run: its values once more, in one row that is quick to read.

Its hash is in the run's seal. It only repeats other rows, so a run may lack one, and it goes when any of those changes.
"""

from hashlib import sha256

import orjson
from sqlalchemy import ColumnElement, Connection, Table, delete, select

from evalstack.registry.connection.store import Store
from evalstack.registry.seals.fingerprints import SIZE, as_stored, new_salt
from evalstack.registry.tables import packs, run_cases, scores, seals, steps

_IN_A_SEAL = "pack"


def add(connection: Connection, run: int, content: bytes) -> dict[str, object]:
    """Store a pack, and return what its run's seal must hold. Once it is gone, its hash confirms no guess."""
    salted = new_salt() + content
    connection.execute(packs.insert(), {"run": run, "content": salted})
    return {_IN_A_SEAL: sha256(salted).hexdigest()}


def of_run(store: Store, run: int) -> bytes | None:
    """A run's pack, if it has one that is as it was sealed."""

    def read() -> bytes | None:
        with store.reading() as connection:
            return _as_sealed(connection, run)

    return store.patiently(read)


def altered(connection: Connection) -> list[int]:
    """The runs that have another pack than their seal names."""
    return [run for run in connection.scalars(select(packs.c.run)).all() if _as_sealed(connection, run) is None]


def remove_with(connection: Connection, table: Table, where: ColumnElement[bool]) -> None:
    """Remove the packs that repeat any of these rows."""
    if table is run_cases:
        owners = select(run_cases.c.run)
    elif table is scores:
        owners = select(steps.c.run).join_from(scores, steps, steps.c.id == scores.c.step)
    else:
        return
    connection.execute(delete(packs).where(packs.c.run.in_(owners.where(where))))


def _as_sealed(connection: Connection, run: int) -> bytes | None:
    salted = connection.scalar(select(as_stored(packs.c.content)).where(packs.c.run == run))
    if not isinstance(salted, bytes):
        return None
    own = select(as_stored(seals.c.content)).where(seals.c.run == run, seals.c.kind == "run").order_by(seals.c.number)
    try:
        sealed = orjson.loads(connection.scalar(own.limit(1)))[_IN_A_SEAL]
    except (ValueError, TypeError, KeyError):  # the seal names no pack, or was altered
        return None
    return salted[SIZE:] if sha256(salted).hexdigest() == sealed else None
