"""A hard stop: the most that a call could cost is set aside before it is sent."""

import asyncio
from dataclasses import dataclass

from pydantic import Field

from evalstack.core import limits
from evalstack.core.errors import Halt, invalid
from evalstack.core.options import Options
from evalstack.models.model import Model
from evalstack.models.parameters.reply_length import ReplyLimit

_OVERRUN_MARGIN = 1.5  # the next call may reason longer than any so far
_GO_ON = "What was computed is kept: raise `budget`, or run again, to go on."


class Budget(Options):
    """The most that one run may spend."""

    usd: float | None = Field(None, ge=0, description="The most that one run may spend on models, in dollars.")
    calls: int | None = Field(None, ge=0, description="The most requests that one run may send to models.")


def refuse_without_budget(where: str, calls: int, fix: str = "Add --budget-calls {}, or --budget-usd.") -> None:
    """Raise InvalidInput where work that has no budget needs too many calls. `fix` gets a number that would do."""
    if calls > limits.CALLS_WITHOUT_BUDGET:
        what = f"This needs about {calls:,} calls to models; over {limits.CALLS_WITHOUT_BUDGET:,} take a budget."
        raise invalid(where, what, fix.format(round(calls * 1.1)))


class BudgetSpent(Halt):
    """No further call is allowed. Those that were allowed still finish."""


class OutOfDollars(BudgetSpent):
    """What is left of the budget does not cover a call."""


@dataclass(frozen=True)
class Hold:
    """What is set aside for one call."""

    usd: float = 0.0
    max_tokens: int | None = None  # to be sent with the request, so that the hold is a true bound


class BudgetTracker:
    """Counts what a run has spent and set aside, and allows a call only where the budget covers it."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.calls, self.spent_usd = 0, 0.0
        self._open_holds, self._held_usd = 0, 0.0
        # By model version: the dearest reply that passed its limit. Some providers bill reasoning beyond it.
        self._overrun_usd: dict[str, float] = {}
        self._settled = asyncio.Event()

    def counts_dollars_of(self, model: Model) -> bool:
        """Whether this model's replies draw on a budget in dollars."""
        return self.budget.usd is not None and bool(model.known_price and model.known_price.output)

    async def hold(
        self, model: Model, request_bytes: int, limit: ReplyLimit | None = None, price_share: float = 1
    ) -> Hold:
        """Wait until the call is covered. Without `limit`, its reply has the model's own `max_tokens`, or is free."""
        while (hold := self._affordable(model, request_bytes, limit, price_share)) is None:
            if not self._open_holds:
                raise OutOfDollars(f"The budget of ${self.budget.usd:g} allows no further call. {_GO_ON}")
            self._settled.clear()
            await self._settled.wait()
        if self.budget.calls is not None and self.calls >= self.budget.calls:
            raise BudgetSpent(f"The budget of {self.budget.calls:,} calls is spent. {_GO_ON}")
        self.calls += 1
        self._open_holds += 1
        self._held_usd += hold.usd
        return hold

    def settle(self, hold: Hold, usd: float | None, *, sent: bool = True) -> None:
        """A call of unknown cost is taken to have cost all that was held."""
        self._open_holds -= 1
        self._held_usd = self._held_usd - hold.usd if self._open_holds else 0.0
        self.spent_usd += hold.usd if usd is None else usd
        self.calls -= not sent
        self._settled.set()

    def learn(self, model: Model, hold: Hold, output_tokens: int) -> None:
        """Where a reply was billed beyond its limit, later calls hold enough for the like."""
        limit = hold.max_tokens or model.output_limit
        if model.known_price and limit and output_tokens > limit:
            version, usd = model.version.hash, model.known_price.of(0, output_tokens)
            self._overrun_usd[version] = max(usd, self._overrun_usd.get(version, 0))

    def _affordable(
        self, model: Model, request_bytes: int, limit: ReplyLimit | None, price_share: float
    ) -> Hold | None:
        """It reckons in live prices, of which a call in a batch is billed `price_share`."""
        if self.budget.usd is None or (price := model.known_price) is None:
            return Hold()
        prompt_usd = price.of(request_bytes, 0)  # no text has more tokens than bytes
        for_reply = (self.budget.usd - self.spent_usd - self._held_usd) / price_share - prompt_usd
        tokens = None
        if limit:  # a call waits for others to finish sooner than go with less than it wants
            room = int(for_reply / price.of(0, 1))
            tokens = limit.wanted if self._open_holds else max(limit.least, min(limit.wanted, room))
        overrun_usd = _OVERRUN_MARGIN * self._overrun_usd.get(model.version.hash, 0)
        reply_usd = max(price.of(0, tokens or model.output_limit or 0), overrun_usd)
        return Hold((prompt_usd + reply_usd) * price_share, tokens) if reply_usd <= for_reply + 1e-12 else None
