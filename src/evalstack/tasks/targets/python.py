"""A Python function in the workspace's tasks/, or of the program that asks for the run."""

import asyncio
import inspect
import time
from collections.abc import Mapping
from dataclasses import fields as fields_of
from dataclasses import is_dataclass
from functools import cached_property
from numbers import Number
from types import SimpleNamespace
from typing import Any

import orjson
from pydantic import BaseModel, Field

from evalstack.core.cases import FIELDS, OUTPUT_SIDE, Fields, as_list, excerpt, is_blank
from evalstack.core.errors import CaseError, describe, listed
from evalstack.core.json_values.cells import structure
from evalstack.core.json_values.jsontext import encode, has_only_repr, opaque_type
from evalstack.core.messages import is_conversation, read_messages
from evalstack.core.messages.answers import last_answer, unwrapped
from evalstack.core.messages.endings import refuse_bad_ending
from evalstack.core.messages.failures import has_no_answer, lone_error, reported_error
from evalstack.core.messages.made_calls import with_logged_calls
from evalstack.core.messages.wrappers import wrapped_items
from evalstack.core.options import Texts
from evalstack.core.process.event_loop import in_own_thread
from evalstack.core.secrecy import secrets
from evalstack.core.versions import Lineage, Version
from evalstack.models.gateway import Session
from evalstack.tasks.targets.base import LiveTarget
from evalstack.tasks.targets.stray_calls import calls_under_other_names, calls_within
from evalstack.tasks.user_code.code import FunctionOption
from evalstack.tasks.user_code.custom import call, call_async, parameters
from evalstack.tasks.user_code.given_function import GivenFunction


class PythonTarget(LiveTarget):
    """A function, sync or async, whose parameters name the fields that it takes.

    It returns the answer, or a mapping with `output` and other fields. It is called afresh in every run, unless
    `version` is set.
    """

    python: FunctionOption = Field(description="`function` or `file.function`, in tasks/.")
    returns: Texts = Field([], description="Fields of your own that it returns, such as `state`.")
    concurrency: int | None = Field(
        None, ge=1, le=10_000, description="Calls at once. By default 16 if it is async, else 1."
    )
    timeout: float = Field(600, gt=0, description="Seconds that one call may take.")

    @cached_property
    def lineage(self) -> Lineage:
        self.required()  # raises where the function's parameters are of no use
        return Lineage(Version("target", {"python": self.python.content(), "version": self.version}))

    @property
    def is_live(self) -> bool:
        return super().is_live or isinstance(self.python, GivenFunction)

    @property
    def width(self) -> int:
        return self.concurrency or (16 if inspect.iscoroutinefunction(self.python.loaded) else 1)

    def required(self) -> frozenset[str]:
        return frozenset(parameters(self.python.loaded).needed)

    def optional(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.python.loaded).parameters) - self.required()

    def provides(self) -> frozenset[str]:
        return OUTPUT_SIDE.union(self.returns)

    def unversioned_options(self) -> dict[str, Any]:
        """`returns` decides whether a mapping is the answer or holds fields."""
        return {"returns": sorted(self.returns)} if self.returns else {}

    async def produce(self, case: Fields, session: Session) -> Fields:
        async with session.gateway.turns.setdefault(self.lineage.own.hash, asyncio.Semaphore(self.width)):
            started = time.perf_counter()
            try:
                result = await asyncio.wait_for(self._called(dict(case)), self.timeout)
            except TimeoutError:
                raise CaseError(f"The function did not return within {self.timeout:g} s.") from None
        latency_ms = round((time.perf_counter() - started) * 1000, 1)
        fields = with_logged_calls(_with_answer(self._fields(result, case), case), case)
        self._refuse_error(fields)
        # A bot's own `reference`, such as a citation, must not replace the one that it is scored against.
        of_the_case = set(FIELDS) - self.provides()
        # Copies, made before the next call can start: an agent may clear the list that it has returned.
        own = {name: _as_json(value) for name, value in fields.items() if name not in of_the_case}
        return {"latency_ms": latency_ms} | own

    def _fields(self, result: Any, case: Fields) -> dict[str, Any]:
        """What it returned as fields, among which the answer may still be wrapped."""
        if result is None:
            raise CaseError("The function returned None.")
        if "output" in (attributes := _attributes(result)) and not isinstance(result, dict):
            result = attributes if wrapped_items(_as_json(result)) is None else result
        answer = result.get("output") if isinstance(result, dict) else result
        if opaque := opaque_type(answer) or _type_without_text(answer):
            raise CaseError(
                f"The function returned a value of the type {opaque}, which has no text. Return the answer."
            )
        if _is_answer_with_more(result):
            raise CaseError(
                "The function returned a tuple. Return a list, or a mapping with `output` and, say, `contexts`."
            )
        if not isinstance(result, dict) or self.provides().isdisjoint(result):
            refuse_bad_ending(attributes, is_empty=False)
            error = lone_error(structure(_as_json(attributes or result)), case=case)
            return {"output": "", "error": error} if error else {"output": result}
        if result.keys() != {"messages"} and wrapped_items(_as_json(result)) is not None:
            if isinstance(result.get("output"), str):  # its own answer, beside the reply from which that was made
                fields = calls_under_other_names(result) | result
                return fields if as_list(fields.get("tool_calls")) else fields | calls_within(result)
            return {name: result[name] for name in self.provides() & result.keys()} | {"output": result}
        is_answered = "output" in result or as_list(result.get("messages"))
        if not is_answered and (strays := result.keys() - self.provides()):
            raise CaseError(f"The function returned {listed(map(str, strays))} but no `output`. Name the answer so.")
        is_meant_to_be_blank = not is_answered and "messages" not in result  # as a retriever's is
        return {"output": "" if is_meant_to_be_blank else None} | calls_under_other_names(result) | result

    def _refuse_error(self, fields: Fields) -> None:
        """An `error` under `returns` is a field like any other, which the spec scores."""
        is_empty = has_no_answer({name: _as_json(fields.get(name)) for name in ("output", "tool_calls")})
        if is_empty and (error := reported_error(fields, self.returns)):
            raise CaseError(f'The function returned an error and no answer: "{excerpt(secrets.scrub(error))}".')
        refuse_bad_ending(fields, is_empty=is_empty, scored=self.returns)

    async def _called(self, arguments: dict[str, Any]) -> Any:
        function = self.python.loaded
        if inspect.iscoroutinefunction(function):
            return await call_async(function, self.python, arguments)
        return await in_own_thread(lambda: call(function, self.python, arguments))


def _attributes(result: Any) -> dict[str, Any]:
    """The fields of a mapping, or of an object that stands for one. Taken whole, its passages would be its answer."""
    if isinstance(result, Mapping | BaseModel):
        return dict(result)
    if is_dataclass(result) and not isinstance(result, type):
        return {each.name: getattr(result, each.name, None) for each in fields_of(result) if each.name[0] != "_"}
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        return dict(result._asdict())
    return dict(vars(result)) if isinstance(result, SimpleNamespace) else {}


def _type_without_text(answer: Any) -> str | None:
    """That of an object which is neither data nor text, such as a finished process. Its `repr` would be scored."""
    is_repr = (
        not isinstance(answer, str | dict | list | Number)
        and has_only_repr(answer)
        and _as_json(answer) == repr(answer)
    )
    return type(answer).__name__ if is_repr else None


def _is_answer_with_more(result: Any) -> bool:
    """As in `return answer, passages` or `return None, error`. Only a tuple of like things stands for a list."""
    if not isinstance(result, tuple) or len(result) < 2:
        return False
    items = _as_json(list(result))
    kinds = {float if type(item) is int else type(item) for item in items}
    return len(kinds) > 1 or any(map(is_blank, items)) or any(isinstance(item, BaseException) for item in result)


def _as_json(value: Any) -> Any:
    """An SDK's objects as the lists and mappings that are stored of them."""
    return value if isinstance(value, str) else orjson.loads(encode(value))


def _with_answer(fields: dict[str, Any], case: Fields) -> Fields:
    """A failure that is returned is no answer. Taken for one, it would pass every check for what must not be said."""
    output, log = fields["output"], as_list(fields.get("messages"))
    if isinstance(output, BaseException):
        raise CaseError(f"The function returned an exception: {describe(output)}")
    has_called, given = bool(as_list(fields.get("tool_calls"))), case.get("messages")
    if given and not has_called and _as_json(log if output is None else output) == given:
        raise CaseError("The function returned the messages that it was given, and no answer.")
    if (plain := _as_json(output)) is not None:  # which NaN also is, as JSON
        # A conversation shows all calls. One reply does not: the last of an agent's loop never has any.
        listed: dict[str, Any] = {"tool_calls": []} if is_conversation(plain) and not log else {}
        answered = unwrapped(listed | fields | {"output": plain}, case)
        return answered if isinstance(answered["output"], str) else calls_within(plain) | fields
    if not (log or has_called):
        raise CaseError(f"The function's answer is {output}. Return the answer, or an empty text where it has none.")
    messages = read_messages(fields.get("messages"))
    if has_called and all(message.role != "assistant" for message in messages):
        return fields | {"output": ""}
    return fields | {"output": last_answer(messages, case).text}
