"""What a report says of a query's rows that pass between runs."""

from collections.abc import Iterator

from evalstack.core import limits
from evalstack.core.wording import count
from evalstack.registry.connection.store import Store
from evalstack.registry.monitoring import windows
from evalstack.registry.records import StoredRun
from evalstack.reports.report import Report

UNDECIDED = (
    "A gate has not passed in this incomplete run, so the next run also takes the rows without an error again. "
    f"A row is in {limits.ROW_ATTEMPTS} runs at most."
)


def is_undecided(report: Report) -> bool:
    """Whether a window still owes a verdict. Its rows with an error could pass a gate that all of them would fail."""
    return report.status == "incomplete" and not all(gate.passed for gate in report.gates)


def window_notes(store: Store, run: StoredRun) -> Iterator[str]:
    """Notes on the late and retried rows of a run, and on those that the next run takes again."""
    if run.window_end is None:
        return
    rows = windows.carried(store, run.number)
    if rows.late:
        yield f"Includes {count(rows.late, 'row')} that arrived after an earlier window was read."
    if rows.retried:
        yield f"Includes {count(rows.retried, 'row')} taken again from the run before."
    if rows.to_retry:
        yield f"The next run takes {count(rows.to_retry, 'row')} with an error again."
    if rows.given_up:
        cause = f"a row gets {limits.ROW_ATTEMPTS} attempts, or one if it cannot be read"
        yield f"No later run takes {count(rows.given_up, 'row')} with an error again: {cause}."
