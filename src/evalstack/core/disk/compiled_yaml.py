"""YAML's tree of nodes from libyaml, which is many times as fast as a parser in Python.

libyaml knows the syntax of YAML 1.1. It is given only text that means the same in 1.2, and it never reports a mistake:
what it refuses is left to the parser that knows 1.2.
"""

import re
from typing import Any

from ruamel.yaml.resolver import VersionedResolver
from yaml import MappingNode, ScalarNode, YAMLError
from yaml._yaml import CParser

from evalstack.core import limits

_PREFIX = "tag:yaml.org,2002:"
_READ_OTHERWISE = [  # one search for each is quicker than one for all
    re.compile(pattern)
    for pattern in (
        r"[\x85\u2028\u2029\ufeff]",  # line breaks in 1.1, and a mark that it drops from any line
        r"%(?<![^\r\n]%)",  # a directive
        r"&(?<![^\s\[{,:?]&)[\w-]+[?:%@`]",  # it would end the anchor's name early
        r"#(?:(?<=[|>]#)|(?<=[|>][-+\d]#)|(?<=[|>][-+\d]{2}#))",  # it would drop the text as a comment
    )
]


class _LeftAlone(Exception):
    """The text is for the other parser."""


class _Composer(CParser):
    """libyaml calls these methods for each node."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._rules, self._depth = VersionedResolver((1, 2)).versioned_resolver, 0

    def resolve(self, kind: type, value: str, implicit: tuple[bool, bool]) -> str:
        if kind is not ScalarNode:
            return _PREFIX + ("map" if kind is MappingNode else "seq")
        if not any(implicit):  # the tag `!` alone
            raise _LeftAlone
        for tag, pattern in self._rules.get(value[:1], ()) if implicit[0] else ():
            if pattern.match(value):
                return str(tag)
        return f"{_PREFIX}str"

    def descend_resolver(self, parent: object, index: object) -> None:
        self._depth += 1
        if self._depth >= limits.NESTING:  # it recurses in C, where going too deep would end the process
            raise _LeftAlone

    def ascend_resolver(self) -> None:
        self._depth -= 1


def composed(text: str) -> Any | None:
    """The root node of a text, or None where libyaml cannot be relied on for it."""
    if any(pattern.search(text) for pattern in _READ_OTHERWISE):
        return None
    try:
        return _Composer(text).get_single_node()
    except (YAMLError, ValueError, _LeftAlone):
        return None
