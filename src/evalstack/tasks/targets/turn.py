"""What a target did in answer to one message, and how the figures of several steps or turns add up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalstack.core.cases import Fields, as_typed
from evalstack.core.messages import Chat, Message
from evalstack.core.results.calls import FAILED_MS, QUOTED_USD, Call
from evalstack.models.model import Model

SUMMED = ("latency_ms", "tokens", "cost_usd")


@dataclass(frozen=True)
class Turn:
    """One answer, with the calls and results that led to it."""

    messages: Sequence[Message]
    fields: Fields  # as `Target.produce` gives them
    chat: Chat = field(default_factory=list)  # the same messages as their own provider must get them back


def measured(call: Call, model: Model) -> dict[str, float | None]:
    """The latency, tokens and cost of a call."""
    tokens = call.input_tokens and call.input_tokens + (call.output_tokens or 0)
    # Not what was paid: that has the price of its day, and a batch's discount, which the system in use does not get.
    quoted = 0 if model.is_local_judge else (call.reply or {}).get(QUOTED_USD)
    cost = model.live_cost(call.input_tokens, call.output_tokens, quoted)
    failed_ms = (call.reply or {}).get(FAILED_MS, 0)
    latency_ms = None if call.latency_ms is None else round(call.latency_ms + failed_ms, 1)
    return {"latency_ms": latency_ms, "tokens": tokens, "cost_usd": cost}


def totals(parts: Sequence[Fields], names: Iterable[str] = SUMMED) -> dict[str, float | None]:
    """The sum of each figure that any part has. It is unknown where one part's is, since a lower sum would flatter."""
    return {
        name: _total([as_typed(part.get(name)) for part in parts])
        for name in names
        if any(name in part for part in parts)
    }


def _total(amounts: list[Any]) -> float | None:
    return round(sum(amounts), 10) if all(isinstance(amount, int | float) for amount in amounts) else None
