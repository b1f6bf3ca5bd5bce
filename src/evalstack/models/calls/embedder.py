"""Embeddings from a provider. Texts that are asked for at the same moment travel in one request."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from evalstack.core.results.calls import Call
from evalstack.models.limiter import FAULTS_OF_ONE_CASE, Failure
from evalstack.models.model import Model

TEXTS_A_REQUEST = 64
_REMEMBERED_TEXTS = 20_000
_GATHERING_SECONDS = 0.005

Vector: TypeAlias = Sequence[float]
_Promised: TypeAlias = asyncio.Future[tuple[Vector, Call]]


class Embedder:
    """Gathers texts into batches, and remembers their vectors. `vectors_of` makes one request to the provider."""

    def __init__(self, vectors_of: Callable[[Model, list[str]], Awaitable[tuple[Sequence[Vector], Call]]]) -> None:
        self._vectors_of = vectors_of
        self.requests: set[asyncio.Task[None]] = set()
        self._vectors: OrderedDict[tuple[str, str], _Promised] = OrderedDict()  # by model version and text
        self._waiting: dict[str, dict[str, _Promised]] = defaultdict(dict)

    async def embed(self, model: Model, texts: list[str]) -> list[tuple[Vector, Call]]:
        """The vector of each text, with the call that gave it."""
        version, loop = model.version.hash, asyncio.get_running_loop()
        for text in texts:
            if (version, text) not in self._vectors:
                if not self._waiting[version]:
                    loop.call_later(_GATHERING_SECONDS, self._send_waiting, model)
                # A text may have been forgotten while it still waits, and others wait for it.
                self._vectors[version, text] = self._waiting[version].setdefault(text, loop.create_future())
        futures = [self._vectors[version, text] for text in texts]
        while len(self._vectors) > _REMEMBERED_TEXTS:
            self._vectors.popitem(last=False)
        return await asyncio.shield(asyncio.gather(*futures))

    def _send_waiting(self, model: Model) -> None:
        waiting = list(self._waiting.pop(model.version.hash).items())
        for start in range(0, len(waiting), TEXTS_A_REQUEST):
            request = asyncio.create_task(self._request(model, dict(waiting[start : start + TEXTS_A_REQUEST])))
            self.requests.add(request)
            request.add_done_callback(self.requests.discard)

    async def _request(self, model: Model, batch: dict[str, _Promised]) -> None:
        try:
            vectors, call = await self._vectors_of(model, list(batch))
        except Exception as error:
            if isinstance(error, Failure) and error.kind in FAULTS_OF_ONE_CASE and len(batch) > 1:
                items = list(batch.items())  # one bad text must not fail its neighbours
                await asyncio.gather(*(self._request(model, dict(items[half::2])) for half in (0, 1)))
                return
            for future in batch.values():
                future.set_exception(error)
        else:
            for future, vector in zip(batch.values(), vectors, strict=True):
                future.set_result((vector, call))
