"""Whether a call is one that its tool takes. Tools that run and `tool_validity` ask the same question."""

from collections.abc import Mapping
from typing import Any

from evalstack.core.cases import as_list, as_text, excerpt
from evalstack.core.errors import CaseError, listed
from evalstack.core.json_values.cells import structure
from evalstack.core.messages import ToolCall
from evalstack.core.messages.keys import first, plain_keys
from evalstack.tasks.text.schemas import check_schema, first_violation

_ANY_ARGUMENTS = {"type": "object"}
_SCHEMA_KEYS = ("parameters", "input_schema", "parameters_json_schema")
_WITHOUT_SCHEMA = {"name", "description", "type", "strict", *_SCHEMA_KEYS}


def schemas_of(tools: Any) -> dict[str, Any]:
    """By name, the schemas of tools in OpenAI's, Anthropic's or MCP's form. Raises CaseError for any other."""
    schemas = {}
    for tool in as_list(structure(tools)):
        body = plain_keys(plain_keys(tool).get("function", tool))
        schema = structure(first(body, *_SCHEMA_KEYS))
        may_be_elsewhere = schema is None and any(isinstance(body[key], dict) for key in body.keys() - _WITHOUT_SCHEMA)
        if not isinstance(body.get("name"), str) or may_be_elsewhere:
            raise CaseError(f"The tool `{excerpt(as_text(tool), 60)}` needs a `name`, and its schema as `parameters`.")
        schemas[body["name"]] = _ANY_ARGUMENTS if schema is None else schema
        try:
            check_schema(schemas[body["name"]])
        except ValueError as error:
            raise CaseError(f"The tool `{body['name']}` has a mistake in its `parameters`. {error}") from None
    return schemas


def fault_of(call: ToolCall, schemas: Mapping[str, Any]) -> str | None:
    """Why the call cannot be carried out, in words for the model that made it."""
    if call.name not in schemas:
        return f"There is no tool `{call.name}`." + (f" The tools are: {listed(schemas)}." if schemas else "")
    if call.broken:
        return "The arguments are not valid JSON."
    if not isinstance(arguments := {} if call.arguments is None else call.arguments, dict):
        return "The arguments are not a JSON object."
    try:
        violation = first_violation(schemas[call.name], arguments)
    except ValueError as error:  # a lone surrogate, or nesting past the validator's depth
        return f"The arguments cannot be read: {error}."
    return violation and f"The arguments do not fit the tool's schema. At {violation[0]}: {violation[1]}."
