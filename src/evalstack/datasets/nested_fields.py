"""Fields that `fields` takes from within a column. A path that leads nowhere must not read as a blank answer."""

from collections.abc import Mapping
from typing import Any

from evalstack.core.cases import HELD_ERROR, UNRECORDED, Fields, as_list, as_text, excerpt, is_blank
from evalstack.core.errors import CaseError
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.json_paths import steps, value_at, values_along
from evalstack.core.messages.endings import refuse_bad_ending
from evalstack.core.messages.failures import has_no_answer, reported_error
from evalstack.core.secrecy.redaction import masked
from evalstack.datasets.columns import Columns

_NOWHERE = object()


class NestedFields:
    """Follows one scan's rows."""

    def __init__(self, columns: Columns, explicit: Mapping[str, str]) -> None:
        self._paths = {field: path for field, path in columns.nested.items() if field in explicit}
        self.unreached = set(self._paths)  # the fields whose path no row has had so far

    def observe(self, row: Mapping[str, Any], case: dict[str, Any]) -> None:
        """Note the paths that a row has and, in `case`, what stands in place of its answer."""
        for field, path in self._paths.items():
            head, _, key = path.partition(".")
            is_reached = field in case or value_at(structure(row.get(head)), key, _NOWHERE) is not _NOWHERE
            if is_reached:
                self.unreached.discard(field)
            if field != "output" or not _is_unanswered(case) or is_blank(row.get(head)):
                continue
            if error := self._error_within(values_along(structure(row[head]), key)):
                case[HELD_ERROR] = masked(error)
            elif not is_reached:
                case[UNRECORDED] = f"The row has no `{path}`. Its `{head}` is `{excerpt(masked(as_text(row[head])))}`."

    def _error_within(self, holders: list[Any]) -> str | None:
        scored = [steps(path)[-1] for path in self._paths.values()]
        for holder in holders:
            if error := reported_error(holder, scored):
                return error
            try:
                refuse_bad_ending(holder, is_empty=True, scored=scored)
            except CaseError as ending:
                return str(ending)
        return None


def _is_unanswered(case: Fields) -> bool:
    return has_no_answer(
        {
            "output": "" if case.get("output") is None else case["output"],
            "tool_calls": as_list(structure(case.get("tool_calls"))),
        }
    )
