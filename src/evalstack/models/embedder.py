"""Embeddings from a provider. Texts that are asked for at the same moment travel in one request."""

from __future__ import annotations

import asyncio
from array import array
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from evalstack.core.calls import Call
from evalstack.core.errors import CaseError
from evalstack.models.limiter import Failure
from evalstack.models.model import Model

if TYPE_CHECKING:
    from evalstack.models.gateway import Gateway

TEXTS_A_REQUEST = 64
_REMEMBERED_TEXTS = 20_000


class Embedder:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.requests: set[asyncio.Task[None]] = set()
        self._vectors: dict[tuple[str, str], asyncio.Future[tuple[Any, Call]]] = {}
        self._waiting: dict[str, dict[str, asyncio.Future[tuple[Any, Call]]]] = defaultdict(dict)

    async def embed(self, model: Model, texts: list[str]) -> list[tuple[Any, Call]]:
        version, loop = model.version.hash, asyncio.get_running_loop()
        for text in texts:
            if (version, text) not in self._vectors:
                if not self._waiting[version]:
                    loop.call_later(0.005, self._send_waiting, model)
                self._vectors[version, text] = self._waiting[version][text] = loop.create_future()
        futures = [self._vectors[version, text] for text in texts]
        while len(self._vectors) > _REMEMBERED_TEXTS:
            del self._vectors[next(iter(self._vectors))]
        return await asyncio.shield(asyncio.gather(*futures))

    def _send_waiting(self, model: Model) -> None:
        waiting = list(self._waiting.pop(model.version.hash).items())
        for start in range(0, len(waiting), TEXTS_A_REQUEST):
            request = asyncio.create_task(self._request(model, dict(waiting[start : start + TEXTS_A_REQUEST])))
            self.requests.add(request)
            request.add_done_callback(self.requests.discard)

    async def _request(self, model: Model, batch: dict[str, asyncio.Future[tuple[Any, Call]]]) -> None:
        try:
            vectors, call = await self._vectors_of(model, list(batch))
        except Exception as error:
            if isinstance(error, Failure) and error.kind in ("refused", "too_long") and len(batch) > 1:
                items = list(batch.items())  # one bad text must not fail its neighbours
                await asyncio.gather(*(self._request(model, dict(items[half::2])) for half in (0, 1)))
                return
            for future in batch.values():
                future.set_exception(error)
        else:
            for future, vector in zip(batch.values(), vectors, strict=True):
                future.set_result((array("f", vector), call))

    async def _vectors_of(self, model: Model, texts: list[str]) -> tuple[list[list[float]], Call]:
        """The call is recorded without its texts and vectors: it serves many cases, whose audits show their own."""
        gateway, call = self.gateway, Call(model.version.hash, {"input": texts}, attempts=0)
        await gateway.client.ready()
        try:
            await gateway.line(model).limiter.persist(
                lambda: gateway.send(model, "embed", call), sum(map(len, texts)) / 4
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
                gateway.log.record(call, None)
