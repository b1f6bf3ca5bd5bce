"""What a `when` says of a case while some of the names that it reads are left open."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

from jinja2 import nodes

from evalstack.core.cases import Fields
from evalstack.core.errors import CaseError
from evalstack.core.templating import templates


@dataclass(frozen=True)
class _Term:
    """A part of a condition that has no `and`, `or` or `not` at its top."""

    names: frozenset[str]
    holds: Callable[[Fields], bool]


@dataclass(frozen=True)
class _Not:
    part: "_Term | _Not | _Joined"


@dataclass(frozen=True)
class _Joined:
    settling: bool  # the value of one part that settles the whole: False for `and`, True for `or`
    parts: tuple["_Term | _Not | _Joined", ...]


def can_hold(condition: str, variables: Fields, open_names: Collection[str]) -> bool:
    """False only where the condition fails whatever the values of `open_names` are."""
    return truth_of(condition, variables, open_names) is not False


def truth_of(condition: str, variables: Fields, open_names: Collection[str]) -> bool | None:
    """Whether the condition holds, or None where that depends on the values of `open_names`."""
    return _value(_parsed(condition), variables, open_names)


@lru_cache(maxsize=1024)
def _parsed(condition: str) -> _Term | _Not | _Joined:
    return _split(templates.condition_tree(condition))


def _split(node: nodes.Expr) -> _Term | _Not | _Joined:
    if isinstance(node, nodes.And | nodes.Or):
        return _Joined(isinstance(node, nodes.Or), (_split(node.left), _split(node.right)))
    if isinstance(node, nodes.Not):
        return _Not(_split(node.node))
    names = frozenset(name.name for name in (node, *node.find_all(nodes.Name)) if isinstance(name, nodes.Name))
    return _Term(names, templates.as_condition(node))


def _value(part: _Term | _Not | _Joined, variables: Fields, open_names: Collection[str]) -> bool | None:
    """In three-valued logic, where None is unknown."""
    if isinstance(part, _Joined):
        values = [_value(each, variables, open_names) for each in part.parts]
        if part.settling in values:
            return part.settling
        return None if None in values else not part.settling
    if isinstance(part, _Not):
        value = _value(part.part, variables, open_names)
        return None if value is None else not value
    try:
        return part.holds(variables) if part.names.isdisjoint(open_names) else None
    except CaseError:
        return None


def paths_in(condition: str) -> list[tuple[str, ...]]:
    """Each name that a condition reads, with the keys by which it reaches into it: `a.b[0]` gives a, b and 0."""
    return list(_paths_within(templates.condition_tree(condition)))


def _paths_within(node: nodes.Node) -> Iterator[tuple[str, ...]]:
    if path := _path_of(node):
        yield path
        return
    for child in node.iter_child_nodes():
        yield from _paths_within(child)


def _path_of(node: nodes.Node) -> tuple[str, ...] | None:
    match node:
        case nodes.Name(name=name):
            return (name,)
        case (
            nodes.Getattr(node=holder, attr=key)
            | nodes.Getitem(node=holder, arg=nodes.Const(value=key))
            | nodes.Call(node=nodes.Getattr(node=holder, attr="get"), args=[nodes.Const(value=key), *_])
        ):
            return (*path, str(key)) if (path := _path_of(holder)) else None
    return None
