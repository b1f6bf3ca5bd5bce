"""Rewriting the database's files, in which text lingers after its rows were blanked.

A receipt stays in `pending_rewrites` until that is done, so a later command can finish the work of a killed one.
"""

import time
from contextlib import suppress

from sqlalchemy import Connection, delete, select, text, update

from evalstack.registry.connection.store import Store, StoreError
from evalstack.registry.tables import batch_rows, failure_kinds, images, metadata, metric_reads, pending_rewrites, seals
from evalstack.registry.types import text_columns

IS_PENDING = seals.c.number.in_(select(pending_rewrites.c.seal))
_PENDING = select(seals.c.number, seals.c.kind).where(IS_PENDING)
_DELETED_FROM = batch_rows, failure_kinds, images, metric_reads
_PATIENCE_SECONDS = 60
# A writer holds VACUUM back from any database of the server, and a reader only from its own.
# A plain VACUUM holds nobody back, and may take hours.
_OLDER_TRANSACTION = """
SELECT 1 FROM pg_stat_activity a, pending_rewrites p
WHERE a.pid <> pg_backend_pid() AND a.pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
  AND (age(a.backend_xid) > age(p.xmin) OR a.datname = current_database() AND age(a.backend_xmin) >= age(p.xmin))
"""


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
        is_done = _in_sqlite(connection) if store.is_sqlite else _in_postgresql(connection, in_full=in_full)
    if not is_done:
        what = f"Another program has a transaction open on {store.name}, so its files still hold the old text."
        raise StoreError(f"{what} Close that program, and repeat the command.")
    store.execute(delete(pending_rewrites).where(pending_rewrites.c.seal.in_(pending)))


def _in_sqlite(connection: Connection) -> bool:
    connection.exec_driver_sql("VACUUM")
    return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()


def _in_postgresql(connection: Connection, *, in_full: bool) -> bool:
    connection.execution_options(isolation_level="AUTOCOMMIT")
    if not in_full:
        connection.exec_driver_sql("VACUUM cases, outputs, calls, scores")
        return True
    if not _outwait_older_transactions(connection):
        return False
    for table in _DELETED_FROM:  # ANALYZE keeps the samples of a table that has become empty, and this drops them
        retyped = ", ".join(f'ALTER "{column.name}" TYPE text' for column in text_columns(table))
        connection.exec_driver_sql(f"ALTER TABLE {table.name} {retyped}")
    connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(metadata.tables)}")
    # The old samples were removed only now, so transactions count as older up to this change of the pending rows.
    connection.execute(update(pending_rewrites).values(seal=pending_rewrites.c.seal))
    if not _outwait_older_transactions(connection):
        return False
    connection.exec_driver_sql("VACUUM FULL pg_statistic")  # it is skipped for all but the database's owner
    return True


def _outwait_older_transactions(connection: Connection) -> bool:
    """VACUUM copies into the new files every removed row that an open transaction may still see."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while connection.exec_driver_sql(_OLDER_TRANSACTION).first():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
    return True
