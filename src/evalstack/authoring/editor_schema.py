"""The JSON Schema that gives editors completion and help for a spec."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from evalstack.authoring.manual import WithoutDefaults, metric_manual
from evalstack.specs.sections import LAYERS, Spec
from evalstack.specs.targets import KINDS
from evalstack.tasks import catalog
from evalstack.tasks.metrics.rubric import Rubric

_TEXT, _NOTHING = {"type": "string"}, {"type": "null"}
_FILLED_IN_LATER = {"type": "string", "pattern": r"\{\{|\{%|\$\{"}


def spec_schema() -> dict[str, Any]:
    """The schema of a whole spec, with the options of every built-in metric and kind of target."""
    metrics = catalog.built_in()
    models: list[type[BaseModel]] = [Spec, *metrics.values(), *KINDS.values()]
    _, schema = models_json_schema([(model, "validation") for model in models], schema_generator=WithoutDefaults)
    definitions = schema["$defs"]
    for definition in definitions.values():
        for name, option in definition.get("properties", {}).items():
            definition["properties"][name] = {
                "description": option.pop("description", ""),
                "anyOf": [option, _FILLED_IN_LATER],
            }
    judged, model_target = definitions[Rubric.__name__]["properties"], definitions[KINDS["model"].__name__]
    definitions[metrics["task_completion"].__name__]["properties"] |= judged
    matrix = {"type": ["array", "object"], "description": "One target for each combination of `models` and `prompts`."}
    model_target["properties"] |= {
        "models": matrix,
        "prompts": matrix,
        "messages": {"type": "array"},
        "model": {"type": ["string", "array", "object"]},
    }
    model_target.pop("required")
    definitions["Metric"] = _metric(metrics, judged)
    top = definitions.pop(Spec.__name__)
    shapes: dict[str, Any] = {layer: {"type": "array", "items": _ref("Metric")} for layer in LAYERS}
    shapes["dataset"] = {"anyOf": [_TEXT, {"type": "array"}, _ref("Source")]}
    shapes["models"] = {"type": "object", "additionalProperties": {"anyOf": [_TEXT, _ref("Model")]}}
    targets = [_TEXT, _NOTHING, *(_ref(kind.__name__) for kind in KINDS.values())]
    shapes["targets"] = {"type": "object", "additionalProperties": {"anyOf": targets}}
    for name, shape in shapes.items():
        top["properties"][name]["anyOf"] = [shape, _NOTHING]
    return {"$schema": "http://json-schema.org/draft-07/schema#", **top, "$defs": definitions}


def _metric(metrics: dict[str, Any], judged: dict[str, Any]) -> dict[str, Any]:
    """A name that is not known may be the user's own metric."""
    summaries = {name: metric_manual(metric).summary for name, metric in metrics.items()}
    shorthand = {"type": ["string", "number", "array", "null"]}
    named = {
        name: {"description": summaries[name], "anyOf": [_ref(metric.__name__), shorthand]}
        for name, metric in metrics.items()
    }
    use = {
        "use": _TEXT
        | {"description": "A judge in registry/judges, or a ready one. Options beside it replace the file's."}
    }
    return {
        "anyOf": [
            *({"const": name, "description": summary} for name, summary in summaries.items()),
            _TEXT,
            {"type": "object", "properties": use | judged, "required": ["use"]},
            {"type": "object", "properties": named, "maxProperties": 1},
        ]
    }


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{name}"}
