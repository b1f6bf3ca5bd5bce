"""Which family a model belongs to, by its own name: a provider's prefix says only who hosts it."""

import re

_FAMILIES = {
    "gpt": r"(chat)?gpt|o[1-9](?![a-z0-9])|codex",
    "claude": r"claude|opus|sonnet|haiku",
    "gemini": r"gemini|gemma",
    "qwen": r"qwen|qwq",
    "deepseek": r"deepseek",
    "llama": r"llama",
    "mistral": r"(mi[sx]|code|mini|magi|dev)s?tral",
    **{name: name for name in ("grok", "phi", "command", "nova", "kimi", "glm", "smollm", "flan", "granite")},
}


def family_of(served: str) -> str | None:
    """The family of a served model, such as `gpt`. None where its name does not tell."""
    name = served.lower().rpartition("/")[2]
    return next(
        (family for family, pattern in _FAMILIES.items() if re.search(rf"(?<![a-z])({pattern})(?![a-z])", name)), None
    )
