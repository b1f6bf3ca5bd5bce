"""Cells such as `2` and `FALSE`, which stay text until a template or a condition uses them as values."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jinja2 import nodes

from evalstack.core.cases import FIELDS, as_typed

# In place of Jinja2's, which hold only for the constants themselves.
BOOLEAN_TESTS: dict[str, Callable[[Any], bool]] = {
    "true": lambda value: as_typed(value) is True,
    "false": lambda value: as_typed(value) is False,
}


def _typed_operator(operation: Callable[[Any, Any], Any]) -> Any:
    def apply(cell: str, other: Any) -> Any:
        plain = str.__str__(cell)
        if isinstance(other, str) and not isinstance(other, TypedCell):
            return operation(plain, other)
        return operation(as_typed(plain), as_typed(str.__str__(other)) if isinstance(other, TypedCell) else other)

    return apply


class TypedCell(str):
    """Text that spells a number or a boolean: it is that value beside numbers, and itself beside text."""

    __hash__ = str.__hash__
    __eq__, __ne__ = _typed_operator(operator.eq), _typed_operator(operator.ne)
    __lt__, __le__ = _typed_operator(operator.lt), _typed_operator(operator.le)
    __gt__, __ge__ = _typed_operator(operator.gt), _typed_operator(operator.ge)
    __add__, __sub__ = _typed_operator(operator.add), _typed_operator(operator.sub)
    __mul__ = __rmul__ = _typed_operator(operator.mul)
    __truediv__, __mod__ = _typed_operator(operator.truediv), _typed_operator(operator.mod)
    __radd__ = _typed_operator(lambda cell, other: other + cell)
    __rsub__ = _typed_operator(lambda cell, other: other - cell)
    __rtruediv__ = _typed_operator(lambda cell, other: other / cell)

    def __bool__(self) -> bool:
        return bool(as_typed(str.__str__(self)))


class _OptionalCell(TypedCell):
    """That of a column of which a template asks whether it is there. `0` and `no` are."""

    def __bool__(self) -> bool:
        return True


def as_cell(value: Any, kind: type[TypedCell] = TypedCell) -> Any:
    """A `TypedCell` for text that spells a number or a boolean. Any other value is returned as it is."""
    return value if as_typed(value) is value else kind(value)


def cell_kinds_in(trees: Sequence[nodes.Template]) -> dict[str, type[TypedCell]]:
    """The columns that these templates use as numbers or as flags. A field such as `reference` is always text."""
    optional = {name for tree in trees for name in _optional_in(tree)}
    flags = {name for tree in trees for name in _flags_in(tree)}
    for assignment in (found for tree in reversed(trees) for found in reversed(list(tree.find_all(nodes.Assign)))):
        if isinstance(assignment.target, nodes.Name) and assignment.target.name in flags - optional:
            flags.update(_tested(assignment.node))
    typed = (flags - optional).union(*map(numeric_names_in, trees)) - (set(FIELDS) - {"trial"})
    return {name: _OptionalCell if name in optional else TypedCell for name in typed}


def numeric_names_in(tree: nodes.Template) -> frozenset[str]:
    """The names that are calculated with, converted to a number, or compared with anything but text."""
    groups = [
        [each.expr, *(operand.expr for operand in each.ops)]
        for each in tree.find_all(nodes.Compare)
        if each.ops[0].op not in ("in", "notin") or isinstance(each.ops[0].expr, nodes.Literal)
    ]
    groups += [[each.left, each.right] for each in tree.find_all(nodes.BinExpr) if each.operator not in ("and", "or")]
    groups += [[each.node] for each in tree.find_all(nodes.Filter) if each.node and each.name in ("int", "float")]

    def is_text(node: nodes.Node) -> bool:
        return any(
            isinstance(each, nodes.Const) and isinstance(each.value, str) for each in (node, *node.iter_child_nodes())
        )

    numeric = (node for group in groups if not any(map(is_text, group)) for node in group)
    return frozenset(node.name for node in numeric if isinstance(node, nodes.Name))


def _optional_in(tree: nodes.Template) -> Iterator[str]:
    """The names that decide on their own use, as in `{% if hint %}{{ hint }}{% endif %}`."""
    for choice in _choices_in(tree):
        branches = choice.iter_child_nodes(exclude=("test", "elif_"))
        within = (node for branch in branches for node in (branch, *branch.find_all(nodes.Name)))
        used = Counter(node.name for node in within if isinstance(node, nodes.Name))
        tested_again = Counter(name for inner in _choices_in(choice) for name in _tested(inner.test))
        yield from (name for name in _tested(choice.test) if used[name] > tested_again[name])


def _flags_in(tree: nodes.Template) -> Iterator[str]:
    tests = [choice.test for choice in _choices_in(tree)]
    tests += [test.node for test in tree.find_all(nodes.Test) if test.name in BOOLEAN_TESTS]
    printed = (node for output in tree.find_all(nodes.Output) for node in output.nodes)
    tests += [node for node in printed if isinstance(node, nodes.Not | nodes.And)]  # a printed `or` gives a default
    return (name for test in tests for name in _tested(test))


def _choices_in(node: nodes.Node) -> list[nodes.If | nodes.CondExpr]:
    return [*node.find_all(nodes.If), *node.find_all(nodes.CondExpr)]


def _tested(test: nodes.Node) -> Iterator[str]:
    if isinstance(test, nodes.Name):
        yield test.name
    elif isinstance(test, nodes.Not | nodes.And | nodes.Or):
        for part in test.iter_child_nodes():
            yield from _tested(part)
    elif isinstance(test, nodes.Filter) and test.node and test.name in ("default", "d"):
        yield from _tested(test.node)
