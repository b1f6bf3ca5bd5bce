"""LiteLLM's list of prices and windows, read without the seconds that importing LiteLLM takes."""

from datetime import date
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from evalstack.models.providers.table import PROVIDERS

SUGGESTED_MODEL = "openai/gpt-5.4-mini"  # wherever the starter, a message or the docs give an example


class Retirement(NamedTuple):
    """The last day on which a model is served, and the model that its provider suggests instead."""

    day: date
    successor: str | None


@cache
def _entries() -> dict[str, dict[str, Any]]:
    package = find_spec("litellm")
    assert package and package.origin
    listing = Path(package.origin).with_name("model_prices_and_context_window_backup.json")
    entries: dict[str, dict[str, Any]] = orjson.loads(listing.read_bytes())
    return entries


def entry(model_id: str) -> dict[str, Any]:
    """What LiteLLM knows of a model, which may be nothing."""
    provider, _, bare = model_id.partition("/")
    unprefixed = _entries().get(bare, {})
    same_provider = unprefixed.get("litellm_provider", "").startswith(provider)
    return _entries().get(model_id) or (unprefixed if same_provider else {})


def provider_of(model_id: str) -> str:
    """The provider of a model, by its prefix or else by the list. Blank where neither tells."""
    prefix, slash, _ = model_id.partition("/")
    return prefix if slash else entry(model_id).get("litellm_provider", "")


def is_provider(name: str) -> bool:
    """Whether LiteLLM has a provider of this name."""
    return bool(name) and (name in PROVIDERS or any(e.get("litellm_provider") == name for e in _entries().values()))


def retirement(model_id: str) -> Retirement | None:
    """When its provider stops serving the model, where that is announced."""
    listed = entry(model_id)
    day = listed.get("deprecation_date")
    return Retirement(date.fromisoformat(day), listed.get("successor_model")) if day else None


def default_reasoning_effort(model_id: str) -> str:
    """How hard a model reasons unless told otherwise. Older Claude models can reason, but do so only when asked."""
    listed = entry(model_id)
    if "claude" in model_id:
        reasons = listed.get("thinking_on_by_default") or listed.get("thinking_always_on")
    else:
        reasons = listed.get("supports_reasoning")
    return str(listed.get("default_reasoning_effort", "medium")) if reasons else "none"
