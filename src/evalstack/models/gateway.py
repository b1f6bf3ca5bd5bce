"""Every request to a provider passes here: cache, budget, limiter, and the record of the call."""

import asyncio
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from evalstack.core.errors import CaseError, Halt
from evalstack.core.results.calls import Call, CallLog
from evalstack.core.secrecy import secrets
from evalstack.models.budget import Budget
from evalstack.models.calls.chat import ChatAttempts, Reply, Request, TooLong, Unreadable
from evalstack.models.calls.embedder import Embedder, Vector
from evalstack.models.calls.grouped_log import GroupedLog
from evalstack.models.calls.http_services import HttpServices
from evalstack.models.calls.litellm_client import LiteLLMClient
from evalstack.models.calls.sender import Sender
from evalstack.models.limiter import Failure
from evalstack.models.model import CHARACTERS_PER_TOKEN, Model

if TYPE_CHECKING:
    from evalstack.models.batches.batcher import Batcher

__all__ = ["CHARACTERS_PER_TOKEN", "Gateway", "Reply", "Request", "Session", "TooLong", "Unreadable"]

T = TypeVar("T")

_LONG_QUEUE = 16  # requests that wait for a slot


class Gateway:
    """A run's one way to models and services. A request that several cases make is sent once."""

    def __init__(self, log: CallLog, budget: Budget, client: LiteLLMClient, batcher: "Batcher | None" = None) -> None:
        """Without `batcher`, every call is live."""
        self.batcher = batcher
        self.log, self.client, self.calls = log, client, GroupedLog(log)
        self.sender = Sender(budget, client, log, self.calls)
        self._asked: dict[bytes, asyncio.Task[list[Call]]] = {}
        self.embedder, self.http_services = Embedder(self._vectors_of), HttpServices()
        self.turns: dict[str, asyncio.Semaphore] = {}  # they limit the calls at once of functions and local models
        secrets.remember_environment()

    async def calls_for(
        self, model: Model, request: Request, keys: list[bytes], read: Callable[[Reply], object]
    ) -> list[Call]:
        """The calls that answered a request. The last has a readable reply, or an error.

        A reply is sought under each of `keys`, and stored under the first. A stored one that an earlier release could
        read, and this one cannot, counts as the first attempt.
        """
        key = keys[0]
        if key not in self._asked:
            attempts = ChatAttempts(self.sender, self.calls, model, request, key, read)
            self._asked[key] = asyncio.create_task(self._find_or_ask(attempts, keys))
        return await asyncio.shield(self._asked[key])

    async def close(self) -> None:
        pending = [*self._asked.values(), *self.embedder.requests]
        for asking in pending:
            asking.cancel()
        if self.batcher:
            await self.batcher.close()
        await asyncio.gather(*pending, return_exceptions=True)
        await self.calls.close()
        await self.sender.pool.close()
        await self.client.disconnect()
        await self.http_services.close()

    async def _vectors_of(self, model: Model, texts: list[str]) -> tuple[Sequence[Vector], Call]:
        """Embed a batch. The call is recorded without its texts: it serves many cases, whose audits show their own."""
        call = Call(model.version.hash, {"input": texts}, attempts=0)
        await self.client.ready()
        try:
            await self.sender.service(model).limiter.persist(
                lambda: self.sender.send(model, "embed", call), sum(map(len, texts)) / CHARACTERS_PER_TOKEN
            )
            vectors = (call.reply or {})["vectors"]
            if len(vectors) != len(texts):
                raise CaseError(f"The provider gave {len(vectors)} vectors for {len(texts)} texts.")
            return list(map(_as_vector, vectors)), call
        except CaseError as error:
            call.error = str(error)
            raise
        finally:
            call.request, call.reply = {"texts": len(texts)}, call.reply and {"vectors": len(call.reply["vectors"])}
            if call.attempts:
                await self.calls.record(call, None)

    async def _find(self, request: Request, keys: list[bytes], *, can_wait: bool) -> Call | None:
        for key in keys:
            if (stored := await self.calls.find(key, can_wait=can_wait)) and request.can_reuse(stored):
                return stored
        return None

    async def _find_or_ask(self, attempts: ChatAttempts, keys: list[bytes]) -> list[Call]:
        try:
            stored = await self._find(attempts.request, keys, can_wait=attempts.service.limiter.waiting >= _LONG_QUEUE)
        except Exception:
            del self._asked[attempts.key]  # nothing was sent, so a retry may ask again
            raise
        if stored:
            attempts.calls.append(stored)
            if not (refusal := _why_unreadable(stored, attempts.read)):
                del self._asked[attempts.key]
                return attempts.calls
            attempts.ask_again(stored.reply or {}, refusal)
        return await self._ask(attempts)

    async def _is_stored_now(self, attempts: ChatAttempts) -> bool:
        """Another run may have stored the reply while this request waited."""
        stored = await self._find(attempts.request, [attempts.key], can_wait=True)
        if not stored or _why_unreadable(stored, attempts.read):
            return False
        attempts.calls.append(stored)
        return True

    async def _ask(self, attempts: ChatAttempts) -> list[Call]:
        await self.client.ready()
        live = partial(attempts.service.limiter.persist, attempts.attempt, attempts.prompt_tokens)
        try:
            if self.batcher and self.batcher.takes(attempts.model):
                await self.batcher.persist(attempts, live, partial(self._is_stored_now, attempts))
            else:
                await live()
        except Failure as failure:
            attempts.call.too_long = failure.kind == "too_long"
            await attempts.give_up(str(failure))
        except Halt as halt:
            await attempts.give_up(str(halt))
            raise
        else:
            if not attempts.calls[-1].error:
                del self._asked[attempts.key]  # the log has it now; a failure stays here, so that it is not sent twice
        return attempts.calls


def _as_vector(embedding: Any) -> Vector:
    """In four bytes a number, since thousands are kept."""
    with suppress(TypeError):
        if vector := array("f", embedding):
            return vector
    raise CaseError("The provider's embedding of a text is not a list of numbers.")


def _why_unreadable(call: Call, read: Callable[[Reply], object]) -> Unreadable | None:
    try:
        read(call.reply or {})
    except CaseError as error:
        return error if isinstance(error, Unreadable) else None
    return None


def _once_for_each_reply(read: Callable[[Reply], T]) -> Callable[[Reply], T]:
    """The gateway reads a reply to see whether it can be used, and the caller then wants what was read."""
    last: tuple[Reply, T] | None = None

    def remembering(reply: Reply) -> T:
        nonlocal last
        if last is None or last[0] is not reply:
            last = reply, read(reply)
        return last[1]

    return remembering


@dataclass
class Session:
    """One case's use of the gateway. It remembers the calls, which become the lineage of the result."""

    gateway: Gateway
    trial: int = 0
    scope: str | None = None  # calls are reused only within the same scope
    calls: list[Call] = field(default_factory=list)

    async def ask(self, model: Model, request: Request, read: Callable[[Reply], T], *, sample: int = 0) -> T:
        def key(*, with_order: bool) -> bytes:
            return model.version.key([*request.content(with_order=with_order), sample, self.scope], self.trial)

        # The first release kept every reply under the key without the order.
        keys = [key(with_order=True), *([key(with_order=False)] if request.order else [])]
        read = _once_for_each_reply(read)
        calls = await self.gateway.calls_for(model, request, keys, read)
        self.calls += calls
        if calls[-1].error:
            raise (TooLong if calls[-1].too_long else CaseError)(calls[-1].error)
        return read(calls[-1].reply or {})

    async def write_locally(self, model: Model, prompt: str) -> None:
        from evalstack.models.local.writer import write

        async with self.gateway.turns.setdefault("local", asyncio.Semaphore(1)):
            self.calls.append(await asyncio.to_thread(write, model, prompt))
        await self.gateway.calls.record(self.calls[-1], None)

    async def embed(self, model: Model, texts: list[str]) -> list[Vector]:
        embedded = await self.gateway.embedder.embed(model, texts)
        self.calls += {id(call): call for _, call in embedded}.values()
        return [vector for vector, _ in embedded]
