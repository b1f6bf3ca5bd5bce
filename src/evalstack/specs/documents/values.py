"""A spec that a program gives as a dictionary, read into the values that YAML would give, and its functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from io import StringIO
from os import PathLike, fspath
from typing import Any

import orjson
from ruamel.yaml import YAML

from evalstack.core import limits
from evalstack.core.cases import as_text
from evalstack.core.disk.yamltext import Document, Location
from evalstack.core.errors import Problem, invalid
from evalstack.core.json_values.jsontext import encode, without_surrogates
from evalstack.datasets.readers.objects import plain_value
from evalstack.specs.sections import LAYERS
from evalstack.tasks.metric import Metric
from evalstack.tasks.user_code.given_function import GivenFunction, name_of


@dataclass(frozen=True, eq=False)
class ValuesDocument(Document):
    """It has no lines, so a place in it reads `spec["gates"][0]`."""

    def where(self, location: Location = ()) -> str:
        value, found = self.data, []
        for part in location:
            items = enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else ()
            by_name = {str(key): item for key, item in items}
            if str(part) in by_name:
                value = by_name[str(part)]
                found.append(part)
        return _subscripted(self.name, found)


def _subscripted(name: str, location: Location) -> str:
    return name + "".join(f"[{part}]" if isinstance(part, int) else f'["{part}"]' for part in location)


class ValuesReader:
    """Reads the dictionaries of one run, and gives each function in them a version of its own."""

    def __init__(self) -> None:
        self._functions: dict[int, GivenFunction] = {}
        self._allowance = limits.YAML_ALIAS_VALUES

    def document(self, name: str, given: Mapping[Any, Any]) -> ValuesDocument:
        self._name, self._problems = name, list[Problem]()
        values = self._value(given, ())
        return ValuesDocument(name, "", None, values, tuple(self._problems))

    def _value(self, given: Any, location: tuple[str | int, ...]) -> Any:
        self._allowance -= 1
        if len(location) > limits.NESTING:
            raise invalid(self._where(location[:1]), limits.TOO_DEEP)
        if self._allowance < 0:
            raise invalid(self._name, f"The settings hold over {limits.YAML_ALIAS_VALUES:,} values.")
        if isinstance(given, Metric):
            given = {type(given): {name: getattr(given, name) for name in sorted(given.model_fields_set)}}
        if isinstance(given, Mapping):
            keys = (self._key(key, location) for key in given)
            pairs = zip(keys, given.values(), strict=True)
            return {key: self._value(item, (*location, str(key))) for key, item in pairs}
        if isinstance(given, list | tuple | set | frozenset):
            items = given if isinstance(given, list | tuple) else sorted(given, key=str)
            return [self._value(item, (*location, index)) for index, item in enumerate(items)]
        return self._callable(given, location) if callable(given) else self._scalar(given, location)

    def _key(self, key: Any, location: tuple[str | int, ...]) -> str | GivenFunction:
        if not callable(key):
            return as_text(plain_value(key))
        return self._function(key) if _is_entry(location) else name_of(key)

    def _callable(self, given: Callable[..., Any], location: tuple[str | int, ...]) -> str | GivenFunction | None:
        if location[0] == "gates" and self._name == "spec":
            return name_of(given)
        is_target = len(location) == 1 if self._name == "target" else location[:-1] == ("targets",)
        is_option = location[-1] in ("python", "verifier") or location[-2:-1] == ("tools",)
        if is_target or is_option or _is_entry(location) or (_is_entry(location[:-1]) and location[-1] != "use"):
            return self._function(given)
        self._problems.append(
            Problem(self._where(location), "A function can be a metric, a target or a tool, but not this.")
        )
        return None

    def _function(self, given: Callable[..., Any]) -> GivenFunction:
        """Two closures can have one source and give different results, which must never be taken for each other."""
        if id(given) not in self._functions:
            new = GivenFunction.of(given)
            twins = sum((old.name, old.description) == (new.name, new.description) for old in self._functions.values())
            self._functions[id(given)] = replace(new, twin=twins)
        return self._functions[id(given)]

    def _scalar(self, given: Any, location: tuple[str | int, ...]) -> Any:
        value = plain_value(given)
        if value is None and given is not None:  # a blank threshold would turn its check off
            self._problems.append(Problem(self._where(location), f"This is {given}, which is no value."))
        elif isinstance(value, list):
            return self._value(value, location)
        elif isinstance(value, str | PathLike):
            return without_surrogates(str(fspath(value)))
        elif isinstance(value, timedelta):
            return f"{value.total_seconds():.0f}s"
        elif isinstance(value, date):
            return value.isoformat()
        elif value is None or isinstance(value, int | float):
            return value
        else:
            what = f"A setting cannot be of the type {type(given).__name__}."
            self._problems.append(Problem(self._where(location), what, "Write it as it would stand in YAML."))
        return None

    def _where(self, location: Location) -> str:
        return _subscripted(self._name, location)


def _is_entry(location: Location) -> bool:
    """Whether a metric stands here: in a layer's list, or alone in its place."""
    return bool(location) and location[0] in LAYERS and [type(part) for part in location[1:]] in ([], [int])


def as_yaml(values: Any) -> str:
    """For the record of a run. A function stands there by its name, and its source is in its version."""

    def named(value: Any) -> Any:
        if isinstance(value, dict):
            return {named(key): named(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(named, value))
        return f"<function {value}>" if isinstance(value, GivenFunction) else value

    yaml, text = YAML(), StringIO()
    yaml.width = 120
    yaml.dump(orjson.loads(encode(named(values))), text)
    return text.getvalue()
