"""YAML 1.2 as plain values, with the line of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import Node, ScalarNode

from evalstack.core import limits
from evalstack.core.cases import spelled
from evalstack.core.disk.files import read_text, shown
from evalstack.core.errors import Problem, invalid
from evalstack.core.json_values.jsontext import without_surrogates

Location: TypeAlias = Sequence[str | int]

_CORE_TAGS = {"null", "bool", "int", "float"}
_UNQUOTED_TEMPLATE = "Put the template in quotes: YAML reads a leading { as a mapping."


@dataclass(frozen=True, eq=False)
class Document:
    """A YAML file's values, which can each be traced to its line."""

    name: str
    text: str
    root: Node | None
    data: Any
    problems: tuple[Problem, ...]  # those that leave the rest readable, such as a repeated key

    def where(self, location: Location = ()) -> str:
        return f"{self.name}:{self.line(location)}"

    def line(self, location: Location) -> int:
        """Of the value at `location`, or of the nearest value around it."""
        node, line = self.root, 0
        for part in location:
            if node and _kind(node) == "sequence" and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
            elif node and _kind(node) == "mapping":
                for key, value in node.value:
                    if key.value == str(part):
                        node, line = value, key.start_mark.line
                        break
        return line + 1


def read_yaml(path: Path) -> Document:
    """Read a YAML file. Raises InvalidInput, with the line, where it cannot be read."""
    return parse_yaml(read_text(path, limits.SPEC_BYTES), shown(path))


def parse_yaml(text: str, name: str) -> Document:
    """Parse YAML text, which errors call by `name`."""
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = limits.NESTING
    try:
        root = yaml.compose(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        if isinstance(error, MaxDepthExceededError):
            raise invalid(f"{name}:{mark.line + 1}", limits.TOO_DEEP) from None
        what = f"This is not valid YAML: {error.problem or error.context}."
        fix = "Indent with spaces, and put quotes around text that holds `: ` or starts with a sign."
        raise invalid(f"{name}:{mark.line + 1}", what, fix) from None
    except KeyError:  # the parser has no rules for that version
        raise invalid(name, "The `%YAML` line names an unknown version.", "Remove it.") from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        raise invalid(name, f"This is not valid YAML: {str(error).splitlines()[0]}.") from None
    return _document(yaml, name, text, root)


def parse_yaml_data(text: str, name: str) -> Document:
    """As `parse_yaml`, but quickly enough for a file of cases. Its nodes may be of another library's classes."""
    from evalstack.core.disk.compiled_yaml import composed

    root = composed(text)
    return parse_yaml(text, name) if root is None else _document(YAML(typ="safe", pure=True), name, text, root)


def _document(yaml: YAML, name: str, text: str, root: Node | None) -> Document:
    builder = _Builder(yaml, name, len(text) + limits.YAML_ALIAS_VALUES)
    data = None if root is None else builder.build(root, 0)
    return Document(name, text, root, data, tuple(builder.problems))


def _kind(node: Any) -> str:
    """`scalar`, `sequence` or `mapping`, for the nodes of either parser."""
    return str(node.id)


class _Builder:
    def __init__(self, yaml: YAML, name: str, allowance: int) -> None:
        self.yaml, self.name, self.allowance = yaml, name, allowance
        self.problems: list[Problem] = []

    def build(self, node: Node, depth: int) -> Any:
        self.allowance -= 1 + len(node.value) // 100
        if self.allowance < 0:
            raise invalid(self._where(node), f"Aliases expand to over {limits.YAML_ALIAS_VALUES:,} values.")
        if depth > limits.NESTING:
            raise invalid(self._where(node), limits.TOO_DEEP)
        if _kind(node) == "scalar":
            return self._scalar(node)
        if _kind(node) == "sequence":
            return [self.build(item, depth + 1) for item in node.value]
        return self._mapping(node, depth)

    def _mapping(self, node: Node, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if _kind(key) != "scalar":
                raise invalid(self._where(key), "A key must be plain text.", _UNQUOTED_TEMPLATE)
            value = self.build(item, depth + 1)
            if str(key.tag).endswith(":merge"):
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise invalid(self._where(key), "`<<` merges mappings only.")
                    merged = base | merged
            elif key.value in own:
                self.problems.append(Problem(self._where(key), f"`{key.value}` is given twice.", "Keep one."))
            else:
                own[without_surrogates(key.value)] = value
        return merged | own

    def _scalar(self, node: Node) -> Any:
        text = without_surrogates(node.value)  # joins the pairs in which JSON escapes an emoji
        if str(node.tag).rpartition(":")[2] not in _CORE_TAGS:
            return text
        try:
            value = self.yaml.constructor.construct_non_recursive_object(ScalarNode(node.tag, node.value))
        except (YAMLError, ValueError, KeyError, IndexError):
            return text
        return spelled(value, text) if type(value) in (int, float) and str(value) != text else value

    def _where(self, node: Node) -> str:
        return f"{self.name}:{node.start_mark.line + 1}"
