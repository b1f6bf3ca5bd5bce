"""A provider's own word for why a reply ended. LiteLLM turns `error`, and any that it does not know, into `stop`."""

from contextvars import ContextVar
from typing import Any

from litellm.litellm_core_utils import core_helpers

_translated: ContextVar[list[Any]] = ContextVar("translated")


class _NotingTable(dict[str, Any]):
    """For Bedrock, Anthropic and Ollama, LiteLLM keeps the word nowhere, so it is noted as it is looked up."""

    def get(self, ending: str, default: Any = None) -> Any:
        _translated.get([]).append(ending)
        return super().get(ending, default)


if _table := getattr(core_helpers, "_FINISH_REASON_MAP", None):  # it is private; a test tells when it has moved
    vars(core_helpers)["_FINISH_REASON_MAP"] = _NotingTable(_table)


def begin_chat() -> None:
    """Call it in the request's own task."""
    _translated.set([])


def native_endings(choice: Any) -> list[str]:
    """All that the provider said of how the present request's reply ended."""
    own = getattr(choice, "provider_specific_fields", None) or {}
    said = ["error" if own.get("error") else None, own.get("native_finish_reason"), *_translated.get([])]
    return [ending for ending in said if ending and isinstance(ending, str)]
