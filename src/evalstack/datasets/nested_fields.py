"""Fields that `fields` takes from within a column. A path that leads nowhere must not read as a blank answer."""

from collections.abc import Mapping
from typing import Any

from evalstack.core.cases import FAILURE, as_list, as_text, excerpt, is_blank
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.json_paths import value_at
from evalstack.core.secrecy.redaction import masked
from evalstack.datasets.columns import Columns

_NOWHERE = object()


class NestedFields:
    """Follows one scan's rows."""

    def __init__(self, columns: Columns, explicit: Mapping[str, str]) -> None:
        paths = {field: path for field, path in columns.mapping.items() if field in explicit}
        self._paths = {field: path for field, path in paths.items() if path not in columns.found}
        self.unreached = set(self._paths)  # the fields whose path no row has had so far

    def observe(self, row: Mapping[str, Any], case: dict[str, Any]) -> None:
        """Note the paths that a row has. Where it holds something else in place of its answer, `case` has failed."""
        for field, path in self._paths.items():
            head, _, key = path.partition(".")
            if field in case or value_at(structure(row.get(head)), key, _NOWHERE) is not _NOWHERE:
                self.unreached.discard(field)
            elif field == "output" and not is_blank(row.get(head)) and not as_list(structure(case.get("tool_calls"))):
                case[FAILURE] = f"The row has no `{path}`. Its `{head}` is `{excerpt(masked(as_text(row[head])))}`."
