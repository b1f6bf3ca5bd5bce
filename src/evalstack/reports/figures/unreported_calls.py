"""Figures that rest on calls which a target never reported.

One output cannot tell: an agent may leave `tool_calls` out where it called nothing. All of a run's outputs can.
"""

from collections.abc import Sequence

from evalstack.core.messages.made_calls import reports_calls
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredStep
from evalstack.registry.run_data import results


def on_unreported_calls(store: Store, steps: Sequence[StoredStep]) -> set[int]:
    """The ids of the steps that read such calls, and of all that read those steps."""
    targets = {step.target: step for step in steps if not step.metric}
    asked = {step.settings.name: (step.target, *_fields_of_calls(step)) for step in steps if step.settings.needs_calls}
    silent = {each for each in set(asked.values()) if _is_silent(store, targets[each[0]], *each[1:])}
    found = {name for name, each in asked.items() if each in silent}
    while readers := {step.settings.name for step in steps if found.intersection(step.settings.after)} - found:
        found |= readers
    return {step.id for step in steps if step.settings.name in found}


def _fields_of_calls(step: StoredStep) -> tuple[str, str]:
    """A metric's `fields` may name others than the usual ones."""
    calls, log = (step.settings.inputs.get(name, ("field", name))[1] for name in ("tool_calls", "messages"))
    return calls, log


def _is_silent(store: Store, target: StoredStep, calls: str, log: str) -> bool:
    has_answered = False
    for row in results.every_output(store, target.id):
        if row.fields and reports_calls(row.fields, calls, log):
            return False
        has_answered |= bool(row.fields)
    return has_answered
