"""A spec's metric as it was written, and variants of it that are read from YAML just as the spec's own are."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from io import StringIO
from pathlib import Path
from typing import Any, Self

import orjson
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from evalstack.core.disk.yamltext import parse_yaml, read_yaml
from evalstack.core.json_values.jsontext import encode
from evalstack.specs.checker import VARIABLE, Checker, Place
from evalstack.specs.entries import MAIN_VALUE, Entry, holds_bare_rubric, name_and_options, read_entry
from evalstack.specs.names import SpecNames
from evalstack.specs.wiring import WiredMetric, Wiring


@dataclass(frozen=True)
class WrittenMetric:
    """A metric's options as YAML has them: names of models and prompts, and `${NAME}`, still stand as such."""

    kind: str
    options: Mapping[str, Any]
    use: str | None = None  # the shared judge that the spec names
    file: Path | None = None  # of that judge
    overridden: frozenset[str] = field(default_factory=frozenset)  # the options that stand beside `use`

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """With other options. None removes one."""
        options = {name: value for name, value in {**self.options, **changes}.items() if value is not None}
        return replace(self, options=options)

    def as_yaml(self) -> str:
        return dumped({self.kind: styled(dict(self.options))})


@dataclass(frozen=True)
class Variants:
    """Makes variants of the metrics of a spec that has been loaded."""

    names: SpecNames
    wiring: Wiring
    entries: dict[str, Entry]
    top: Place

    def written(self, metric_id: str) -> WrittenMetric:
        """One of the spec's metrics, with the options of its file and of the spec together."""
        entry = self.entries[metric_id]
        layer, index = entry.place.location[:2]
        listed = self.top.document.data[layer]
        given = listed[int(index)] if isinstance(listed, list) else listed
        use, file, beside = None, None, {}
        if isinstance(given, dict) and "use" in given:
            beside = {name: value for name, value in given.items() if name != "use"}
            use = str(Checker().adopt(parse_yaml(dumped({"use": given["use"]}), "use"))[1]["use"])
            file = self.names.workspace.shared("judges").get(use)
            content = read_yaml(file).data if file else use  # a built-in judge needs no file
            given = {"rubric": content} if holds_bare_rubric(content) else content
        parts = name_and_options(given, entry.place, Checker())
        assert parts and entry.metric, "the spec was loaded"
        main = entry.metric.main_option or MAIN_VALUE
        options = {main if name == MAIN_VALUE else name: value for name, value in parts[1].items()}
        return WrittenMetric(str(parts[0]), {"id": metric_id} | options | beside, use, file, frozenset(beside))

    def wired(self, written: WrittenMetric, source: str) -> WiredMetric:
        """Raises InvalidInput, which names `source` as the place, where the options do not fit together."""
        checker = self.names.checker
        checker.problems.clear()
        place, given = checker.adopt(parse_yaml(written.as_yaml(), source))
        entry = read_entry(given, "judge", place, self.names, checker)
        wired = self.wiring.wire((self.entries | {entry.id: entry}).values() if entry else [])
        checker.problems[:] = [replace(problem, where=source) for problem in checker.problems]
        checker.finish()
        return next(each for each in wired if entry and each.id == entry.id)


def literal(text: str) -> str:
    """Text from a case or a model, written so that `${NAME}` in it is not filled in from the environment."""
    return VARIABLE.sub(lambda found: f"${found[0]}", text)


def styled(value: Any) -> Any:
    """Plain values, in which a text of several lines is written as a block."""
    if isinstance(value, dict):
        return {_key(str(name)): styled(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(styled, value))
    if isinstance(value, str):
        is_block = "\n" in value and value.replace("\n", "").isprintable() and not value[0].isspace()
        return LiteralScalarString(value) if is_block else str(value)
    return orjson.loads(encode(value))


def _key(name: str) -> str | int:
    """The levels of a scale need no quotes."""
    return int(name) if name.isdecimal() and str(int(name)) == name else name


def dumped(values: Any) -> str:
    """YAML in the layout of the docs."""
    yaml, text = YAML(), StringIO()
    yaml.width = 120
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(values, text)
    return text.getvalue()
