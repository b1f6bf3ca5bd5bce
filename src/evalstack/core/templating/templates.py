"""Jinja2 for prompts, options and conditions: sandboxed, strict about unknown names, rendered once."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.environment import TemplateExpression
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evalstack.core.cases import Fields, as_text
from evalstack.core.errors import CaseError, describe
from evalstack.core.messages import as_transcript, read_messages
from evalstack.core.secrecy.redaction import with_texts
from evalstack.core.templating.typed_cells import BOOLEAN_TESTS, TypedCell, as_cell, cell_kinds_in, numeric_names_in

_ONE_EXPRESSION = re.compile(r"\s*\{\{-?((?:(?!\}\}|\{\{).)*?)-?\}\}\s*", re.DOTALL)
_ROLE_LINE = re.compile(r"^--- *(system|user|assistant) *---[ \t]*\n", re.MULTILINE)


class _Absent(jinja2.StrictUndefined):
    """A field that one case lacks can be asked about, but not used."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


def fence(value: Any, tag: str) -> str:
    """Mark text off as data, between tags that the text itself cannot close."""
    text, name, number = _printed(value), tag, 1
    taken = set(re.findall(rf"<\s*/\s*({re.escape(tag)}[-\d]*)", text.lower()))
    while name in taken:
        number += 1
        name = f"{tag}-{number}"
    return f"<{name}>\n{text}\n</{name}>"


def _printed(value: Any) -> str:
    return as_text(_settled(value))


def _settled(value: Any) -> Any:
    """As plain data: a filter such as `map` is lazy, and an unknown name may stand within a list."""
    if isinstance(value, jinja2.Undefined):
        return str(value)  # printing raises, with the name
    if isinstance(value, dict):
        return {key: _settled(item) for key, item in value.items()}
    return list(map(_settled, value)) if isinstance(value, list | tuple | Iterator) else value


@cache
def _environment(includes: tuple[tuple[str, str], ...] = ()) -> ImmutableSandboxedEnvironment:
    environment = ImmutableSandboxedEnvironment(
        undefined=_Absent,
        finalize=_printed,
        trim_blocks=True,
        lstrip_blocks=True,
        loader=jinja2.DictLoader(dict(includes)),
    )
    environment.filters["fence"] = fence
    environment.filters["transcript"] = lambda log: as_transcript(read_messages(_settled(log)))
    environment.filters["tojson"] = _to_json
    environment.tests.update(BOOLEAN_TESTS)
    del environment.filters["random"], environment.globals["lipsum"]  # a version must fix what is rendered
    return environment


def _to_json(value: Any, indent: int | None = None) -> str:
    """Jinja2's own filter escapes for HTML, and would show a model `\\u003c` for `<`."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=str)


@lru_cache(maxsize=1024)
def _template(source: str, includes: tuple[tuple[str, str], ...] = ()) -> jinja2.Template:
    return _environment(includes).from_string(source)


@lru_cache(maxsize=1024)
def _expression(source: str) -> Callable[..., Any]:
    return _environment().compile_expression(source, undefined_to_none=False)


def _parse(source: str) -> nodes.Template:
    try:
        _environment().compile(source)  # parsing alone lets unknown filters pass
        return _environment().parse(source)
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"The template is not valid Jinja2: {error.message} (its line {error.lineno}).") from None
    except (RecursionError, SyntaxError, MemoryError):
        raise ValueError("The template is nested too deeply.") from None
    except Exception as error:  # constant expressions are evaluated while compiling
        raise ValueError(f"The template fails on any case. {describe(error)}") from None


@lru_cache(maxsize=1024)
def _names(source: str) -> frozenset[str]:
    return frozenset(meta.find_undeclared_variables(_parse(source)))


@lru_cache(maxsize=1024)
def _cell_kinds(*sources: str) -> dict[str, type[TypedCell]]:
    return cell_kinds_in(list(map(_parse, sources)))


def typed_names(value: Any) -> frozenset[str]:
    """The columns that the templates in `value` use as numbers or as flags."""
    names: set[str] = set()
    for text in filter(is_template, _texts_within(value)):
        with suppress(ValueError):  # it may be a user's code or data, whose braces are no template
            names |= _cell_kinds(text).keys()
    return frozenset(names)


def _cells(variables: Fields, *sources: str) -> dict[str, TypedCell]:
    typed = ((name, as_cell(variables.get(name), kind)) for name, kind in _cell_kinds(*sources).items())
    return {name: cell for name, cell in typed if isinstance(cell, TypedCell)}


class Verbatim(dict[str, Any]):
    """A mapping that another program's file supplied, in which braces are only text."""


def is_template(value: Any) -> bool:
    """Whether a text, or any text in a list, has Jinja2 to be filled in."""
    if isinstance(value, list):
        return any(isinstance(item, str) and is_template(item) for item in value)
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def holds_a_template(value: Any) -> bool:
    """As `is_template`, and also for a text at any depth of a mapping."""
    if isinstance(value, dict):
        return not isinstance(value, Verbatim) and any(map(is_template, _texts_within(value)))
    return is_template(value)


def _texts_within(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_within(item)


def is_one_expression(text: str) -> bool:
    """Whether a text is a single `{{ ... }}` and nothing else."""
    return bool(_ONE_EXPRESSION.fullmatch(text))


def names_in(value: Any) -> frozenset[str]:
    """The variables of every template in `value`. Raises ValueError where one does not parse."""
    if isinstance(value, dict | list):
        return frozenset().union(*map(names_in, value.values() if isinstance(value, dict) else value))
    return _names(value) if is_template(value) else frozenset()


def render(value: Any, variables: Fields) -> Any:
    """Fill every template in `value`. One that is a single expression keeps the type of its result."""
    if isinstance(value, dict):
        return {key: render(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, variables) for item in value]
    if not is_template(value):
        return value
    whole = _ONE_EXPRESSION.fullmatch(value)
    compiled = _expression(f"({whole[1]})") if whole else _template(value).render
    if cells := _cells(variables, value):
        return with_texts(_evaluate(compiled, {**variables, **cells}), str.__str__)
    return _evaluate(compiled, variables)


def render_switch(template: str, variables: Fields) -> Any:
    """Fill the template of an option that is true or false. In it, every cell is the value that it spells."""
    return with_texts(render(template, {name: as_cell(value) for name, value in variables.items()}), str.__str__)


def _evaluate(compiled: Callable[..., Any], variables: Fields) -> Any:
    try:
        return _settled(compiled(variables))
    except Exception as error:  # a template can do whatever Python's operators can
        raise CaseError(f"The template failed on this case. {describe(error)}") from None


@dataclass(frozen=True)
class Prompt:
    """Message templates, with the text of every file that they include."""

    messages: tuple[tuple[str, str], ...]  # role, template
    includes: tuple[tuple[str, str], ...] = ()  # name, template

    @classmethod
    def parse(cls, source: str | list[tuple[str, str]], load: Callable[[str], str]) -> "Prompt":
        """Text is one user message, unless lines such as `--- system ---` divide it."""
        if isinstance(source, str):
            head, *rest = _ROLE_LINE.split(source)
            divided = list(zip(rest[::2], rest[1::2], strict=True))
            source = [("user", head), *divided] if head.strip() else divided
        if not source:
            raise ValueError("The prompt is empty.")
        includes: dict[str, str] = {}
        pending = [text for _, text in source]
        while pending:
            for name in meta.find_referenced_templates(_parse(pending.pop())):
                if name is None:
                    raise ValueError("An include must name its file in quotes, so that the version can cover it.")
                if name not in includes:
                    includes[name] = load(name)
                    pending.append(includes[name])
        return cls(tuple(source), tuple(sorted(includes.items())))

    @cached_property
    def names(self) -> frozenset[str]:
        texts = [text for _, text in (*self.messages, *self.includes)]
        trees = list(map(_parse, texts))
        assigned = {name.name for tree in trees for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        for assignment in (found for tree in trees for found in tree.find_all(nodes.Assign)):
            own, *read = (name.name for name in assignment.find_all(nodes.Name))
            assigned -= {own} & set(read)  # `set output = output | trim` reads the case
        return frozenset().union(*map(_names, texts)) - assigned

    def render(self, variables: Fields) -> list[dict[str, Any]]:
        variables = {**variables, **_cells(variables, *(text for _, text in (*self.messages, *self.includes)))}
        return [
            {"role": role, "content": _evaluate(_template(text, self.includes).render, variables)}
            for role, text in self.messages
        ]

    def content(self) -> dict[str, Any]:
        messages = [{"role": role, "template": text} for role, text in self.messages]
        return {"messages": messages} | ({"includes": dict(self.includes)} if self.includes else {})


def condition_names(condition: str) -> frozenset[str]:
    """The names that a `when` reads. Raises ValueError where it is not one expression."""
    names = _names(_printing(condition))
    try:
        _expression(_bare(condition))
    except (jinja2.TemplateSyntaxError, RecursionError, SyntaxError):
        raise ValueError("A condition is one expression, such as `exact_match < 1`.") from None
    return names


def thresholds_in(condition: str) -> Iterator[tuple[str, float]]:
    """Each name that is compared with a number, and that number."""
    for comparison in _parse(_printing(condition)).find_all(nodes.Compare):
        for pair in pairwise([comparison.expr, *(operand.expr for operand in comparison.ops)]):
            for name, number in (pair, pair[::-1]):
                if (
                    isinstance(name, nodes.Name)
                    and isinstance(number, nodes.Const)
                    and type(number.value) in (int, float)
                ):
                    yield name.name, number.value


def texts_sought(part: nodes.Node) -> Iterator[str]:
    """The texts that a `condition_tree` looks for with `==` or `in`. One that it rules out is not among them."""
    if isinstance(part, nodes.And | nodes.Or):
        yield from (*texts_sought(part.left), *texts_sought(part.right))
    elif isinstance(part, nodes.Compare) and all(operand.op in ("eq", "in") for operand in part.ops):
        yield from (each.value for each in part.find_all(nodes.Const) if isinstance(each.value, str))


def numeric_names(condition: str) -> frozenset[str]:
    """The names that are calculated with, converted to a number, or compared with anything but text."""
    return numeric_names_in(_parse(_printing(condition)))


def _printing(condition: str) -> str:
    return f"{{{{ {_bare(condition)} }}}}"


def holds(condition: str, variables: Fields) -> bool:
    """Whether a `when` is true of a case. Raises CaseError where it cannot be evaluated."""
    return _is_true(_expression(_bare(condition)), variables)


def condition_tree(condition: str) -> nodes.Expr:
    """A `when` as Jinja2's syntax tree."""
    return next(_parse(_printing(condition)).find_all(nodes.Output)).nodes[0]


def as_condition(part: nodes.Expr) -> Callable[[Fields], bool]:
    """A part of `condition_tree`, compiled as Jinja2 compiles an expression's text."""
    assignment = nodes.Assign(nodes.Name("result", "store"), part, lineno=1)
    template = _environment().from_string(nodes.Template([assignment], lineno=1))
    return partial(_is_true, TemplateExpression(template, undefined_to_none=False))


def _is_true(compiled: Callable[..., Any], variables: Fields) -> bool:
    return bool(_evaluate(compiled, {name: _operand(name, value) for name, value in variables.items()}))


def _operand(name: str, value: Any) -> Any:
    """Nobody sees the space around a cell's text. That of an output is a part of what the system said."""
    if isinstance(value, str) and name != "output" and value != value.strip():
        value = value.strip()
    return as_cell(value)


def _bare(condition: str) -> str:
    whole = _ONE_EXPRESSION.fullmatch(condition)
    return whole[1] if whole else condition
