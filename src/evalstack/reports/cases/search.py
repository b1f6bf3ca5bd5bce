"""Which cases of a run hold a text.

It is matched here and not in SQL, where letter case is known for ASCII alone or by the server's locale, and where the
keys of the stored JSON would match too.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import orjson

from evalstack.core.cases import MEASURED
from evalstack.core.json_values.jsontext import dumps
from evalstack.core.overlay import OF_ONE_ANSWER
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun, StoredStep, target_steps
from evalstack.registry.run_data import browsing
from evalstack.registry.run_data.results import Slot
from evalstack.reports.report import Report

_NOT_SAID = frozenset({*MEASURED, "tools"})  # in a target's output


def holding(store: Store, run: StoredRun, steps: Sequence[StoredStep], text: str) -> Callable[[Slot], bool]:
    """A test of whether a slot has the text, in any letter case: in its id, its fields, an output or an error."""
    needle, called = _Needle(text), target_steps(steps)
    replaced = OF_ONE_ANSWER if all(step.target in called for step in steps) else ()
    positions = {
        position
        for position, case_id, fields in browsing.case_texts(store, run.number)
        if needle.folded in case_id.casefold() or needle.is_in_json(fields, replaced)
    }
    outputs = browsing.output_texts(store, [step.id for step in called.values()])
    slots = {(position, trial) for position, trial, fields in outputs if needle.is_in_json(fields, _NOT_SAID)}
    errors = browsing.error_texts(store, _with_errors(run, steps))
    slots |= {(position, trial) for position, trial, message in errors if needle.folded in message.casefold()}
    return lambda slot: slot[0] in positions or slot in slots


def _with_errors(run: StoredRun, steps: Sequence[StoredStep]) -> list[StoredStep]:
    """Without the metrics that are known to have none, whose scores would be read for nothing."""
    report = Report.frozen_in(run)
    faultless = {(each.metric, each.target) for each in report.results if not each.errors} if report else set()
    return [step for step in steps if (step.metric, step.target) not in faultless]


class _Needle:
    def __init__(self, text: str) -> None:
        self.folded = text.casefold()
        self._escaped = dumps(self.folded)[1:-1]

    def is_in_json(self, stored: str | None, ignored: Collection[str]) -> bool:
        if not stored or self._escaped not in stored.casefold():  # most rows are not parsed
            return False
        for name, value in orjson.loads(stored).items():  # noqa: SIM110  A generator would double the time.
            if name not in ignored and self._is_in(value):
                return True
        return False

    def _is_in(self, value: Any) -> bool:
        if isinstance(value, str):
            return self.folded in value.casefold()
        if isinstance(value, dict | list):
            return any(map(self._is_in, value.values() if isinstance(value, dict) else value))
        return type(value) in (int, float) and self.folded in str(value)
