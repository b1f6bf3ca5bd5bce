"""Rewriting the database's files, in which text lingers after its rows were blanked.

A receipt stays in `pending_rewrites` until that is done, so a later command can finish the work of a killed one.
"""

from contextlib import suppress

from sqlalchemy import delete, select, text

from evalstack.registry.connection.store import Store, StoreError
from evalstack.registry.tables import metadata, pending_rewrites, seals

IS_PENDING = seals.c.number.in_(select(pending_rewrites.c.seal))
_PENDING = select(seals.c.number, seals.c.kind).where(IS_PENDING)


def after_erasing(store: Store) -> None:
    """On PostgreSQL too, every table is written anew. Raises StoreError where the old text stays."""
    _rewrite(store, in_full=True)


def after_pruning(store: Store) -> None:
    """PostgreSQL only frees the space, which locks nothing, unless an erasure is unfinished."""
    if pending := store.rows(_PENDING):
        _rewrite(store, in_full=any(receipt.kind == "erase" for receipt in pending))


def finish_unfinished(store: Store) -> None:
    """For a run, which must neither fail for this nor lock the tables of a server that others use."""
    if store.is_sqlite and store.rows(_PENDING):
        with suppress(StoreError):
            if not _has_old_reader(store):
                _rewrite(store, in_full=True)


def _has_old_reader(store: Store) -> bool:
    """The rewriting would wait a minute for it, in vain."""
    is_busy, logged, copied = store.rows(text("PRAGMA wal_checkpoint(PASSIVE)"))[0]
    return bool(is_busy or logged != copied)


def _rewrite(store: Store, *, in_full: bool) -> None:
    pending = [receipt.number for receipt in store.rows(_PENDING)]
    with store.reading() as connection:
        if store.is_sqlite:
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                what = f"Another program is reading {store.name}, so its files still hold the old text."
                raise StoreError(f"{what} Close that program, and repeat the command.")
        else:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            what = f"(FULL, ANALYZE) {', '.join(metadata.tables)}" if in_full else "cases, outputs, calls, scores"
            connection.exec_driver_sql(f"VACUUM {what}")
    store.execute(delete(pending_rewrites).where(pending_rewrites.c.seal.in_(pending)))
