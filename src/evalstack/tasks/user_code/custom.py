"""A user's function as a metric, declared as the built-in ones are."""

import asyncio
import inspect
import numbers
from collections.abc import Awaitable, Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from copy import deepcopy
from typing import Annotated, Any, ClassVar, NamedTuple, TypeAlias, cast, get_type_hints

from pydantic import Field, create_model

from evalstack.core.cases import FIELDS, MEASURED, Fields, as_text, as_typed, excerpt, is_blank
from evalstack.core.errors import CaseError, Skip, describe
from evalstack.core.process.event_loop import on_lasting_loop
from evalstack.core.results.scores import Score
from evalstack.core.secrecy.redaction import with_texts
from evalstack.core.secrecy.settings_secrets import hashed_settings
from evalstack.models.gateway import Session
from evalstack.tasks.metric import Metric
from evalstack.tasks.user_code.code import Code
from evalstack.tasks.user_code.given_function import GivenFunction
from evalstack.tasks.user_code.plugins import Plugin
from evalstack.tasks.watching.watched_code import WatchedCode

Origin: TypeAlias = Code | Plugin | GivenFunction

_FLAGS = (bool, bool | None, "bool", "bool | None", "Optional[bool]")  # as text, where annotations are postponed

VersionOption = Annotated[
    str | None,
    Field(
        description=(
            "Your name for the present state of the services and programs that your code calls. "
            "With it, such code's scores are reused until it changes."
        )
    ),
]


class Custom(Metric):
    """The base of a metric that runs the user's code.

    It runs beside the flow, never in `check` or in a process of the pool: it may be slow, and have effects.
    """

    given: ClassVar[Any]
    source: ClassVar[dict[str, Any]]
    user_code: ClassVar[Origin]
    watched_modules: ClassVar[WatchedCode]
    has_own_version: ClassVar[bool]  # an option of that name, with another meaning

    @property
    def is_light(self) -> bool:
        return False

    @property
    def is_reusable(self) -> bool:
        return not isinstance(self.user_code, GivenFunction)

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = hashed_settings(super().options(), are_options=True)
        return options

    def unversioned_options(self) -> dict[str, Any]:
        """A `password` may be what it looks for. Code that signs in with one is reused only under a `version`."""
        given, hashed = super().options(), self.options()
        return {} if self.has_named_version else {name: value for name, value in given.items() if value != hashed[name]}

    def watched_code(self) -> WatchedCode:
        return self.watched_modules

    @property
    def has_named_version(self) -> bool:
        return not self.has_own_version and getattr(self, "version", None) is not None

    def score_all(self, cases: Sequence[Fields]) -> list[Score]:
        self.watched_modules.note_named_files([super().options(), *cases])
        with self.watched_modules.scoring():
            return super().score_all(cases)

    async def assess(self, case: Fields, session: Session) -> Score:
        self.watched_modules.note_named_files([super().options(), case])
        with self.watched_modules.scoring():
            return await super().assess(case, session)

    def __reduce__(self) -> tuple[Any, ...]:
        """Its class is made when a spec is read, so a worker makes it again."""
        options = {name: getattr(self, name) for name in self.model_fields_set}
        return _remade, (self.name, self.user_code, self.source, options)

    def _identity(self) -> dict[str, Any]:
        return super()._identity() | {"metric": "python", "code": self.source}


class _FromFunction(Custom):
    reads_if_present: ClassVar[tuple[str, ...]]
    option_names: ClassVar[tuple[str, ...]]
    batch_size = 50

    def optional(self) -> tuple[str, ...]:
        return self.reads_if_present

    def blank_options(self) -> list[str]:
        return [
            name for name in self.option_names if name not in self.model_fields_set and _is_empty(getattr(self, name))
        ]

    def score(self, case: Fields) -> Score:
        arguments = {name: value for name, value in case.items() if name in (*self.needs, *self.reads_if_present)}
        if "output" in arguments and arguments["output"] is None:
            arguments["output"] = ""
        options = {name: getattr(self, name) for name in self.option_names}
        code = None if isinstance(self.user_code, Plugin) else self.user_code
        return as_score(call(type(self).given, code, arguments | options))


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, Sized) and not len(value))


@contextmanager
def blamed_on(code: Code | GivenFunction | None) -> Iterator[None]:
    """Turn an exception in the user's code into the case's error."""
    try:
        yield
    except Skip:
        raise
    except (Exception, SystemExit) as error:
        raise CaseError(code.explain(error) if code else describe(error)) from None


def call(function: Callable[..., Any], code: Code | GivenFunction | None, arguments: dict[str, Any]) -> Any:
    """Call a user's function, plain or async, on a copy of its arguments."""
    arguments = _with_flags(function, arguments)
    with blamed_on(code):
        result = function(**deepcopy(arguments))  # other trials and metrics read the same case
        if not inspect.iscoroutine(result):
            return result
        if not isinstance(code, GivenFunction):
            return asyncio.run(result)
    return on_lasting_loop(_blamed(result, code)).result()


async def call_async(function: Callable[..., Any], code: Code | GivenFunction, arguments: dict[str, Any]) -> Any:
    """As `call`, for an async function, which is cancelled when its caller is."""
    arguments = _with_flags(function, arguments)
    with blamed_on(code):
        coroutine = function(**deepcopy(arguments))
    if isinstance(code, GivenFunction):
        return await asyncio.wrap_future(on_lasting_loop(_blamed(coroutine, code)))
    return await _blamed(coroutine, code)


def _with_flags(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A parameter that is annotated `bool` gets the value that its cell spells. As text, `FALSE` would be true."""
    annotations = getattr(function, "__annotations__", {})
    flags = (name for name in annotations if annotations[name] in _FLAGS and isinstance(arguments.get(name), str))
    return arguments | {name: _flag(name, arguments[name]) for name in flags}


def _flag(name: str, cell: str) -> bool | None:
    if is_blank(cell):
        return None
    if (value := as_typed(cell)) not in (0, 1):
        raise CaseError(f"The function takes `{name}` as true or false, and this case has `{excerpt(cell)}`.")
    return bool(value)


async def _blamed(coroutine: Awaitable[Any], code: Code | GivenFunction) -> Any:
    with blamed_on(code):
        return await coroutine


def as_score(result: Any) -> Score:
    """Read what a user's metric returned: a number or a boolean, alone, with a reason or in a mapping.

    None skips the case.
    """
    if isinstance(result, Score):
        return result
    details = dict(result) if isinstance(result, dict) else {}
    if details:
        key = next((key for key in ("value", "score", "pass") if key in details), "")
        result = details.pop(key, result), details.pop("reason", None)
    value, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if value is None:
        raise Skip(as_text(reason) or "The function returned None.")
    if not isinstance(value, numbers.Real) and type(value).__name__ != "bool":  # NumPy has a bool of its own
        raise CaseError(f"The function returned {type(value).__name__}, not a number from 0 to 1 or a boolean.")
    if details.get("pass") is False and value == 1:
        raise CaseError("The function returned the best score and `pass: False`. Return one of them.")
    # A copy, since the function may fill the same list again for the next case.
    return Score(float(value), as_text(reason) or None, with_texts(details, str) or None)


class Parameters(NamedTuple):
    """What a user's function takes."""

    needed: list[str]  # fields that a case must have
    optional: list[str]  # fields that it is given where they exist
    options: list[inspect.Parameter]


def parameters(function: Callable[..., Any]) -> Parameters:
    """Tell a function's fields from its options. Raises ValueError where it takes `*args` or `**kwargs`."""
    needed, optional, options = [], [], []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            raise ValueError(f"`{function.__name__}` must name each field that it reads, for the cache to cover it.")
        if parameter.default is parameter.empty and (parameter.kind is not parameter.KEYWORD_ONLY or name in FIELDS):
            needed.append(name)
        elif name in (*FIELDS, *MEASURED):
            optional.append(name)
        else:
            options.append(parameter)
    return Parameters(needed, optional, options)


def declare(name: str, given: Any, source: dict[str, Any], origin: Origin) -> type[Metric]:
    """Make a metric of a user's function or class. Raises ValueError where `given` cannot be one."""
    shared: dict[str, Any] = {
        "name": name,
        "given": given,
        "source": source,
        "user_code": origin,
        "watched_modules": origin.watched,
        "__doc__": inspect.cleandoc(given.__doc__ or ""),  # not an inherited one, which would describe Metric
        "__module__": __name__,
    }
    if isinstance(given, type):
        if not issubclass(given, Metric):
            raise ValueError(f"The class {given.__name__} does not derive from evalstack.Metric.")
        shared["has_own_version"] = "version" in given.model_fields or hasattr(given, "version")
        if not shared["has_own_version"]:
            shared |= {"version": None, "__annotations__": {"version": VersionOption}}
        return type(given.__name__, (Custom, given), shared | {"name": vars(given).get("name", name)})
    needed, optional, options = parameters(given)
    option_names = tuple(option.name for option in options)
    if taken := [each for each in option_names if each in Metric.model_fields or hasattr(_FromFunction, each)]:
        raise ValueError(f"The parameter `{taken[0]}` of `{name}` has a name that every metric uses. Rename it.")
    shared |= {"needs": tuple(needed), "reads_if_present": tuple(optional)}
    shared["main_option"] = options[0].name if options else None
    shared["has_own_version"] = "version" in option_names
    base = type(name, (_FromFunction,), shared | {"option_names": option_names})
    hints = get_type_hints(given) if options else {}
    fields: Any = {o.name: (hints.get(o.name, Any), ... if o.default is o.empty else o.default) for o in options}
    fields.setdefault("version", (VersionOption, None))
    made: Any = create_model(name, __base__=base, __doc__=inspect.getdoc(given), **fields)
    return cast("type[Metric]", made)


def _remade(name: str, origin: Origin, source: dict[str, Any], options: dict[str, Any]) -> Metric:
    return declare(name, origin.loaded, source, origin).model_construct(**options)
