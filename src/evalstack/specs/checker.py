"""Validation that goes on after a mistake, so that all of them are reported at once."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evalstack.core.disk.yamltext import Document, read_yaml
from evalstack.core.errors import InvalidInput, Problem, suggest
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.settings_secrets import note_variable

M = TypeVar("M", bound=BaseModel)

VARIABLE = re.compile(r"(\$?)\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
INLINE_CASES = (("dataset", "cases"), ("dataset",))
_EXPECTED = {
    "dict_type": "a mapping of names to values",
    "model_type": "a mapping of names to values",
    "list_type": "a list",
    "string_type": "text",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_parsing": "a number",
    "bool_parsing": "true or false",
    "string_pattern_mismatch": "a name of letters, digits, `_` and `-`",
}


@dataclass(frozen=True)
class Place:
    """A value's place in a file."""

    document: Document
    location: tuple[str | int, ...] = ()

    def __truediv__(self, part: str | int) -> "Place":
        return Place(self.document, (*self.location, part))

    def __str__(self) -> str:
        return self.document.where(self.location)


class Checker:
    """Collects the mistakes in a spec, each with its place, so that one pass reports them all."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._unset: list[Place] = []  # places whose value is unknown, and so not worth a second complaint
        self.variables: dict[tuple[str | int, ...], list[str]] = defaultdict(list)  # the values put in at each location

    def add(self, place: Place | str, what: str, fix: str = "") -> None:
        self.problems.append(Problem(str(place), secrets.scrub(what), fix))

    @contextmanager
    def collecting(self, place: Place | None = None) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            self.problems += error.problems
        except AlreadyReported:
            pass
        except ValueError as error:
            self.add(place or "", str(error))

    def finish(self) -> None:
        if self.problems:
            raise InvalidInput(*sorted(self.problems, key=_file_order))

    def read(self, path: Path) -> tuple[Place, Any]:
        """A YAML file with `${NAME}` expanded in its settings."""
        return self.adopt(read_yaml(path))

    def adopt(self, document: Document) -> tuple[Place, Any]:
        """A document's values with `${NAME}` expanded. Its mistakes join the others."""
        self.problems += document.problems
        return Place(document), self._expanded(document.data, Place(document))

    def validate(
        self,
        model: type[M],
        given: Any,
        place: Place,
        context: object = None,
        elsewhere: dict[str, Place] | None = None,
    ) -> M | None:
        """`elsewhere` has the places of the options that were not written at `place`."""
        try:
            return model.model_validate(given, context=context)
        except ValidationError as error:
            for details in error.errors():
                base = (elsewhere or {}).get(str(details["loc"][0]), place) if details["loc"] else place
                at = Place(base.document, (*base.location, *details["loc"]))
                if at not in self._unset and not isinstance(details.get("ctx", {}).get("error"), AlreadyReported):
                    self.add(at, *_explained(model, details))
            return None

    def _expanded(self, value: Any, place: Place) -> Any:
        if place.location in INLINE_CASES and isinstance(value, list):
            return value
        if isinstance(value, dict):
            return {key: self._expanded(item, place / str(key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expanded(item, place / index) for index, item in enumerate(value)]
        return VARIABLE.sub(lambda found: self._variable(found, place), value) if isinstance(value, str) else value

    def _variable(self, found: re.Match[str], place: Place) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if (value := os.environ.get(name) or default) is None:
            self._unset.append(place)
            self.add(place, f"The variable {name} is not set.", "Export it, or put it in the workspace's .env file.")
            return found[0]
        note_variable(name, value)
        self.variables[place.location].append(value)
        return value


class AlreadyReported(ValueError):
    """A value rests on another whose mistake is in the list."""


def _file_order(problem: Problem) -> tuple[str, int]:
    file, _, line = problem.where.rpartition(":")
    return (file, int(line)) if line.isdigit() else (problem.where or "~", 0)


def _explained(model: type[BaseModel], details: ErrorDetails) -> tuple[str, str]:
    kind, location = details["type"], details["loc"]
    key = next((f"`{part}`" for part in reversed(location) if isinstance(part, str)), "This")
    if kind == "extra_forbidden":
        return f"There is no option {key} here.", suggest(str(location[-1]), _options_at(model, location[:-1]))
    if kind == "missing":
        return f"{key} is required.", ""
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", details["ctx"]["expected"])
        return f"{key} cannot be `{details['input']}`.", suggest(str(details["input"]), choices)
    if kind == "value_error":
        return str(details["ctx"]["error"]), ""
    if kind in _EXPECTED:
        return f"{key} must be {_EXPECTED[kind]}.", ""
    return f"{key}: {details['msg'].replace('Input should', 'it must')}.", ""


def _options_at(model: type[BaseModel], location: tuple[str | int, ...]) -> list[str]:
    for part in location:
        if field := model.model_fields.get(str(part)):
            model = next(_models_in(field.annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
