"""What is said of a run that does not match its seal."""

from collections.abc import Iterable, Sequence

from evalstack.core.errors import invalid
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun
from evalstack.registry.seals.checker import Fault, in_brief
from evalstack.registry.seals.verification import check_run


def with_altered_reports(store: Store, listed: Iterable[StoredRun]) -> frozenset[str]:
    """The ids of the runs whose report, which is all that a list shows of a run, does not match its seal."""
    return frozenset(run.id for run in listed if run.report and check_run(store, run.number, only_scores=()).faults)


def altered_note(faults: Sequence[Fault]) -> str:
    """The warning that goes with anything that is shown of an altered run."""
    what = f"This run is not genuine, and its report and scores may disagree: {in_brief(faults)}."
    return f"{what} See `evalstack verify`."


def refuse_altered(run: StoredRun, faults: Sequence[Fault], use: str) -> None:
    """Raise InvalidInput if there are faults. `use` completes "it cannot be"."""
    if faults:
        what = f"This run is not genuine, so it cannot be {use}: {in_brief(faults)}."
        raise invalid(run.id, what, "Name another run, or restore the store from a backup.")
