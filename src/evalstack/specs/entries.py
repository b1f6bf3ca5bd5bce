"""The entries of a layer: a bare name, a name with options, or `use:` of a shared judge."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evalstack.core.errors import suggest
from evalstack.specs.checker import Checker, Place
from evalstack.specs.names import SpecNames
from evalstack.tasks import catalog
from evalstack.tasks.composite import Composite
from evalstack.tasks.metric import Layer, Metric
from evalstack.tasks.user_code.custom import declare
from evalstack.tasks.user_code.given_function import GivenFunction

_FORM = "A metric is a name, or a name with its options indented under it."
MAIN_VALUE = ": "  # holds the value of `contains: Paris` until the metric is known


@dataclass(frozen=True)
class Entry:
    """One metric as a spec lists it."""

    id: str
    layer: Layer
    place: Place
    metric: Metric | None  # None where it has a mistake: its id still counts as known


def read_entry(given: Any, layer: Layer, place: Place, names: SpecNames, checker: Checker) -> Entry | None:
    """Read one item of a layer's list. None where it is too malformed even to have an id."""
    if isinstance(given, dict) and "use" in given:
        return _shared(given, layer, place, names, checker)
    if (parts := name_and_options(given, place, checker)) is None:
        return None
    name, options = parts
    place /= str(name)
    metric = _build(name, options, place, names, checker)
    return Entry(metric.label if metric else str(options.get("id") or name), layer, place, metric)


def composite_entry(name: str, weights: Any, entries: Mapping[str, Entry], place: Place, checker: Checker) -> Entry:
    """Read one item of `composite`: the weights of metrics that come before it."""
    weights = weights if isinstance(weights, dict) else {}
    if not weights:
        checker.add(place, "A composite is a mapping of metric ids to weights.")
    for part in weights:
        if part not in entries:
            checker.add(
                place / part, f"There is no metric `{part}` in the layers or above this.", suggest(part, entries)
            )
    parts = [metric for part in weights if part in entries and (metric := entries[part].metric)]
    if not parts or len(parts) < len(weights):
        return Entry(name, "composite", place, None)
    given = Composite.settings(name, parts, list(weights.values()))
    quiet = Checker()  # the spec's own model reports a bad weight
    return Entry(name, "composite", place, quiet.validate(Composite, given, place))


def _shared(given: dict[str, Any], layer: Layer, place: Place, names: SpecNames, checker: Checker) -> Entry:
    """Options beside `use` replace the file's."""
    judge, judges = str(given["use"]), names.workspace.shared("judges")
    overrides = {key: value for key, value in given.items() if key != "use"}
    metric_id, metric = str(overrides.get("id") or judge.rpartition("/")[2]), None
    if judge not in judges and judge in catalog.built_in():  # such as `refusal`, which needs no file
        return Entry(metric_id, layer, place, _build(judge, overrides, place, names, checker))
    if judge not in judges:
        checker.add(place, f"There is no judge `{judge}` in registry/judges.", suggest(judge, judges))
        return Entry(metric_id, layer, place, None)
    with checker.collecting():
        file, content = checker.read(judges[judge])
        is_bare_rubric = holds_bare_rubric(content)
        if parts := ("rubric", content) if is_bare_rubric else name_and_options(content, file, checker):
            name, options = parts
            metric_id = str(overrides.get("id") or options.get("id") or metric_id)
            places = dict.fromkeys(overrides, place) | ({} if "model" in options else {"model": place})
            at = file if is_bare_rubric else file / str(name)
            metric = _build(name, options | overrides | {"id": metric_id}, at, names, checker, places)
    return Entry(metric_id, layer, place, metric)


def holds_bare_rubric(content: Any) -> bool:
    """Whether a judge's file has a rubric's options alone, without `rubric:` above them."""
    return isinstance(content, dict) and bool({"criteria", "prompt"} & content.keys())


def name_and_options(given: Any, place: Place, checker: Checker) -> tuple[str | GivenFunction, dict[str, Any]] | None:
    """An entry without `use`, in its two parts."""
    if isinstance(given, str | GivenFunction):
        return given, {}
    if isinstance(given, dict) and given:
        (name, options), *others = given.items()
        if others:
            checker.add(place / others[0][0], f"`{others[0][0]}` stands beside `{name}`, not under it.", _FORM)
        if isinstance(options, GivenFunction):  # {"short": lambda output: ...}
            return options, {"id": str(name)} | dict(others)
        if options is None or isinstance(options, dict):
            return name, (options or {}) | dict(others)
        return name, {MAIN_VALUE: options} | dict(others)
    checker.add(place, "This is not a metric.", _FORM)
    return None


def _build(
    name: str | GivenFunction,
    options: dict[str, Any],
    place: Place,
    names: SpecNames,
    checker: Checker,
    elsewhere: dict[str, Place] | None = None,
) -> Metric | None:
    with checker.collecting(place):
        if isinstance(name, GivenFunction):
            kind = declare(name.name, name.loaded, name.content(), name)
        elif found := catalog.find(name, names.root):
            kind = found
        else:
            is_shared = name in names.workspace.shared("judges")
            fix = f"Write `use: {name}`." if is_shared else suggest(name, catalog.names(names.root))
            checker.add(place, f"There is no metric `{name}`.", fix)
            return None
        if MAIN_VALUE in options:
            if not kind.main_option:
                checker.add(place, f"`{name}` takes no value by itself.", _FORM)
                return None
            options = {kind.main_option if key == MAIN_VALUE else key: value for key, value in options.items()}
        metric = checker.validate(kind.for_options(options), options, place, names, elsewhere)
        return metric if metric and metric.lineage else None  # a local model that is not to be had shows here
    return None
