"""What the declarations say of themselves, for the reference pages and `evalstack metrics`."""

import inspect
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from evalstack.core.cases import as_text
from evalstack.datasets.source import Query, Source
from evalstack.models.budget import Budget
from evalstack.models.model import Model, Price
from evalstack.specs.schedules import Notify, Schedule
from evalstack.specs.sections import Gate, Human, Spec
from evalstack.tasks.agents.tools import Tool
from evalstack.tasks.conversations.settings import Conversation
from evalstack.tasks.conversations.simulator import Simulator
from evalstack.tasks.judging.scales import Scale
from evalstack.tasks.metric import Layer, Metric
from evalstack.tasks.targets.http import Http, HttpTarget
from evalstack.tasks.targets.model import ModelTarget
from evalstack.tasks.targets.python import PythonTarget

_KINDS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}
_KINDS |= {"array": "list", "object": "mapping"}


@dataclass(frozen=True)
class OptionManual:
    """One option, in words."""

    name: str
    takes: str
    default: str
    description: str


@dataclass(frozen=True)
class MetricManual:
    """One metric, in words, with the options that are its own."""

    name: str
    layer: Layer
    summary: str
    description: str
    reads: str
    options: list[OptionManual]


def section_models() -> dict[str, type[BaseModel]]:
    """The declaration of each section of a spec, by its title in the reference."""
    return {
        "Top level": Spec,
        "dataset": Source,
        "sql": Query,
        "models": Model,
        "price": Price,
        "targets: a model": ModelTarget,
        "tools": Tool,
        "targets: a service": HttpTarget,
        "http": Http,
        "targets: a function": PythonTarget,
        "conversation": Conversation,
        "user": Simulator,
        "human": Human,
        "gates": Gate,
        "budget": Budget,
        "A recurring flow": Schedule,
        "notify": Notify,
    }


def metric_manual(metric: type[Metric]) -> MetricManual:
    """Describe a metric from its declaration."""
    description = inspect.cleandoc(metric.__doc__ or "")
    needs = [" or ".join(f"`{name}`" for name in ([need] if isinstance(need, str) else need)) for need in metric.needs]
    return MetricManual(
        name=metric.name,
        layer=metric.layer,
        summary=" ".join(description.partition("\n\n")[0].split()),
        description=description,
        reads=", ".join(needs) or "the fields that its options name",
        options=[option for option in option_manual(metric) if option.name not in Metric.model_fields],
    )


def option_manual(model: type[BaseModel]) -> list[OptionManual]:
    """Describe each option of a metric, or of a section of a spec."""
    properties = model.model_json_schema(schema_generator=WithoutDefaults).get("properties", {})
    return [
        OptionManual(
            name=field.alias or name,
            takes=" or ".join(dict.fromkeys(_kinds(properties[field.alias or name]))),
            default="required" if field.is_required() else _default(field.default),
            description=field.description or "",
        )
        for name, field in model.model_fields.items()
    ]


class WithoutDefaults(GenerateJsonSchema):
    """Some defaults, such as a scale, are no JSON."""

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])


def _kinds(schema: dict[str, Any]) -> list[str]:
    if "enum" in schema:
        return [f"`{choice}`" for choice in schema["enum"]]
    if "anyOf" in schema:
        return [kind for choice in schema["anyOf"] if choice.get("type") != "null" for kind in _kinds(choice)]
    return ["mapping" if "$ref" in schema else _KINDS.get(schema.get("type", ""), "any value")]


def _default(value: Any) -> str:
    if isinstance(value, timedelta):
        return f"`{value.days}d`" if value.days else f"`{value.seconds // 60}m`"
    if isinstance(value, Scale):
        return f"`[{value.low}, {value.high}]`"
    return "" if value is None or value in ([], {}) or isinstance(value, BaseModel) else f"`{as_text(value)}`"
