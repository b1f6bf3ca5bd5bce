"""LiteLLM's list of prices and windows, read without the seconds that importing LiteLLM takes."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import orjson

_SELF_HOSTED = {"hosted_vllm", "huggingface", "infinity", "litellm_proxy", "llamafile", "lm_studio", "ollama_chat"}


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
    prefix, slash, _ = model_id.partition("/")
    return prefix if slash else entry(model_id).get("litellm_provider", "")


def is_provider(name: str) -> bool:
    return bool(name) and (name in _SELF_HOSTED or any(e.get("litellm_provider") == name for e in _entries().values()))
