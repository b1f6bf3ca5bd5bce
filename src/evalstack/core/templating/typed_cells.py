"""Cells such as `2` and `FALSE`, which stay text until a template or a condition uses them as values."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from jinja2 import nodes

from evalstack.core.cases import FIELDS, as_typed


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


def as_cell(value: Any) -> Any:
    """A `TypedCell` for text that spells a number or a boolean. Any other value is returned as it is."""
    return value if as_typed(value) is value else TypedCell(value)


def typed_names_in(tree: nodes.Template) -> frozenset[str]:
    """The columns that a template uses as numbers or as flags. A field such as `reference` is always text."""
    return numeric_names_in(tree).union(_flags_in(tree)).difference(set(FIELDS) - {"trial"})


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


def _flags_in(tree: nodes.Template) -> Iterator[str]:
    """A name that decides on its own use is no flag: `{% if hint %}{{ hint }}{% endif %}` asks if there is one."""
    for choice in tree.find_all((nodes.If, nodes.CondExpr)):
        assert isinstance(choice, nodes.If | nodes.CondExpr)
        branches = list(choice.iter_child_nodes(exclude=("test", "elif_")))
        within = (node for branch in branches for node in (branch, *branch.find_all(nodes.Name)))
        used = {node.name for node in within if isinstance(node, nodes.Name)}
        yield from (name for name in _tested(choice.test) if name not in used)
    for output in tree.find_all(nodes.Output):
        for printed in output.nodes:  # `hint or "none"` is a default, and no verdict
            yield from _tested(printed) if isinstance(printed, nodes.Not | nodes.And) else ()


def _tested(test: nodes.Node) -> Iterator[str]:
    if isinstance(test, nodes.Name):
        yield test.name
    elif isinstance(test, nodes.Not | nodes.And | nodes.Or):
        for part in test.iter_child_nodes():
            yield from _tested(part)
