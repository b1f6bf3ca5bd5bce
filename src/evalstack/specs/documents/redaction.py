"""A spec's text as it is stored: without secrets, however they were written, and without its inline cases."""

import re
from collections.abc import Iterator

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from evalstack.core.disk.yamltext import Document
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.secret_names import names_a_secret
from evalstack.specs.checker import INLINE_CASES, VARIABLE

_COMMENTED_OUT = re.compile(r"(?<![^\s])#.*")
_SETTING = re.compile(r"([\w-]+)([\"']?\s*[:=]\s*)(?![\"']?\$\{)[^,}\n]+")


def redacted(document: Document) -> str:
    """A spec's text with its secrets hidden and its inline cases replaced by their number."""
    text = document.text
    spans = set(_hidden(document.root, (), False)) if document.root else set()
    limit = len(text)
    for start, end, replacement in sorted(spans, reverse=True):
        if end <= limit:
            end_of_value = start + len(text[start:end].rstrip())  # the line breaks after it stay
            text = text[:start] + replacement + text[end_of_value:]
            limit = start
    return secrets.scrub(_COMMENTED_OUT.sub(lambda comment: _SETTING.sub(_hide_setting, comment[0]), text))


def _hide_setting(setting: re.Match[str]) -> str:
    return f"{setting[1]}{setting[2]}{secrets.HIDDEN}" if names_a_secret(setting[1]) else setting[0]


def _hidden(node: Node, location: tuple[str, ...], is_secret: bool) -> Iterator[tuple[int, int, str]]:
    span = node.start_mark.index, node.end_mark.index
    if isinstance(node, SequenceNode) and location in INLINE_CASES:
        yield *span, f' "{len(node.value)} inline cases, stored with the run"'
    elif isinstance(node, SequenceNode):
        for item in node.value:
            yield from _hidden(item, location, is_secret)
    elif isinstance(node, MappingNode):
        for key, item in node.value:
            is_name = location in (("models",), ("targets",), ("dataset", "fields"))
            hides = not is_name and (key.value == "headers" or names_a_secret(key.value))
            yield from _hidden(item, (*location, key.value), is_secret or hides)
    elif isinstance(node, ScalarNode) and is_secret:
        variable = VARIABLE.fullmatch(node.value.removeprefix("Bearer "))
        if not variable or variable[3]:
            yield *span, f'"{secrets.HIDDEN}"'
