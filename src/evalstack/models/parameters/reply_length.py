"""How long a reply may be under a budget in dollars, and how much of a usual one is reasoning.

A limit makes a call's cost known beforehand. It starts small, since providers count it against their rate limits and
the model's window, and grows when a reply is cut off.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from evalstack.models import catalog
from evalstack.models.model import Model
from evalstack.models.parameters.cut_prompts import window_sent

_USUAL_REPLY = 1024
_SHORTEST_REPLY = 256
_LONGEST_REPLY = 32_768  # where LiteLLM's list gives none
_GROWTH = 4


class _Effort(NamedTuple):
    usual: int  # tokens of reasoning before a short answer: a round figure, for forecasts
    budget: int  # what LiteLLM gives Claude as `budget_tokens`, which the limit must exceed


_EFFORTS = {
    "minimal": _Effort(100, 1024),
    "low": _Effort(300, 1024),
    "medium": _Effort(800, 2048),
    "high": _Effort(2000, 4096),
    "xhigh": _Effort(4000, 8192),
    "max": _Effort(8000, 16_384),
}
_NO_EFFORT = _Effort(0, 0)


def _effort(model: Model) -> _Effort:
    """How much the model reasons: as its `params` say, or else as LiteLLM lists it."""
    thinking, named = model.params.get("thinking"), model.params.get("reasoning_effort")
    if isinstance(thinking, dict) and isinstance(budget := thinking.get("budget_tokens"), int):
        return _Effort(max(budget, 0) // 2, max(budget, 0))
    if isinstance(thinking, dict) and not named:
        named = "none" if thinking.get("type") == "disabled" else "medium"
    if isinstance(named, dict):
        named = named.get("effort")
    return _EFFORTS.get(str(named or catalog.default_reasoning_effort(model.model)), _NO_EFFORT)


def usual_reasoning_tokens(model: Model) -> int:
    """What one call is expected to be billed beyond its visible reply."""
    usual = _effort(model).usual
    return min(usual, model.output_limit or usual)


@dataclass(frozen=True)
class ReplyLimit:
    """The tokens to allow one reply."""

    wanted: int
    least: int  # what will do, where the budget has no room for more
    ceiling: int
    is_models_own: bool  # the ceiling is the model's, so a reply that is cut there is as long as it can be

    @classmethod
    def first(cls, model: Model, prompt_tokens: float, longest_seen: int) -> "ReplyLimit":
        listed: int | None = catalog.entry(model.model).get("max_output_tokens")
        ceiling = listed or _LONGEST_REPLY
        if window := window_sent(model) or model.window:
            ceiling = min(ceiling, max(_SHORTEST_REPLY, window - int(prompt_tokens)))
        reasoning = _effort(model).budget
        wanted = max(_USUAL_REPLY + reasoning, 2 * longest_seen)
        return cls(min(wanted, ceiling), min(_SHORTEST_REPLY + reasoning, ceiling), ceiling, ceiling == listed)

    def longer_than(self, tokens: int) -> "ReplyLimit | None":
        """After a reply was cut off at that length."""
        if tokens >= self.ceiling:
            return None
        return replace(self, wanted=min(tokens * _GROWTH, self.ceiling), least=min(tokens * 2, self.ceiling))

    def shorter_than(self, tokens: int) -> "ReplyLimit | None":
        """After the provider refused that length."""
        if tokens <= _SHORTEST_REPLY:
            return None
        half = max(tokens // 2, _SHORTEST_REPLY)
        return ReplyLimit(half, min(self.least, half), half, is_models_own=False)
