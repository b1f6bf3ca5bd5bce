"""A function that a program passes as an object. What it closes over can change unseen, so no result is reused."""

import inspect
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, get_type_hints

from evalstack.core.errors import describe
from evalstack.tasks.watching.watched_code import WatchedCode

_OPTION_TYPES = (str, int, float, list, tuple, dict, type(None))


@dataclass(frozen=True, eq=False)
class GivenFunction:
    """Any callable, or a class that derives from Metric. It offers what `Code` does for a function in tasks/."""

    given: Callable[..., Any]
    name: str
    description: dict[str, Any]  # as it was when the run was asked for
    twin: int = 0  # tells apart those of one spec that have the same description

    @classmethod
    def of(cls, given: Callable[..., Any]) -> Self:
        from evalstack.tasks.user_code.function_source import described

        return cls(given, name_of(given), described(given))

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return GivenFunction, (self.given, self.name, self.description, self.twin)

    def content(self) -> dict[str, Any]:
        return {"function": self.name, **self.description} | ({"twin": self.twin} if self.twin else {})

    @cached_property
    def watched(self) -> WatchedCode:
        """Nothing of it is reused, so the program is spared the hooks that would see what it reads."""
        return WatchedCode.unseen(self.name)

    def explain(self, error: BaseException) -> str:
        """An exception with its place in the function's file or cell."""
        from evalstack.tasks.user_code.function_source import functions_of

        own = {function.__code__.co_filename for function in functions_of(self.given)}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
        return describe(error) + (f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else "")

    @cached_property
    def loaded(self) -> Any:
        """A plain or an async function, with only the parameters that a case or a spec can fill."""
        if isinstance(self.given, type):
            return self.given
        given, parameters = self.given, self._open_parameters()
        by_position = [each for each in parameters if each.kind is each.POSITIONAL_ONLY]

        def call(**arguments: Any) -> Any:
            return given(*[arguments.pop(each.name, each.default) for each in by_position], **arguments)

        async def call_and_wait(**arguments: Any) -> Any:
            return await call(**arguments)

        is_async = any(map(inspect.iscoroutinefunction, (given, type(_innermost(given)).__call__)))
        function: Any = call_and_wait if is_async else call
        function.__name__, function.__doc__ = self.name, inspect.getdoc(_innermost(given))
        function.__signature__, function.__annotations__ = inspect.Signature(parameters), {}
        with suppress(NameError, TypeError):  # its options then take any value
            function.__annotations__ = get_type_hints(_innermost(given))
        return function

    def _open_parameters(self) -> list[inspect.Parameter]:
        """Without those that a partial has bound, or whose default is an object such as a client."""
        try:
            left = inspect.signature(self.given).parameters
            whole = inspect.signature(_innermost(self.given)).parameters
        except ValueError:
            fix = "Call it from a function that names the fields it reads."
            raise ValueError(f"Python does not know the parameters of `{self.name}`. {fix}") from None
        bound = getattr(self.given, "keywords", {}) if isinstance(self.given, partial) else {}
        found = (whole[name] for name in left if name not in bound)
        return [each for each in found if each.default is each.empty or isinstance(each.default, _OPTION_TYPES)]


def name_of(given: Callable[..., Any]) -> str:
    """What reports call a function, a partial, a callable object or a metric's class."""
    named = given if hasattr(given, "__name__") else _innermost(given)
    own = vars(named).get("name") if isinstance(named, type) else None
    return str(own or getattr(named, "__name__", type(named).__name__)).strip("<>")


def _innermost(given: Callable[..., Any]) -> Callable[..., Any]:
    return _innermost(given.func) if isinstance(given, partial) else given
