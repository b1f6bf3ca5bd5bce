"""A named lock in PostgreSQL that also holds behind a pooler.

A pooler in transaction mode hands one session to many clients in turn, so a session's lock would exclude nobody and
outlive its holder. This lock belongs to a transaction, which stays open for as long as it is held.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

RENEW_SECONDS = 5.0
# For this transaction alone. Older servers lack the second setting.
_NO_TIME_LIMITS = (
    "SELECT set_config(name, '0', true) FROM pg_settings "
    "WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')"
)


@contextmanager
def transaction_lock(connection: Connection, key: int) -> Iterator[bool]:
    """Whether the lock was free. `connection` serves nothing else meanwhile."""
    if not _take(connection, key):
        connection.rollback()
        yield False
        return
    released = threading.Event()
    keeper = threading.Thread(target=_keep, args=[connection, key, released], name="lock", daemon=True)
    keeper.start()
    try:
        yield True
    finally:
        released.set()
        keeper.join()
        with suppress(DBAPIError):  # a lost connection has released it already
            connection.rollback()


def _take(connection: Connection, key: int) -> bool:
    connection.exec_driver_sql(_NO_TIME_LIMITS)
    # With a bound parameter, the statement's snapshot would stay open, and keep VACUUM from removing old rows.
    return bool(connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock({key:d})").scalar_one())


def _keep(connection: Connection, key: int, released: threading.Event) -> None:
    """Taking it again shows a pooler that the transaction is in use, and brings it back after a server's restart."""
    while not released.wait(RENEW_SECONDS):
        try:
            _take(connection, key)
        except DBAPIError:
            connection.invalidate()
            connection.rollback()
