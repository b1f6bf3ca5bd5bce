"""What a report says of a query's rows that pass between runs."""

from collections.abc import Iterator

from evalstack.core import limits
from evalstack.core.wording import count
from evalstack.registry.connection.store import Store
from evalstack.registry.monitoring import windows
from evalstack.registry.records import StoredRun
from evalstack.reports.report import Report


def is_undecided(report: Report) -> bool:
    """Whether a window still owes a verdict. Its rows with an error could pass a gate that all of them would fail."""
    return report.status == "incomplete" and not all(gate.passed for gate in report.gates)


def window_notes(store: Store, run: StoredRun) -> Iterator[str]:
    """Notes on the late and retried rows of a run."""
    if run.window_end is None:
        return
    rows = windows.carried(store, run.number)
    if rows.late:
        yield f"Includes {count(rows.late, 'row')} that arrived after an earlier window was read."
    if rows.retried:
        yield f"Includes {count(rows.retried, 'row')} taken again from the run before."


def closing_notes(store: Store, run: StoredRun, report: Report) -> Iterator[str]:
    """Which rows the next run takes again, and which are given up. Only a run that closes its window decides that."""
    rows = windows.carried(store, run.number)
    if rows.to_retry:
        yield f"The next run takes {count(rows.to_retry, 'row')} with an error again."
    if rows.given_up:
        cause = f"a row gets {limits.ROW_ATTEMPTS} attempts, or one if it cannot be read"
        yield f"No later run takes {count(rows.given_up, 'row')} with an error again: {cause}."
    if not is_undecided(report):
        return
    undecided = "A gate has not passed in this incomplete run"
    if rows.sound_to_retry:
        yield f"{undecided}, so the next run also takes {count(rows.sound_to_retry, 'row')} without an error again."
    if rows.sound_given_up:
        left, cause = count(rows.sound_given_up, "row"), f"a row is in {limits.ROW_ATTEMPTS} runs at most"
        yield f"{undecided}, but no later run takes {left} without an error again: {cause}."
