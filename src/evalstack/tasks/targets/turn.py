"""What a target did in answer to one message, and how the figures of several steps or turns add up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalstack.core.cases import Fields, as_typed
from evalstack.core.messages import Chat, Message
from evalstack.core.results.calls import Call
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
    # A gate on cost is about the system in use, which gets no batch's discount.
    cost = call.cost_usd and call.cost_usd / (model.batch_price_share if call.batch else 1)
    # A stored call has the price of its day, which is blank or 0 where that was unknown.
    if (model.price and call.input_tokens) or (call.is_reused and not cost):
        price = model.known_price
        cost = price.of(call.input_tokens, call.output_tokens or 0) if price and call.input_tokens else None
    return {"latency_ms": call.latency_ms, "tokens": tokens, "cost_usd": cost}


def totals(parts: Sequence[Fields], names: Iterable[str] = SUMMED) -> dict[str, float | None]:
    """The sum of each figure that any part has. It is unknown where one part's is, since a lower sum would flatter."""
    return {
        name: _total([as_typed(part.get(name)) for part in parts])
        for name in names
        if any(name in part for part in parts)
    }


def _total(amounts: list[Any]) -> float | None:
    return round(sum(amounts), 10) if all(isinstance(amount, int | float) for amount in amounts) else None
