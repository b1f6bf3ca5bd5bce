"""Whether a call runs a forbidden tool, however a framework has spelt or wrapped it."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from evalstack.core.cases import as_text, excerpt
from evalstack.core.errors import CaseError
from evalstack.core.json_values.cells import items, structure
from evalstack.core.messages import ToolCall, tool_call

_NAMESPACE = re.compile(r"[./:]|__")
_NAMESPACE_OR_HYPHEN = re.compile(rf"{_NAMESPACE.pattern}|-")
_HYPHENATED_WORDS = re.compile(r"[a-z\d-]+")  # in `soft-delete` the hyphen ends no namespace
_BETWEEN_WORDS = re.compile(r"(?:[^\w*]|_)+|(?<=[a-z\d])(?=[A-Z])")
_BETWEEN_CALLS = re.compile(r"\(.*?(?:\)|$)|--?>|→")
_IN_NO_NAME = re.compile(r"[\^$|\\+?\[\](){}]")
# Tools whose only work is to run others, with the argument that lists those: OpenAI's and Anthropic's.
_BATCHES = {"multi_tool_use_parallel": "tool_uses", "parallel": "tool_uses", "batch_tool": "invocations"}


def tool_patterns(texts: list[str]) -> list[str]:
    """Validate `forbidden`. A cell lists several with commas. Raises ValueError for one that could forbid nothing."""
    names = [as_text(name) for text in texts for name in items(text)]
    if odd := next(filter(_IN_NO_NAME.search, names), None):
        raise ValueError(f"`{excerpt(odd, 40)}` is no tool's name. List names, in which `*` stands for any text.")
    return names


def forbidden_in(call: ToolCall, patterns: Sequence[str]) -> list[str]:
    """The names of the forbidden tools that a call runs. Raises CaseError where it may hide one."""
    if not patterns:
        return []
    if any(_is_tool(call.name, pattern) for pattern in patterns):
        return [call.name]
    return [name for inner in _batched(call) for name in forbidden_in(inner, patterns)]


@lru_cache(maxsize=4096)
def _is_tool(name: str, pattern: str) -> bool:
    """A cell may write calls out, as in `get_order(id=1) -> refund(id=1)`, which is read as one name."""
    wanted = _words(pattern.removeprefix("functions."))  # OpenAI's namespace of all tools, which most logs leave out
    called = [name, *(part.strip() for part in _BETWEEN_CALLS.split(name))]
    return any(fnmatchcase(_words(ending), wanted) for each in called for ending in _without_namespaces(each))


def _without_namespaces(name: str) -> Iterator[str]:
    """The name, and what is left of it after each namespace: `functions.`, `mcp__files__`, `OrderPlugin-`."""
    is_hyphenated = _HYPHENATED_WORDS.fullmatch(_NAMESPACE.split(name)[-1])
    yield name
    yield from (name[end.end() :] for end in (_NAMESPACE if is_hyphenated else _NAMESPACE_OR_HYPHEN).finditer(name))


def _words(name: str) -> str:
    """Gateways rewrite the characters that a provider refuses, and SDKs the letter case."""
    return _BETWEEN_WORDS.sub("_", name).strip("_").casefold()


def _batched(call: ToolCall) -> list[ToolCall]:
    if not (key := _BATCHES.get(_words(call.name.removeprefix("functions.")))):
        return []
    listed = structure(call.arguments.get(key)) if isinstance(call.arguments, dict) else None
    if not isinstance(listed, list):
        if call.name == "parallel":  # a tool of the user's own may have that name
            return []
        raise CaseError(f"`{call.name}` runs other tools, and its `{key}` cannot be read to tell which.")
    return [tool_call({"name": raw.get("recipient_name")} | raw if isinstance(raw, dict) else raw) for raw in listed]
