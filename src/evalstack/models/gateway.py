"""Every request to a provider passes here: cache, budget, limiter, and the record of the call."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from evalstack.core import secrets
from evalstack.core.calls import Call, CallLog
from evalstack.core.errors import CaseError, Halt
from evalstack.core.jsontext import encode
from evalstack.core.redaction import masked, revealed
from evalstack.models.budget import Budget, BudgetTracker
from evalstack.models.embedder import Embedder
from evalstack.models.limiter import Failure, Limiter
from evalstack.models.litellm_client import LiteLLMClient
from evalstack.models.model import Model, strictest_limits
from evalstack.models.web import Web

T = TypeVar("T")
Reply = dict[str, Any]

CHARACTERS_PER_TOKEN = 4
_CACHEABLE_CHARACTERS = 1024 * CHARACTERS_PER_TOKEN
_NAMED_IN_REFUSAL = {
    "temperature": re.compile(r"temperature", re.IGNORECASE),
    "response_format": re.compile(
        r"response.?format|schema|structured|grammar|tool_choice|output_format", re.IGNORECASE
    ),
}


class Unreadable(CaseError):
    """A reply does not hold what was asked for. It is asked for once more."""


class TooLong(CaseError):
    """A request is past the model's window."""


@dataclass(frozen=True)
class Request:
    messages: list[dict[str, Any]]
    required: dict[str, Any] = field(default_factory=dict)  # parameters without which the reply is of no use
    preferred: dict[str, Any] = field(default_factory=dict)  # parameters to leave out where the model refuses them
    is_for_target: bool = False  # the system under test gets text as it is; any other model is a third party


@dataclass
class _Line:
    """One model's limiter, and what the run has learned of it."""

    limiter: Limiter
    refused: set[str] = field(default_factory=set)
    accepted: set[str] = field(default_factory=set)


class Gateway:
    def __init__(self, log: CallLog, budget: Budget, client: LiteLLMClient) -> None:
        self.log, self.budget, self.client = log, BudgetTracker(budget), client
        self._lines: dict[tuple[str, str | None], _Line] = {}
        self._asked: dict[bytes, asyncio.Task[list[Call]]] = {}
        self.embedder, self.web = Embedder(self._vectors_of), Web()
        self.turns: dict[str, asyncio.Semaphore] = {}  # for targets that are neither a model nor a service
        secrets.remember_environment()

    async def calls_for(
        self, model: Model, request: Request, key: bytes, read: Callable[[Reply], object]
    ) -> list[Call]:
        """The calls that answered a request. The last has a readable reply, or an error.

        A stored reply that an earlier release could read, and this one cannot, counts as the first attempt.
        """
        if key not in self._asked:
            stored = self.log.find(key)
            refusal = _why_unreadable(stored, read) if stored else None
            if stored and not refusal:
                return [stored]
            exchange = _Exchange(self, model, request, key, read)
            if stored and refusal:
                exchange.calls.append(stored)
                exchange.ask_again(stored.reply or {}, refusal)
            self._asked[key] = asyncio.create_task(self._ask(exchange))
        return await asyncio.shield(self._asked[key])

    async def close(self) -> None:
        pending = [*self._asked.values(), *self.embedder.requests]
        for asking in pending:
            asking.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        await self.client.disconnect()
        await self.web.close()

    def line(self, model: Model) -> _Line:
        """Two declarations of one model, with other parameters say, draw on one limit."""
        if (line := self._lines.get(model.service)) is None:
            line = self._lines[model.service] = _Line(Limiter(f"The model {model.model}", model.concurrency))
        line.limiter.tighten(**strictest_limits([model]))
        return line

    async def send(self, model: Model, operation: str, call: Call, *, is_for_target: bool = False) -> None:
        """One attempt, within the budget. Fills in `call`, or raises Failure."""
        if not is_for_target:
            call.request = masked(call.request)
        size = len(encode(call.request))
        hold = await self.budget.hold(model, size, has_reply=operation == "chat")
        if hold.max_tokens:
            call.request["max_tokens"] = hold.max_tokens
        arguments = {"model": model.model, "timeout": model.timeout, **model.params, **model.credentials()}
        arguments |= _prompt_caching(model, call.request.get("messages", []))
        outcome: dict[str, Any] = {}
        try:
            outcome = await self.client.send(operation, arguments | call.request)
            price = model.known_price if outcome["cost_usd"] is None else model.price  # the spec's before LiteLLM's
            if price and outcome.get("input_tokens"):
                outcome["cost_usd"] = price.of(outcome["input_tokens"], outcome["output_tokens"] or 0)
        finally:
            self.budget.settle(hold, outcome.get("cost_usd"), sent=outcome.get("sent", True))
        call.attempts += outcome.get("sent", True)
        call.latency_ms = outcome["latency_ms"]
        if "failure" in outcome:
            message = secrets.scrub(outcome["message"])
            if outcome["failure"] == "fatal" and model.is_sent_no_key:
                message += " If this `api_base` needs a key, set `api_key`: a provider's variable is not sent to it."
            raise Failure(outcome["failure"] if outcome["sent"] else "refused", message, outcome["retry_after"])
        call.reply = revealed(outcome["reply"], if_known=True) if operation == "chat" else outcome["reply"]
        call.model_served, call.cost_usd = outcome["model_served"], outcome["cost_usd"]
        call.input_tokens, call.output_tokens = outcome["input_tokens"], outcome["output_tokens"]
        if call.input_tokens:
            used = call.input_tokens + (call.output_tokens or 0)
            self.line(model).limiter.correct(used - size / CHARACTERS_PER_TOKEN)

    async def _vectors_of(self, model: Model, texts: list[str]) -> tuple[list[list[float]], Call]:
        """Embed a batch. The call is recorded without its texts: it serves many cases, whose audits show their own."""
        call = Call(model.version.hash, {"input": texts}, attempts=0)
        await self.client.ready()
        try:
            await self.line(model).limiter.persist(
                lambda: self.send(model, "embed", call), sum(map(len, texts)) / CHARACTERS_PER_TOKEN
            )
            vectors = (call.reply or {})["vectors"]
            if len(vectors) != len(texts):
                raise CaseError(f"The provider gave {len(vectors)} vectors for {len(texts)} texts.")
            return vectors, call
        except CaseError as error:
            call.error = str(error)
            raise
        finally:
            call.request, call.reply = {"texts": len(texts)}, call.reply and {"vectors": len(call.reply["vectors"])}
            if call.attempts:
                self.log.record(call, None)

    async def _ask(self, exchange: "_Exchange") -> list[Call]:
        await self.client.ready()
        try:
            await exchange.line.limiter.persist(exchange.attempt, len(encode(exchange.messages)) / CHARACTERS_PER_TOKEN)
        except Failure as failure:
            exchange.call.too_long = failure.kind == "too_long"
            exchange.give_up(str(failure))
        except Halt as halt:
            exchange.give_up(str(halt))
            raise
        else:
            if not exchange.calls[-1].error:
                del self._asked[exchange.key]  # the log has it now; a failure stays here, so that it is not sent twice
        return exchange.calls


def _why_unreadable(call: Call, read: Callable[[Reply], object]) -> Unreadable | None:
    try:
        read(call.reply or {})
    except CaseError as error:
        return error if isinstance(error, Unreadable) else None
    return None


def _prompt_caching(model: Model, messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Other providers cache a repeated start by themselves. Claude must be told where it ends."""
    fixed = messages[0]["content"] if messages and messages[0]["role"] == "system" else ""
    if "claude" in model.model and not model.model.startswith("openai/") and len(fixed) > _CACHEABLE_CHARACTERS:
        return {"cache_control_injection_points": [{"location": "message", "role": "system"}]}
    return {}


class _Exchange:
    """The attempts at one request."""

    def __init__(
        self, gateway: Gateway, model: Model, request: Request, key: bytes, read: Callable[[Reply], object]
    ) -> None:
        self.gateway, self.model, self.request, self.key, self.read = gateway, model, request, key, read
        self.line = gateway.line(model)
        self.messages = request.messages
        self.doubted: set[str] = set()
        self.call = Call(model.version.hash, {}, attempts=0)
        self.calls: list[Call] = []

    async def attempt(self) -> None:
        left_out = self.line.refused | self.doubted | self.model.params.keys()
        optional = {name: value for name, value in self.request.preferred.items() if name not in left_out}
        self.call.request = {"messages": self.messages, **self.request.required, **optional}
        try:
            await self.gateway.send(self.model, "chat", self.call, is_for_target=self.request.is_for_target)
        except Failure as failure:
            raise self._adapted(failure, set(optional) - self.line.accepted) from None
        self.line.accepted |= optional.keys()
        self.line.refused |= self.doubted - self.line.accepted
        self._keep_reply()

    def ask_again(self, reply: Reply, error: Unreadable) -> None:
        """Have the next attempt show the model its reply, and what is wrong with it."""
        said = {"role": "assistant", "content": (reply.get("content") or "").strip() or "(nothing)"}
        again = {"role": "user", "content": f"{error} Reply again with only the JSON that was asked for."}
        self.messages = [*self.messages, said, again]

    def give_up(self, error: str) -> None:
        if self.call.attempts or not self.calls or not self.calls[-1].error:
            self.call.error = error
            self._keep(record=bool(self.call.attempts))

    def _adapted(self, failure: Failure, unproven: set[str]) -> Failure:
        """Where a parameter of ours may be the cause, go again without it."""
        named = {name for name in unproven if _NAMED_IN_REFUSAL[name].search(str(failure))}
        if named and failure.kind in ("refused", "passing"):
            self.line.refused |= named
        elif failure.kind == "refused" and "response_format" in unproven:
            self.doubted.add("response_format")
        elif failure.kind == "refused" and not self.call.attempts:  # LiteLLM would refuse every call alike
            return Failure("fatal", str(failure))
        else:
            return failure
        return Failure("passing", str(failure), retry_after=0)

    def _keep_reply(self) -> None:
        reply, first = self.call.reply or {}, not self.calls
        try:
            if "max_tokens" in self.call.request and reply.get("finish_reason") == "length":
                raise CaseError("The reply was cut off at the length that the budget had room for. Raise `budget`.")
            self.read(reply)
        except CaseError as error:
            self.call.error = str(error)
            self._keep()
            if first and isinstance(error, Unreadable):
                self.ask_again(reply, error)
                raise Failure("passing", str(error), retry_after=0) from None
        else:
            self._keep()

    def _keep(self, *, record: bool = True) -> None:
        if record:
            self.gateway.log.record(self.call, None if self.call.error else self.key)
        self.calls.append(self.call)
        self.call = Call(self.model.version.hash, {}, attempts=0)


@dataclass
class Session:
    """One case's use of the gateway. It remembers the calls, which become the lineage of the result."""

    gateway: Gateway
    trial: int = 0
    scope: str | None = None  # calls are reused only within the same scope
    calls: list[Call] = field(default_factory=list)

    async def ask(self, model: Model, request: Request, read: Callable[[Reply], T], *, sample: int = 0) -> T:
        key = model.version.key([request.messages, request.required, request.preferred, sample, self.scope], self.trial)
        calls = await self.gateway.calls_for(model, request, key, read)
        self.calls += calls
        if calls[-1].error:
            raise (TooLong if calls[-1].too_long else CaseError)(calls[-1].error)
        return read(calls[-1].reply or {})

    async def write_locally(self, model: Model, prompt: str) -> None:
        from evalstack.models.local.writer import write

        async with self.gateway.turns.setdefault("local", asyncio.Semaphore(1)):
            self.calls.append(await asyncio.to_thread(write, model, prompt))
        self.gateway.log.record(self.calls[-1], None)

    async def embed(self, model: Model, texts: list[str]) -> list[list[float]]:
        embedded = await self.gateway.embedder.embed(model, texts)
        self.calls += {id(call): call for _, call in embedded}.values()
        return [vector for vector, _ in embedded]
