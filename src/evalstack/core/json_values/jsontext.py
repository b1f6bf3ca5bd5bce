"""JSON for any value that a file or a reply can hold."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import orjson

from evalstack.core.limits import NESTING

_INTEGERS = range(-(2**63), 2**64)


def encode(value: Any, *, canonical: bool = False, indent: bool = False) -> bytes:
    """Any value as JSON bytes. With `canonical`, equal values give equal bytes whatever the order of their keys."""
    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
    if canonical:
        options |= orjson.OPT_SORT_KEYS
    if indent:
        options |= orjson.OPT_INDENT_2
    try:
        return orjson.dumps(value, _plain, options)
    except orjson.JSONEncodeError:
        return orjson.dumps(_encodable(value), _plain, options)


def dumps(value: Any, *, indent: bool = False) -> str:
    """Any value as JSON text."""
    return encode(value, indent=indent).decode()


def without_surrogates(text: str) -> str:
    """Text that can be written as UTF-8. A lone surrogate, which is legal in JSON, is replaced."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def has_only_repr(value: object) -> bool:
    """Whether its class gives it no text of its own."""
    return not any("__str__" in vars(base) for base in type(value).__mro__[:-1])


def opaque_type(value: object, depth: int = 0) -> str | None:
    """The type of an object within `value`, such as a generator, that has no text but `<what it is>`."""
    if isinstance(value, str | int | float | None) or depth > NESTING:
        return None
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return next(filter(None, (opaque_type(item, depth + 1) for item in items)), None)
    text = str(value)
    is_described = has_only_repr(value) and text.startswith("<") and not hasattr(value, "model_dump")
    return type(value).__name__ if is_described or " at 0x" in text else None


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, Decimal):
        return float(value) if str(float(value)) == str(value) else str(value)
    if hasattr(value, "model_dump") and not isinstance(
        value, type
    ):  # an SDK's message, whose text would hide its calls
        return value.model_dump()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _encodable(value: Any) -> Any:
    match value:
        case str():
            return without_surrogates(value)
        case int() if int(value) not in _INTEGERS:
            return str(value)
        case Mapping():
            return {_encodable(key): _encodable(item) for key, item in value.items()}
        case list() | tuple():
            return [_encodable(item) for item in value]
    return value
