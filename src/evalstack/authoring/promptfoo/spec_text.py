"""How the imported metrics and notes are written into a spec."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import orjson
from ruamel.yaml import YAML

from evalstack.authoring.promptfoo.assertions import Check
from evalstack.core.json_values.jsontext import dumps


@dataclass
class ImportedMetric:
    """One metric of the new spec, with its value for each case that it checks."""

    id: str
    check: Check
    gated: bool
    is_in_spec: bool  # its value names an environment variable, which a data file cannot
    values: dict[int, Any] = field(default_factory=dict)  # by case

    def options(self, cases: list[dict[str, Any]], targets: Iterable[str]) -> dict[str, Any]:
        """A value that all cases share is written into the spec. Any other goes into a column."""
        check, column = self.check, f"for_{self.id}"
        options: dict[str, Any] = {"id": self.id, **check.options}
        options |= dict(zip("ab", targets, strict=True)) if check.metric == "pairwise" else {}
        everywhere, texts = len(self.values) == len(cases), set(map(dumps, self.values.values()))
        is_literal = not any(mark in min(texts) for mark in ("{{", "{%", "${"))
        if self.is_in_spec or (everywhere and len(texts) == 1 and is_literal and check.slot != "reference"):
            options |= {check.slot: check.value} if check.slot else {}
            check = check._replace(slot=None)
            if everywhere:
                return options
        for number, value in self.values.items():
            cases[number][column] = value if check.slot else True
        if check.slot == "reference":
            options["fields"] = options.get("fields", {}) | {"reference": column}
        elif check.slot:
            options[check.slot] = f"{{{{ {column} }}}}"
        return options | ({} if everywhere else {"when": f"{column} is not none"})


def as_comment(note: str) -> str:
    """YAML refuses control characters even in a comment."""
    return f"# {''.join(filter(str.isprintable, ' '.join(note.split())))}\n"


def as_yaml(spec: dict[str, Any]) -> str:
    """The text of a spec."""
    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 120
    yaml.dump(orjson.loads(dumps(spec)), text)  # as plain values, none of them shared
    return text.getvalue()
