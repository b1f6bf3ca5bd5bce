"""The record of one request to a model, and where such records are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from evalstack.core.images import ImageSource

# In a reply: what LiteLLM said that it costs live. `cost_usd` is what was paid, by the spec's price of that day.
QUOTED_USD = "quoted_usd"
# In a reply that is blank or ended oddly: the provider's own word for its ending.
ENDING = "ending"
# In a target's reply that took several attempts: the time of those that failed. `latency_ms` is the last one's.
FAILED_MS = "failed_ms"


@dataclass(slots=True)
class Call:
    """One request to a model with its reply or its error, and what it cost."""

    model_version: str
    request: dict[str, Any]  # as sent, less credentials
    reply: dict[str, Any] | None = None
    error: str | None = None
    model_served: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None  # None is unknown, which is not free
    latency_ms: float | None = None
    batch: str | None = None  # the provider's id of the batch that it went in
    attempts: int = 1
    id: int | None = None  # set once it is recorded
    is_reused: bool = False
    too_long: bool = False  # the request was past the model's window
    is_simulators: bool = False  # it wrote a user's message, and so says nothing of the target's own model


KeyedCall: TypeAlias = tuple[Call, bytes | None]  # without a key it is never reused


class CallLog(ImageSource, Protocol):
    """Where calls are kept, so that a reply that was paid for is found again."""

    def find(self, keys: Sequence[bytes]) -> list[Call | None]:
        """For each key, the newest call that may be reused."""

    def record(self, calls: Sequence[KeyedCall]) -> None:
        """Keep the calls for good, all or none, and set their ids."""


class MemoryCallLog:
    """The log of a try-out, which stores nothing."""

    def __init__(self) -> None:
        self._calls: dict[bytes | None, Call] = {}
        self.images: ImageSource | None = None

    def content_of(self, name: str) -> bytes | None:
        return self.images.content_of(name) if self.images else None

    def find(self, keys: Sequence[bytes]) -> list[Call | None]:
        return [self._calls.get(key) for key in keys]

    def record(self, calls: Sequence[KeyedCall]) -> None:
        self._calls |= {key: call for call, key in calls}
