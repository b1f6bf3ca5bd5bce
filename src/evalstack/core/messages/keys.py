"""The keys of a logged object, which each SDK spells in its own way."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeAlias

from evalstack.core.cases import as_text

Logged: TypeAlias = Mapping[str, Any]


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    """A name such as `toolCallId` or `tool-call-id` as `tool_call_id`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


def plain_keys(raw: Any) -> Logged:
    """An object with `toolCallId` as `tool_call_id`, and without the nulls that SDKs write for what is absent."""
    if not isinstance(raw, dict):
        return {}
    return {snake_case(str(key)): value for key, value in raw.items() if value is not None}


def first(logged: Logged, *keys: str) -> Any:
    """The value under the first of these keys that the object has."""
    for key in keys:  # a generator would take three times as long, for each of many messages
        if key in logged:
            return logged[key]
    return None


def first_text(logged: Logged, *keys: str) -> str | None:
    """The first value under these keys that is not empty, as text."""
    for key in keys:
        if key in logged and (text := as_text(logged[key])):
            return text
    return None
