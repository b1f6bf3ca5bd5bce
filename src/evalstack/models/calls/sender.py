"""One attempt at a request to a model: within the budget, through LiteLLM, and noted in its `Call`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from evalstack.core.errors import CaseError
from evalstack.core.images import ImageSource
from evalstack.core.results.calls import Call
from evalstack.core.results.outcomes import FailureKind, Outcome
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.redaction import masked, revealed
from evalstack.models.budget import Budget, BudgetTracker, Hold
from evalstack.models.calls.grouped_log import GroupedLog
from evalstack.models.calls.litellm_client import LiteLLMClient
from evalstack.models.calls.litellm_pool import LiteLLMPool
from evalstack.models.limiter import Failure, Limiter
from evalstack.models.model import CHARACTERS_PER_TOKEN, Model, strictest_limits
from evalstack.models.parameters.by_model import prompt_caching
from evalstack.models.parameters.cut_prompts import arguments_against_cuts
from evalstack.models.parameters.reply_length import ReplyLimit
from evalstack.models.vision import size_as_text, with_images

_NO_KEY_SENT = "If this `api_base` needs a key, set `api_key`: a provider's variable is not sent to it."


@dataclass
class ServiceState:
    """The limiter of one model at one address, and what the run has learned of it."""

    limiter: Limiter
    refused: set[str] = field(default_factory=set)  # of the parameters that we add
    accepted: set[str] = field(default_factory=set)
    answered_versions: set[str] = field(default_factory=set)  # declarations whose own `params` it has taken
    limit_parameter: str = "max_tokens"
    longest_reply: dict[str, int] = field(default_factory=dict)  # of late, in tokens, by model version


class Route(Protocol):
    """Another way to a model than a live call."""

    price_share: float

    async def send(self, call: Call, arguments: Callable[[], dict[str, Any]]) -> Outcome:
        """The outcome, with the cost of a live call. `arguments` reads the images, so it is called late."""


class Sender:
    """Sends attempts to models, and keeps the run's budget and the state of each service."""

    def __init__(self, budget: Budget, client: LiteLLMClient, images: ImageSource, log: GroupedLog) -> None:
        self.budget, self.pool, self.images = BudgetTracker(budget), LiteLLMPool(client), images
        self._log = log
        self._services: dict[tuple[str, str | None], ServiceState] = {}

    def service(self, model: Model) -> ServiceState:
        """Two declarations of one model, with other parameters say, draw on one limit."""
        if (service := self._services.get(model.service)) is None:
            # Under a budget, what a call really costs must be seen before many are in flight.
            starts_slowly = self.budget.counts_dollars_of(model)
            limiter = Limiter(f"The model {model.model}", model.concurrency, starts_slowly=starts_slowly)
            service = self._services[model.service] = ServiceState(limiter)
        service.limiter.tighten(**strictest_limits([model]))
        return service

    async def send(
        self,
        model: Model,
        operation: str,
        call: Call,
        *,
        is_for_target: bool = False,
        limit: ReplyLimit | None = None,
        route: Route | None = None,
    ) -> None:
        """Make one attempt and fill in `call`, or raise Failure."""
        self._log.halt_if_failed()
        if not is_for_target:
            call.request = masked(call.request)
        service, size = self.service(model), size_as_text(model, call.request, call.request.get("messages", []))
        price_share = route.price_share if route else 1
        hold = await self.budget.hold(model, size, limit, price_share)
        if hold.max_tokens:
            call.request[service.limit_parameter] = hold.max_tokens

        def arguments() -> dict[str, Any]:
            return arguments_of(model, operation, with_images(call.request, self.images))

        outcome: Outcome = {}
        try:
            outcome = await (route.send(call, arguments) if route else self.pool.send(operation, arguments()))
        except CaseError:  # an image is missing
            outcome = {"sent": False, "cost_usd": 0.0}
            raise
        finally:
            self.settle(model, hold, outcome, price_share)
        fill_in(call, model, operation, outcome)
        if call.input_tokens and not route:
            service.limiter.correct(call.input_tokens + (call.output_tokens or 0) - size / CHARACTERS_PER_TOKEN)

    def settle(self, model: Model, hold: Hold, outcome: Outcome, price_share: float) -> None:
        """Price the outcome, and charge it to the budget."""
        output_tokens = outcome.get("output_tokens") or 0
        live_cost = model.live_cost(outcome.get("input_tokens"), output_tokens, outcome.get("cost_usd"))
        outcome["cost_usd"] = live_cost and live_cost * price_share
        self.budget.learn(model, hold, output_tokens)
        self.budget.settle(hold, outcome.get("cost_usd"), sent=outcome.get("sent", True))


def arguments_of(model: Model, operation: str, request: dict[str, Any]) -> dict[str, Any]:
    """All that LiteLLM is given for a request."""
    return {
        "model": model.model,
        "timeout": model.timeout,
        **model.params,
        **arguments_against_cuts(model, operation),
        **model.credentials(),
        **prompt_caching(model, request.get("messages", [])),
        **request,
    }


def fill_in(call: Call, model: Model, operation: str, outcome: Outcome) -> None:
    """Note an attempt's outcome in its call. Raises Failure where it is one."""
    call.attempts += outcome.get("sent", True)
    call.latency_ms, call.batch = outcome["latency_ms"], outcome.get("batch")
    if "failure" in outcome:
        kind: FailureKind = outcome["failure"] if outcome["sent"] else "refused"
        message = secrets.scrub(outcome["message"])
        if kind in ("fatal", "forbidden") and model.is_sent_no_key:
            message += f" {_NO_KEY_SENT}"
        if kind == "too_long" and model.provider.window_parameter:
            message = f"{message.rstrip('.')}. Check the model's `context_window`."
        raise Failure(kind, message, outcome["retry_after"])
    call.reply = revealed(outcome["reply"], if_known=True) if operation == "chat" else outcome["reply"]
    call.model_served, call.cost_usd = outcome["model_served"], outcome["cost_usd"]
    call.input_tokens, call.output_tokens = outcome["input_tokens"], outcome["output_tokens"]
