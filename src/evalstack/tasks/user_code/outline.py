"""A stand-in for a user's function, made from its source without running any of that."""

import ast
from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter, Signature
from typing import Any, NoReturn


def outline(source: bytes, name: str) -> Callable[..., NoReturn] | None:
    """It has the function's name, docstring and parameters, and cannot be called. None for a class."""
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    if (node := {node.name: node for node in functions}.get(name)) is None:
        return None

    def stand_in(**_: object) -> NoReturn:
        raise RuntimeError(f"`{name}` was not imported.")

    given = node.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    parameters = [
        Parameter(argument.arg, kind, default=_value(default))
        for kind, arguments, their_defaults in (
            (Parameter.POSITIONAL_OR_KEYWORD, positional, defaults),
            (Parameter.KEYWORD_ONLY, given.kwonlyargs, given.kw_defaults),
        )
        for argument, default in zip(arguments, their_defaults, strict=True)
    ]
    stand_in.__name__, stand_in.__doc__, stand_in.__annotations__ = name, ast.get_docstring(node), {}
    vars(stand_in)["__signature__"] = Signature(parameters)
    return stand_in


def _value(default: ast.expr | None) -> Any:
    """None stands for a default that would have to be computed."""
    with suppress(ValueError, TypeError):
        return Parameter.empty if default is None else ast.literal_eval(default)
    return None
