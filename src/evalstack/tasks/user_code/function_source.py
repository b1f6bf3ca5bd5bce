"""What can be recorded of a function that a program holds: its source, and the settings that it closes over."""

import ast
import dis
import inspect
import linecache
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from textwrap import dedent
from types import CodeType, FunctionType
from typing import Any

import psutil

from evalstack.core.secrecy.settings_secrets import hashed_settings
from evalstack.tasks.user_code.source_secrets import digest, without_secrets
from evalstack.tasks.watching.audit_hooks import INSTALLED, OUR_PACKAGE

_MOST_FUNCTIONS = 50


def described(function: object) -> dict[str, Any]:
    """A function's source and settings, with those of the functions of its own module that it names.

    Comments and layout are left out, and secrets are hidden.
    """
    values: dict[str, object] = {}
    while isinstance(function, partial):
        values = {f"argument {at}": value for at, value in enumerate(function.args, 1)} | function.keywords | values
        function = function.func
    definitions = functions_of(function)
    for each in definitions:  # it grows as their helpers are found
        for name, value in _closed_over(each):
            values.setdefault(name, value)
            is_helper = isinstance(value, FunctionType) and value.__globals__ is each.__globals__
            if is_helper and value not in definitions and len(definitions) < _MOST_FUNCTIONS:
                definitions += functions_of(value)
    sources = [_class_source(function)] if isinstance(function, type) else []
    sources += [_source(each.__code__) for each in definitions if not any(sources[:1]) or "." not in each.__qualname__]
    settings = {name: _setting(name, value) for name, value in values.items() if isinstance(value, str | int | float)}
    return {"source": "\n\n".join(dict.fromkeys(filter(None, sources))) or None, "closed_over": settings}


def functions_of(given: Any) -> list[FunctionType]:
    """The Python functions that stand behind a callable: itself, or the methods of a class or an object."""
    while isinstance(given, partial):
        given = given.func
    given = inspect.unwrap(getattr(given, "__func__", given))
    if isinstance(given, FunctionType):
        return [given]
    if not isinstance(given, type):
        return [method for method in [inspect.unwrap(type(given).__call__)] if isinstance(method, FunctionType)]
    return [method for method in vars(given).values() if isinstance(method, FunctionType) and _is_users(method)]


def _is_users(function: FunctionType) -> bool:
    file = function.__code__.co_filename
    return not INSTALLED.search(file) and not Path(file).is_relative_to(OUR_PACKAGE)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


def _closed_over(function: FunctionType) -> Iterator[tuple[str, object]]:
    """The outer variables that it reads. One that it also sets, such as a count of calls, is no setting."""
    steps = [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]
    written = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    found = {name: function.__globals__[name] for name in sorted(read) if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            found[name] = cell.cell_contents
    return ((name, value) for name, value in found.items() if name not in written)


def _setting(name: str, value: str | float) -> object:
    """Any text may be a key, so only a fingerprint of it is kept."""
    hashed = hashed_settings({name: value}, are_options=True)[name]
    return f"text #{digest(hashed)}" if isinstance(hashed, str) else hashed


def _class_source(given: type) -> str:
    """Blank for a class of a notebook, of which Python knows only the methods."""
    with suppress(OSError, TypeError, SyntaxError):
        return without_secrets(ast.parse(dedent(inspect.getsource(given))))
    return ""


def _source(code: CodeType) -> str:
    with suppress(SyntaxError, OSError):
        linecache.checkcache(code.co_filename)
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))  # a notebook puts its cells there too
        if (node := _node_of(code, tree)) and not _is_outdated(code, tree):
            return without_secrets(node)
    return f"# Python no longer has the source of {code.co_name}. Its code is #{digest(_compiled(code))}."


def _compiled(code: CodeType) -> str:
    """What a function does, wherever it stands in its file."""

    def constant(value: object) -> object:
        return sorted(map(repr, value)) if isinstance(value, frozenset) else getattr(value, "co_name", value)

    return repr([(each.co_code, each.co_names, list(map(constant, each.co_consts))) for each in _codes(code)])


def _is_outdated(code: CodeType, tree: ast.Module) -> bool:
    """Whether its file was edited after the program had imported it."""
    file = Path(code.co_filename)
    if not file.is_file() or file.stat().st_mtime < psutil.Process().create_time():
        return False
    again = compile(tree, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return _compiled(code) not in (_compiled(each) for each in _codes(again) if each.co_name == code.co_name)


def _node_of(code: CodeType, tree: ast.Module) -> ast.AST | None:
    lambdas = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
            if min(each.lineno for each in (node, *node.decorator_list)) == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and node.lineno == code.co_firstlineno:
            lambdas.append(node)
    # A line may hold several. The walk meets an outer one before those within it.
    starts = [(line, column) for line, _, column, end in code.co_positions() if line and column and end]
    holding = [node for node in lambdas if all(_holds(node.body, start) for start in starts)]
    return holding[-1] if holding else None


def _holds(node: ast.expr, position: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= position <= (node.end_lineno or 0, node.end_col_offset or 0)
