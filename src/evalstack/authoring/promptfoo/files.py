"""A configuration's references: `file://` and `$ref`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalstack.authoring.promptfoo import nunjucks
from evalstack.authoring.promptfoo.sheet_rows import as_test
from evalstack.authoring.promptfoo.summary import Summary
from evalstack.core import limits
from evalstack.core.cases import as_text
from evalstack.core.disk.files import read_text
from evalstack.core.disk.yamltext import read_yaml
from evalstack.core.errors import InvalidInput, Problem
from evalstack.core.json_values.json_paths import value_at
from evalstack.core.secrecy.secret_names import names_a_secret
from evalstack.datasets.readers.files import files_matching, read_file
from evalstack.datasets.source import Source
from evalstack.specs.names import path_from

_CODE = re.compile(r"\.(js|cjs|mjs|ts|py|rb)(:[\w.]+)?$")


class Config:
    """A configuration with its references resolved, and the summary of what could not be carried over."""

    def __init__(self, path: Path) -> None:
        self.folder, self.document = path.parent, read_yaml(path)
        self.summary = Summary()
        for problem in self.document.problems:
            self.leave_out(problem.where, problem.what)
        self._references = limits.YAML_ALIAS_VALUES // 10
        self.data: dict[str, Any] = self._resolved(self.document.data)
        self._defaults: dict[str, str] = {}
        for name, value in (self.data.get("env") or {}).items():
            if names_a_secret(name) or "}" in as_text(value) or "@" in as_text(value):
                self.leave_out("env", f"{name} is not copied. Set it in .env.")
            else:
                self._defaults[name] = as_text(value)
        for name in self._defaults:
            if not re.search(rf"env\W+{re.escape(name)}\W*\}}", self.document.text):
                self.leave_out("env", f"{name} is not copied. Set it in .env.")

    def with_variables(self, value: Any) -> Any:
        return nunjucks.with_variables(value, self._defaults)

    def leave_out(self, where: str, what: str) -> None:
        self.summary.leave_out(where, what)

    def unknown_keys(self, where: str, given: dict[str, Any], known: set[str]) -> None:
        for key in sorted(given.keys() - known, key=str):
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
        return [as_test(row.values) if row.is_text else row.values for row in rows if not isinstance(row, Problem)]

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
