"""JSON Schemas: whether one can be used, and where a value breaks it."""

from functools import lru_cache
from typing import Any

import orjson

from evalstack.core.json_values.jsontext import encode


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
