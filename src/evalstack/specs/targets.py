"""The `targets` section: each entry is one target, or a matrix of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from evalstack.core.cases import RECORDED
from evalstack.core.options import is_name
from evalstack.specs.checker import Checker, Place
from evalstack.specs.names import SpecNames
from evalstack.specs.wiring import Input, Wiring
from evalstack.tasks.targets.base import Target
from evalstack.tasks.targets.http import HttpTarget
from evalstack.tasks.targets.model import ModelTarget
from evalstack.tasks.targets.python import PythonTarget
from evalstack.tasks.user_code.given_function import GivenFunction

KINDS: dict[str, type[Target]] = {"http": HttpTarget, "python": PythonTarget, "model": ModelTarget}


@dataclass(frozen=True)
class TargetEntry:
    """One target as a spec lists it."""

    name: str
    place: Place
    target: Target | None  # None for the recorded outputs, and where it has a mistake

    @property
    def is_recorded(self) -> bool:
        return self.name == RECORDED


@dataclass(frozen=True)
class WiredTarget:
    """A target, with the source of each field that it reads."""

    name: str
    target: Target
    inputs: Mapping[str, Input]


def read_targets(section: Mapping[str, Any], place: Place, names: SpecNames, checker: Checker) -> list[TargetEntry]:
    """Read the `targets` section. A matrix gives one entry for each of its combinations."""
    entries: dict[str, TargetEntry] = {}
    for key, given in section.items():
        for name, options in _combinations(key, given) if isinstance(given, dict) and given else [(key, given)]:
            if name in entries:
                checker.add(place / key, f"Two targets are called `{name}`.", "Rename one.")
            entries[name] = TargetEntry(name, place / key, _build(name, options, place / key, names, checker))
    _check_apart(entries, checker)
    return list(entries.values())


def twins(targets: Mapping[str, Target]) -> Iterator[tuple[str, str]]:
    """Each target that differs from an earlier one only in what no version covers, with that one's name.

    Credentials and session ids are in no version, yet a service may answer each in its own way.
    """
    first: dict[str, str] = {}
    for name, target in targets.items():
        earlier = first.setdefault(target.lineage.own.hash, name)
        if targets[earlier].as_sent() != target.as_sent():
            yield name, earlier


def _check_apart(entries: Mapping[str, TargetEntry], checker: Checker) -> None:
    reused = {name: entry.target for name, entry in entries.items() if entry.target and not entry.target.is_live}
    for twin, first in twins(reused):
        what = f"`{twin}` differs from `{first}` only in keys or session ids, so they would share outputs."
        checker.add(entries[twin].place, what, "Give each its own `version` or, for a model, its own `params.user`.")


def _combinations(key: str, given: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    options = {"prompt" if name == "messages" else name: value for name, value in given.items()}
    if isinstance(options.get("model"), list):
        options["models"] = options.pop("model")
    axes = [_axis(single, options.pop(f"{single}s")) for single in ("prompt", "model") if options.get(f"{single}s")]
    for choice in product(*axes):
        labels = [label for label, _ in choice]
        if key != "matrix" or not axes:
            labels.insert(0, key)
        yield "/".join(labels), options | {name: value for _, option in choice for name, value in option.items()}


def _axis(option: str, values: Any) -> list[tuple[str, dict[str, Any]]]:
    def label(number: int, value: Any) -> str:
        return value if is_name(value) else f"{option}{number}"

    if not isinstance(values, dict):
        listed = values if isinstance(values, list) else [values]
        return [(label(number, value), {option: value}) for number, value in enumerate(listed, 1)]
    return [(name, {option: value}) for name, value in values.items()]


def _build(name: str, options: Any, place: Place, names: SpecNames, checker: Checker) -> Target | None:
    if name == RECORDED:
        if options:
            checker.add(
                place, f"`{RECORDED}` stands for the data's own outputs, and takes no settings.", "Rename this target."
            )
        return None
    options = {"model": options} if isinstance(options, str) else options
    options = {"python": options} if isinstance(options, GivenFunction) else options
    kind = next((kind for key, kind in KINDS.items() if isinstance(options, dict) and key in options), None)
    if kind is None:
        checker.add(place, "A target needs one of `model`, `http` or `python`.")
        return None
    with checker.collecting(place):
        target = checker.validate(kind, options, place, names)
        return target if target and target.lineage else None
    return None


def wire_target(entry: TargetEntry, target: Target, wiring: Wiring) -> WiredTarget:
    """Find the source of each field that a target reads, and report those that the data lacks."""
    inputs = {name: found for name in sorted(target.required() | target.optional()) if (found := wiring.field(name))}
    for name in sorted(target.required() - inputs.keys()):
        wiring.lacks(entry.place / "prompt", f"The target `{entry.name}`", name)
    if (
        isinstance(target, ModelTarget)
        and not target.prompt
        and inputs.keys().isdisjoint(("input", "messages", "images"))
    ):
        wiring.lacks(entry.place, f"The target `{entry.name}`", "input")
    return WiredTarget(entry.name, target, inputs)
