"""The entries of a layer: a bare name, a name with options, or `use:` of a shared judge."""

from dataclasses import dataclass
from typing import Any

from evalstack.core.errors import suggest
from evalstack.specs.checker import Checker, Place
from evalstack.specs.names import SpecNames
from evalstack.tasks import catalog
from evalstack.tasks.metric import Layer, Metric

_FORM = "A metric is a name, or a name with its options indented under it."


@dataclass(frozen=True)
class Entry:
    id: str
    layer: Layer
    place: Place
    metric: Metric | None  # None where it has a mistake: its id still counts as known


def read_entry(given: Any, layer: Layer, place: Place, names: SpecNames, checker: Checker) -> Entry | None:
    if isinstance(given, dict) and "use" in given:
        return _shared(given, layer, place, names, checker)
    if (parts := _name_and_options(given, place, checker)) is None:
        return None
    name, options = parts
    metric = _build(name, options, place / name, names, checker)
    return Entry(str(options.get("id") or name), layer, place / name, metric)


def _shared(given: dict[str, Any], layer: Layer, place: Place, names: SpecNames, checker: Checker) -> Entry:
    """Options beside `use` replace the file's."""
    judge, judges = str(given["use"]), names.workspace.shared("judges")
    overrides = {key: value for key, value in given.items() if key != "use"}
    metric_id, metric = str(overrides.get("id") or judge.rpartition("/")[2]), None
    if judge not in judges:
        checker.add(place, f"There is no judge `{judge}` in registry/judges.", suggest(judge, judges))
        return Entry(metric_id, layer, place, None)
    with checker.collecting():
        file, content = checker.read(judges[judge])
        is_bare_rubric = isinstance(content, dict) and bool({"criteria", "prompt"} & content.keys())
        if parts := ("rubric", content) if is_bare_rubric else _name_and_options(content, file, checker):
            name, options = parts
            metric_id = str(overrides.get("id") or options.get("id") or metric_id)
            places = dict.fromkeys(overrides, place) | ({} if "model" in options else {"model": place})
            at = file if is_bare_rubric else file / name
            metric = _build(name, options | overrides | {"id": metric_id}, at, names, checker, places)
    return Entry(metric_id, layer, place, metric)


def _name_and_options(given: Any, place: Place, checker: Checker) -> tuple[str, dict[str, Any]] | None:
    if isinstance(given, str):
        return given, {}
    if isinstance(given, dict) and given:
        (name, options), *others = given.items()
        if others:
            checker.add(place / others[0][0], f"`{others[0][0]}` stands beside `{name}`, not under it.", _FORM)
        if options is None or isinstance(options, dict):
            return name, (options or {}) | dict(others)
        kind = catalog.built_in().get(name)
        required = [key for key, field in kind.model_fields.items() if field.is_required()] if kind else []
        if kind is None or len(required) == 1:  # `contains: Paris`
            return name, {kind.model_fields[key].alias or key: options for key in required if kind} | dict(others)
    checker.add(place, "This is not a metric.", _FORM)
    return None


def _build(
    name: str,
    options: dict[str, Any],
    place: Place,
    names: SpecNames,
    checker: Checker,
    elsewhere: dict[str, Place] | None = None,
) -> Metric | None:
    if (kind := catalog.built_in().get(name)) is None:
        is_shared = name in names.workspace.shared("judges")
        fix = f"Write `use: {name}`." if is_shared else suggest(name, catalog.built_in())
        checker.add(place, f"There is no metric `{name}`.", fix)
        return None
    metric = checker.validate(kind, options, place, names, elsewhere)
    with checker.collecting(place):
        return metric if metric and metric.lineage else None  # a local model that is not to be had shows here
    return None
