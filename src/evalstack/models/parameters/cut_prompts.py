"""Keeps Ollama from answering a prompt that it has cut, which by default it does without a word."""

from typing import Any

from evalstack.models.model import CHARACTERS_PER_TOKEN, Model

_DEFAULT_WINDOW = 16_384  # the same for every call, since a change makes the server load the model again
_MARGIN = 8  # tokens by which a prompt that was cut to fit may fall short of the window
_MOST_CHARACTERS_PER_TOKEN = 6  # in ordinary text; fewer tokens than that were not the whole of it


def window_sent(model: Model) -> int | None:
    """The window that its server is told to use. None for one that refuses a long prompt by itself."""
    if not (parameter := model.provider.window_parameter):
        return None
    given = model.params.get(parameter)
    return given if isinstance(given, int) else model.context_window or min(model.window or 10**9, _DEFAULT_WINDOW)


def arguments_against_cuts(model: Model, operation: str) -> dict[str, Any]:
    """Newer servers refuse a long prompt when told to. Older ones ignore that, and `why_cut` catches them."""
    if not (parameter := model.provider.window_parameter):
        return {}
    if operation != "chat":
        return {"truncate": False}
    return {
        "model": f"{model.provider.chat_prefix}/{model.model.partition('/')[2]}",
        parameter: window_sent(model),
        "extra_body": {"truncate": False, "shift": False} | model.params.get("extra_body", {}),
    }


def why_cut(model: Model, messages: list[dict[str, Any]], tokens_read: int | None) -> str | None:
    """A cut prompt fills the window, or has far fewer tokens than its text, which would not have fitted."""
    if not (window := window_sent(model)) or not tokens_read:
        return None
    characters = sum(len(_text_of(message.get("content"))) for message in messages)
    is_short = characters > max(window * CHARACTERS_PER_TOKEN, tokens_read * _MOST_CHARACTERS_PER_TOKEN)
    if is_short or tokens_read >= window - _MARGIN:
        return f"The server cut the prompt to fit a window of {window:,} tokens. Raise the model's `context_window`."
    return None


def _text_of(content: str | list[dict[str, Any]] | None) -> str:
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""
