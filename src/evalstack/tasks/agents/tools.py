"""A tool as a spec declares it: what a model is offered, and what a call of it gives."""

import asyncio
import inspect
from collections.abc import Callable
from copy import deepcopy
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

from pydantic import ConfigDict, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from evalstack.core import limits
from evalstack.core.cases import Fields, as_text
from evalstack.core.errors import CaseError, describe
from evalstack.core.json_values.jsontext import opaque_type, without_surrogates
from evalstack.core.options import Options
from evalstack.core.process.event_loop import in_own_thread, on_lasting_loop
from evalstack.core.secrecy.redaction import masked, masked_error
from evalstack.core.templating import templates
from evalstack.tasks.agents.signatures import STATE, ToolSignature
from evalstack.tasks.agents.validity import schemas_of
from evalstack.tasks.user_code.code import Code, FunctionOption
from evalstack.tasks.user_code.given_function import GivenFunction

_OURS = ("python", "returns", "timeout")  # never sent to a provider
_ARGUMENTS = "arguments"


class ToolFailed(Exception):
    """A call's own error. It goes back to the model, which may try again."""


class Tool(Options):
    """A tool that a model is offered. It is run if it has `python` or `returns`. Other keys go to the provider."""

    model_config = ConfigDict(extra="allow")

    name: str = Field("", description="By default, the function's.")
    description: str | None = Field(None, description="For the model. By default, the function's docstring.")
    parameters: dict[str, Any] | None = Field(
        None, description="A JSON Schema of its arguments. By default it comes from the function's signature."
    )
    python: FunctionOption | None = Field(
        None, description="`function` or `file.function`, in tasks/. A parameter `state` gets the trial's own state."
    )
    returns: Any = Field(
        None, description="A canned result. Its templates may read the case, the call's `arguments` and `state`."
    )
    timeout: float = Field(60, gt=0, description="Seconds that one call of the function may take.")

    _declared: dict[str, Any] = PrivateAttr()  # in OpenAI's form

    @model_validator(mode="wrap")
    @classmethod
    def _in_either_form(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        given = {"python": given} if isinstance(given, GivenFunction) else given
        if not isinstance(given, dict):
            return validate(given)
        outer = given if "function" in given else {"type": "function", "function": given}
        if not isinstance(body := outer["function"], dict):
            raise ValueError("Each tool needs a `name`. A function in tasks/ goes under `python`.")
        tool = validate(body | {key: given[key] for key in _OURS if key in given})
        tool._declared = _without_ours(outer) | {"function": _without_ours(body)}
        tool._check()
        return tool

    def _check(self) -> None:
        if not (self.name or self.python):
            raise ValueError("Each tool needs a `name`.")
        if self.python and self.is_canned:
            raise ValueError("A tool has `python` or `returns`, and not both.")
        for key in self.model_extra or ():
            if meant := get_close_matches(key, (*_OURS, "parameters"), n=1, cutoff=0.75):
                raise ValueError(f"A tool has no option `{key}`. Did you mean `{meant[0]}`?")
        if self.runs:
            self.case_names()  # raises where a template does not parse
            try:
                schemas_of([self.offered])
            except CaseError as error:
                raise ValueError(str(error)) from None

    @property
    def is_canned(self) -> bool:
        return "returns" in self.model_fields_set

    @property
    def runs(self) -> bool:
        return self.is_canned or self.python is not None

    @property
    def label(self) -> str:
        """The name by which the model calls it."""
        return self.name or (self.python.name if self.python else "")

    @cached_property
    def offered(self) -> dict[str, Any]:
        """The tool as a request holds it."""
        derived: dict[str, Any] = {"parameters": {"type": "object", "properties": {}}} if self.runs else {}
        if self.python:
            described = {"description": text} if (text := inspect.getdoc(self.python.loaded)) else {}
            derived = {"name": self.label, **described, "parameters": self._signature.schema}
        return self._declared | {"function": derived | self._declared["function"]}

    @property
    def uses_state(self) -> bool:
        return self._signature.takes_state if self.python else STATE in templates.names_in(self.returns)

    def case_names(self) -> frozenset[str]:
        """The fields of a case that its canned result reads."""
        return templates.names_in(self.returns) - {_ARGUMENTS, STATE}

    def behaviour(self) -> dict[str, Any]:
        """All that decides its results, for the target's version."""
        return {"python": self.python.content()} if self.python else {"returns": self.returns}

    async def result(self, arguments: dict[str, Any], state: Any, case: Fields) -> str:
        """Carry out one call. Raises ToolFailed for the call's own error, and CaseError where the case cannot go on."""
        if self.python:
            value = await self._from_function(self.python, deepcopy(arguments), state)
        else:
            value = self._canned(arguments, state, case)
        if opaque := opaque_type(value):
            raise CaseError(f"The tool `{self.label}` returned a value of the type {opaque}, which has no text.")
        if len(text := as_text(value)) > limits.TOOL_RESULT_CHARACTERS:
            raise CaseError(
                f"The tool `{self.label}` returned {len(text):,} characters, and a result may have "
                f"{limits.TOOL_RESULT_CHARACTERS:,}. Have it return less."
            )
        return without_surrogates(text)

    @cached_property
    def _signature(self) -> ToolSignature:
        assert self.python
        return ToolSignature(self.python.loaded)

    def _canned(self, arguments: dict[str, Any], state: Any, case: Fields) -> Any:
        if missing := self.case_names() - case.keys():
            raise CaseError(f"The tool `{self.label}` returns `{min(missing)}`, which this case lacks.")
        try:
            return templates.render(self.returns, {**case, _ARGUMENTS: arguments, STATE: state})
        except CaseError:
            if _ARGUMENTS in templates.names_in(self.returns):  # such as a lookup of an id that the model made up
                raise ToolFailed("There is no result for these arguments.") from None
            raise

    async def _from_function(self, code: Code | GivenFunction, arguments: dict[str, Any], state: Any) -> Any:
        try:
            given = self._signature.typed(arguments) | ({STATE: state} if self._signature.takes_state else {})
        except ValueError as error:
            raise ToolFailed(str(error)) from None
        try:
            async with asyncio.timeout(self.timeout) as limit:
                return await _called(code, given)
        except (Exception, SystemExit) as error:
            if limit.expired():  # it may still change the state, which could then no longer be trusted
                raise CaseError(f"The tool `{self.label}` did not return within {self.timeout:g} s.") from None
            # It goes to the provider. The marker stays, so that a model which repeats it is scored as leaking.
            raise ToolFailed(masked_error(masked(without_surrogates(describe(error))))) from None


async def _called(code: Code | GivenFunction, arguments: dict[str, Any]) -> Any:
    function: Callable[..., Any] = code.loaded

    def call() -> Any:
        with code.watched.scoring():
            return function(**arguments)

    result = call() if inspect.iscoroutinefunction(function) else await in_own_thread(call)
    if not inspect.iscoroutine(result):
        return result
    if isinstance(code, GivenFunction):
        return await asyncio.wrap_future(on_lasting_loop(result))
    with code.watched.scoring():
        return await result


def _without_ours(declared: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in declared.items() if key not in _OURS}
