"""What is said of a run that does not match its seal."""

from collections.abc import Sequence

from evalstack.core.errors import invalid
from evalstack.registry.records import StoredRun
from evalstack.registry.seals.checker import Fault, in_brief


def altered_note(faults: Sequence[Fault]) -> str:
    """The warning that goes with anything that is shown of an altered run."""
    what = f"This run is not genuine, and its report and scores may disagree: {in_brief(faults)}."
    return f"{what} See `evalstack verify`."


def refuse_altered(run: StoredRun, faults: Sequence[Fault], use: str) -> None:
    """Raise InvalidInput if there are faults. `use` completes "it cannot be"."""
    if faults:
        what = f"This run is not genuine, so it cannot be {use}: {in_brief(faults)}."
        raise invalid(run.id, what, "Name another run, or restore the store from a backup.")
