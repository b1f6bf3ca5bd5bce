"""A hard stop: the most that a call could cost is set aside before it is sent."""

import asyncio
from dataclasses import dataclass

from pydantic import Field

from evalstack.core.errors import Halt
from evalstack.core.options import Options
from evalstack.models import catalog
from evalstack.models.model import Model

_USUAL_REPLY = 2048  # tokens: a call waits for others to finish sooner than go with less room
_SHORTEST_REPLY = 256
_LONGEST_REPLY = 16_384  # where the price list gives none
_GO_ON = "What was computed is kept: raise `budget`, or run again, to go on."


class Budget(Options):
    usd: float | None = Field(None, ge=0, description="The most that one run may spend on models, in dollars.")
    calls: int | None = Field(None, ge=0, description="The most requests that one run may send to models.")


@dataclass(frozen=True)
class Hold:
    usd: float = 0.0
    max_tokens: int | None = None  # to be sent with the request, so that the hold is a true bound


class BudgetTracker:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.calls, self.spent_usd = 0, 0.0
        self._holds: list[Hold] = []
        self._settled = asyncio.Event()

    async def hold(self, model: Model, request_bytes: int, *, has_reply: bool = True) -> Hold:
        """No text has more tokens than bytes."""
        while (hold := self._affordable(model, request_bytes, has_reply)) is None:
            if not self._holds:
                raise Halt(f"The budget of ${self.budget.usd:g} allows no further call. {_GO_ON}")
            self._settled.clear()
            await self._settled.wait()
        if self.budget.calls is not None and self.calls >= self.budget.calls:
            raise Halt(f"The budget of {self.budget.calls:,} calls is spent. {_GO_ON}")
        self.calls += 1
        self._holds.append(hold)
        return hold

    def settle(self, hold: Hold, usd: float | None, *, sent: bool = True) -> None:
        """A call of unknown cost is taken to have cost all that was held."""
        self._holds.remove(hold)
        self.spent_usd += hold.usd if usd is None else usd
        self.calls -= not sent
        self._settled.set()

    def _affordable(self, model: Model, request_bytes: int, has_reply: bool) -> Hold | None:
        if self.budget.usd is None or (price := model.known_price) is None:
            return Hold()
        free = self.budget.usd - self.spent_usd - sum(hold.usd for hold in self._holds)
        if not has_reply or model.output_limit or not price.output:
            cost = price.of(request_bytes, (model.output_limit or 0) if has_reply else 0)
            return Hold(cost) if cost <= free else None
        room = (free - price.of(request_bytes, 0)) / price.of(0, 1)
        if room < (_USUAL_REPLY if self._holds else _SHORTEST_REPLY):
            return None
        longest = catalog.entry(model.model).get("max_output_tokens") or _LONGEST_REPLY
        tokens = int(min(longest, room, max(_USUAL_REPLY, room / model.concurrency)))
        return Hold(price.of(request_bytes, tokens), tokens)
