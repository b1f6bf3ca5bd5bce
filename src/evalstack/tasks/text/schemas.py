"""JSON Schemas: whether one can be used, and where a value breaks it."""

import re
from collections.abc import Iterator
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

_HOLD_SCHEMAS = frozenset(
    "allOf anyOf oneOf not if then else items prefixItems additionalItems contains unevaluatedItems "  # noqa: SIM905
    "additionalProperties unevaluatedProperties propertyNames".split()
)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependencies", "dependentSchemas", "$defs", "definitions")
_LOOKALIKES = ("cost",)  # a word of its own, one letter away from a keyword


def refuse_misspelt_keywords(schema: Any) -> None:
    """Raise ValueError for a key that is nearly a rule's keyword, which a validator would pass over."""
    for key in _keys_in(schema):
        if key not in _RULES and key not in _WITHOUT_EFFECT_ALONE and (meant := _keyword_near(str(key))):
            raise ValueError(f"A schema has no keyword `{key}`, so it would check nothing. Did you mean `{meant}`?")


def _keys_in(schema: Any) -> Iterator[Any]:
    """Those in the place of a keyword, and so neither the names of properties nor the keys of a value."""
    for part in schema if isinstance(schema, list) else ():
        yield from _keys_in(part)
    for key, value in schema.items() if isinstance(schema, dict) else ():
        yield key
        if key in _HOLD_SCHEMAS:
            yield from _keys_in(value)
        elif key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            yield from _keys_in(list(value.values()))


def _keyword_near(key: str) -> str | None:
    from rapidfuzz.distance import OSA

    if key.lower().startswith(("x-", "x_", "_")) or key in _LOOKALIKES:
        return None
    slips, meant = min((OSA.distance(_letters(key), _letters(rule)), rule) for rule in _RULES)
    length = len(_letters(meant))
    return meant if slips <= (0 if length < 4 else 1 if length < 8 else 2) else None


def _letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def refuse_schema_without_rules(schema: Any) -> None:
    """Raise ValueError for an example of the output, or a provider's wrapper of a schema, which any JSON would pass."""
    if isinstance(schema, dict) and _RULES.isdisjoint(schema) and schema.keys() - _WITHOUT_EFFECT_ALONE:
        inner = next((key for key, value in schema.items() if key in _WRAPPED_UNDER and isinstance(value, dict)), None)
        fix = f"Give what stands under `{inner}`." if inner else "Describe the output with `type` and `properties`."
        raise ValueError(f"This schema has no rule, so any JSON would pass. {fix}")


def check_schema(schema: Any) -> None:
    """Raise ValueError where this is no usable JSON Schema."""
    _validator(encode(schema), False)


def first_violation(schema: Any, document: Any, *, checks_formats: bool = False) -> tuple[str, str] | None:
    """Where a document first breaks a schema, and how. Raises ValueError where it cannot be validated at all.

    `checks_formats` concerns a schema that names no draft. One that does has that draft's rule for `format`.
    """
    checks_formats = checks_formats and isinstance(schema, dict) and "$schema" not in schema
    error = next(iter(_validator(encode(schema), checks_formats).iter_errors(document)), None)
    return error and ("/".join(map(str, error.instance_path)) or "the top", error.message)


@lru_cache(maxsize=256)
def _validator(schema: bytes, checks_formats: bool) -> Any:
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(orjson.loads(schema), validate_formats=checks_formats or None, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        fix = " No `$ref` is fetched: put its target under `$defs`." if b'"$ref"' in schema else ""
        raise ValueError(f"This is not a usable JSON Schema: {str(error).splitlines()[0]}.{fix}") from None
