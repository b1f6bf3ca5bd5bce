"""What a report says of a query's rows that pass between runs."""

from collections.abc import Iterator

from evalstack.core import limits
from evalstack.core.wording import count
from evalstack.registry.connection.store import Store
from evalstack.registry.monitoring import windows
from evalstack.registry.records import StoredRun


def window_notes(store: Store, run: StoredRun) -> Iterator[str]:
    """Notes on the late and retried rows of a run, and on those that the next run takes again."""
    if run.window_end is None:
        return
    rows = windows.carried(store, run.number)
    if rows.late:
        yield f"Includes {count(rows.late, 'row')} that arrived after an earlier window was read."
    if rows.retried:
        yield f"Includes {count(rows.retried, 'row')} that had an error in the run before."
    if rows.to_retry:
        yield f"The next run takes {count(rows.to_retry, 'row')} with an error again."
    if rows.given_up:
        cause = f"a row gets {limits.ROW_ATTEMPTS} attempts, or one if it cannot be read"
        yield f"No later run takes {count(rows.given_up, 'row')} with an error again: {cause}."
