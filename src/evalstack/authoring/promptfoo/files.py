"""A configuration's references: `file://` and `$ref`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalstack.core import limits
from evalstack.core.errors import InvalidInput, Problem
from evalstack.core.files import read_text
from evalstack.core.paths import value_at
from evalstack.core.yamltext import read_yaml
from evalstack.datasets.readers.files import files_matching, read_file
from evalstack.datasets.source import Source
from evalstack.specs.names import path_from

_CODE = re.compile(r"\.(js|cjs|mjs|ts|py|rb)(:[\w.]+)?$")
_CELL = re.compile(r"(?P<type>(not-)?[a-z][a-z-]+)(\((?P<threshold>[\d.]+)\))?(:(?P<value>.*))?", re.DOTALL)
_CELL_TYPES = re.compile(
    r"(not-)?(equals|i?contains(-any|-all|-json)?|starts-with|regex|is-json|levenshtein|rouge-n|bleu|similar|llm-rubric|grade"
    r"|g-eval|factuality|answer-relevance|context-\w+|latency|cost|python|javascript|fn|eval|webhook)"
)


class Config:
    def __init__(self, path: Path) -> None:
        self.folder, self.document = path.parent, read_yaml(path)
        self.left_out = [str(problem) for problem in self.document.problems]
        self._references = limits.YAML_ALIAS_VALUES // 10
        self.data: dict[str, Any] = self._resolved(self.document.data)

    def leave_out(self, where: str, what: str) -> None:
        self.left_out.append(f"{where}: {what}")

    def unknown_keys(self, where: str, given: dict[str, Any], known: set[str]) -> None:
        for key in given.keys() - known:
            self.leave_out(where, f"`{key}` has no counterpart.")

    def contents(self, reference: str, where: str) -> list[Any]:
        """Of each file that a `file://` names: parsed if it is data, else its text."""
        pattern = reference.removeprefix("file://")
        if _CODE.search(pattern) or "://" in pattern:
            self.leave_out(where, f"{pattern} is code or a remote source, which cannot be converted.")
            return []
        try:
            path_from(self.folder, pattern)
            return [self._content(file) for file in files_matching(self.folder, pattern)]
        except InvalidInput as error:
            self.leave_out(where, f"{pattern} is missing or unreadable. {error.problems[0].what}")
            return []

    def listed(self, given: Any, where: str) -> Iterator[Any]:
        """The items of a list, any of which may be a file of further items."""
        for item in given if isinstance(given, list) else [] if given is None else [given]:
            if isinstance(item, str) and (item.startswith("file://") or (where == "tests" and "." in item)):
                for content in self.contents(item, where):
                    yield from content if isinstance(content, list) else [content]
            else:
                yield item

    def _content(self, file: Path) -> Any:
        if file.suffix.lower() in (".yaml", ".yml", ".json"):
            return self._resolved(read_yaml(file).data)
        if file.suffix.lower() not in (".csv", ".jsonl", ".xlsx"):
            return read_text(file, limits.FIELD_CHARACTERS).strip()
        rows = list(read_file(file, Source(path=file.name)))
        if problems := [row for row in rows if isinstance(row, Problem)]:
            raise InvalidInput(*problems)
        return [_test_of_row(row.values) if row.is_text else row.values for row in rows if not isinstance(row, Problem)]

    def _resolved(self, value: Any, within: tuple[str, ...] = ()) -> Any:
        """`within` has the references that led here, so that a ring of them ends at once."""
        if isinstance(value, list):
            return [self._resolved(item, within) for item in value]
        if not isinstance(value, dict) or str(value.get("type")).endswith("-json"):  # a schema's `$ref` is its own
            return value
        if "$ref" not in value:
            return {key: self._resolved(item, within) for key, item in value.items()}
        self._references -= 1
        reference = str(value["$ref"])
        found = value_at(self.document.data, reference.removeprefix("#/").replace("/", "."))
        if found is None or reference in within or len(within) > limits.NESTING or self._references < 0:
            self.leave_out("$ref", f"{reference} cannot be resolved.")
            return {}
        return self._resolved(found, (*within, reference))


def _test_of_row(row: dict[str, str]) -> dict[str, Any]:
    row = {name: str(cell) for name, cell in row.items()}  # YAML has no form for a workbook's own kind of text
    test: dict[str, Any] = {"vars": {name: cell for name, cell in row.items() if not name.startswith("__")}}
    test["assert"] = [
        _assertion_of_cell(cell) for name, cell in row.items() if re.fullmatch(r"__expected\d*", name) and cell.strip()
    ]
    return test | {
        name[2:]: cell for name, cell in row.items() if name.startswith("__") and "expected" not in name and cell
    }


def _assertion_of_cell(cell: str) -> dict[str, Any]:
    found = _CELL.fullmatch(cell)
    if (
        not found
        or not _CELL_TYPES.fullmatch(found["type"])
        or (found["value"] is None and "-" not in cell and "(" not in cell)
    ):
        return {"type": "equals", "value": cell}
    kind = {"grade": "llm-rubric"}.get(found["type"], found["type"])
    threshold = float(found["threshold"]) if found["threshold"] else 0.8 if kind == "similar" else None
    return {"type": kind, "value": (found["value"] or "").strip() or None, "threshold": threshold}
