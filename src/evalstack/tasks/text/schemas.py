"""JSON Schemas: whether one can be used, and where a value breaks it."""

from functools import lru_cache
from typing import Any

import orjson

from evalstack.core.json_values.jsontext import encode

# Those of any draft that can reject a value. A validator passes over all other keys.
_RULES = frozenset(
    "$ref $dynamicRef $recursiveRef type enum const format allOf anyOf oneOf not if multipleOf minimum maximum "  # noqa: SIM905
    "exclusiveMinimum exclusiveMaximum minLength maxLength pattern items prefixItems contains unevaluatedItems "
    "minItems maxItems uniqueItems properties patternProperties additionalProperties unevaluatedProperties required "
    "propertyNames minProperties maxProperties dependencies dependentRequired dependentSchemas".split()
)

_WITHOUT_EFFECT_ALONE = frozenset(
    "$schema $id $anchor $comment $defs definitions title description default examples then else additionalItems "  # noqa: SIM905
    "minContains maxContains contentEncoding contentMediaType contentSchema".split()
)
_WRAPPED_UNDER = ("schema", "json_schema", "parameters", "input_schema")


def refuse_schema_without_rules(schema: Any) -> None:
    """Raise ValueError for an example of the output, or a provider's wrapper of a schema, which any JSON would pass."""
    if isinstance(schema, dict) and _RULES.isdisjoint(schema) and schema.keys() - _WITHOUT_EFFECT_ALONE:
        inner = next((key for key, value in schema.items() if key in _WRAPPED_UNDER and isinstance(value, dict)), None)
        fix = f"Give what stands under `{inner}`." if inner else "Describe the output with `type` and `properties`."
        raise ValueError(f"This schema has no rule, so any JSON would pass. {fix}")


def check_schema(schema: Any) -> None:
    """Raise ValueError where this is no usable JSON Schema."""
    _validator(encode(schema))


def first_violation(schema: Any, document: Any) -> tuple[str, str] | None:
    """Where a document first breaks a schema, and how. Raises ValueError where it cannot be validated at all."""
    error = next(iter(_validator(encode(schema)).iter_errors(document)), None)
    return error and ("/".join(map(str, error.instance_path)) or "the top", error.message)


@lru_cache(maxsize=256)
def _validator(schema: bytes) -> Any:
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(orjson.loads(schema), offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        fix = " No `$ref` is fetched: put its target under `$defs`." if b'"$ref"' in schema else ""
        raise ValueError(f"This is not a usable JSON Schema: {str(error).splitlines()[0]}.{fix}") from None
