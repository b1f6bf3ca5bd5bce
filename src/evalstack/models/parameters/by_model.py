"""The parameters of a request that depend on the model, and the reading of a refusal of one.

A model is known here by its own name, so it is treated alike under any provider's prefix.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from evalstack.models.model import Model

_CACHEABLE_CHARACTERS = 4096  # about 1,024 tokens, the least that Claude caches
# Google advises against a low temperature from Gemini 3 on: it can make the model loop.
_KEEPS_ITS_TEMPERATURE = re.compile(r"gemini-([3-9]|\d\d)(?!\d)|gemini-(pro|flash)(-lite)?-latest")
_REPLY_LIMIT = r"max_?(completion_?|output_?|new_?)?tokens"
_SPELLINGS = {
    "response_format": r"response.?format|schema|structured|grammar|tool_choice|output_format",
    "max_tokens": _REPLY_LIMIT,
    "max_completion_tokens": _REPLY_LIMIT,
    "reasoning_effort": r"\breasoning.?effort\b|\bthinking",
    "user": r"(parameter|argument|field)\W+user\b",  # any refusal of a message may name the role
}
_UNSUPPORTED = re.compile(r"not support|unsupported|not allowed|not enabled", re.IGNORECASE)
_STATED_WINDOW = re.compile(r"maximum context length is (\d+)")
_WANTS_COMPLETION_TOKENS = re.compile(r"use \W?max_completion_tokens", re.IGNORECASE)


def advised_against(model: Model) -> set[str]:
    """Those of a judge's preferred parameters that this model is better off without."""
    return {"temperature"} if _KEEPS_ITS_TEMPERATURE.search(model.model) else set()


def prompt_caching(model: Model, messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Other providers cache a repeated start by themselves. Claude must be told where it ends."""
    fixed = messages[0]["content"] if messages and messages[0]["role"] == "system" else ""
    if "claude" in model.model and not model.model.startswith("openai/") and len(fixed) > _CACHEABLE_CHARACTERS:
        return {"cache_control_injection_points": [{"location": "message", "role": "system"}]}
    return {}


def names_in(params: Mapping[str, Any]) -> set[str]:
    """The parameters as the provider sees them: LiteLLM lifts those under `extra_body` to the top."""
    extra = params.get("extra_body")
    return {*params, *(extra if isinstance(extra, dict) else ())}


def named_in(refusal: str, parameters: Iterable[str]) -> set[str]:
    """The parameters that a refusal speaks of, in any provider's spelling, such as `topP` for `top_p`."""

    def pattern(name: str) -> str:
        return _SPELLINGS.get(name) or rf"\b{re.escape(name).replace('_', '_?')}\b"

    return {name for name in parameters if re.search(pattern(name), refusal, re.IGNORECASE)}


def unsupported_in(refusal: str, parameters: Iterable[str]) -> set[str]:
    """The parameters that the model takes in no form, as opposed to one case's value for them."""
    return named_in(refusal, parameters) if _UNSUPPORTED.search(refusal) else set()


def limit_fills_window(model: Model, refusal: str) -> bool:
    """Whether the model's own `max_tokens` leaves no room for any prompt, in the window that a refusal states."""
    stated = _STATED_WINDOW.search(refusal)
    return bool(stated and model.output_limit and model.output_limit >= int(stated[1]))


def wants_completion_tokens(refusal: str) -> bool:
    """OpenAI's reasoning models refuse `max_tokens`. LiteLLM renames it only for those that it knows by name."""
    return bool(_WANTS_COMPLETION_TOKENS.search(refusal))


def is_about_reply_limit(refusal: str, tokens: int) -> bool:
    """Servers name the parameter, or only its value, as in "you requested 1024 in the completion"."""
    return bool(re.search(rf"{_REPLY_LIMIT}|\b{tokens} (in the (completion|output)|output tokens)", refusal, re.I))
