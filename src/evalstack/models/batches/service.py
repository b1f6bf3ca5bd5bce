"""The calls to one model's batch API. They are made in LiteLLM's process, and tried again where that may help."""

import asyncio
from typing import Any

from evalstack.core import limits
from evalstack.core.errors import Halt
from evalstack.core.secrecy import secrets
from evalstack.models.calls.litellm_client import LiteLLMClient
from evalstack.models.limiter import Failure
from evalstack.models.model import Model

FIRST_POLL_SECONDS = 2.0
LAST_POLL_SECONDS = 60.0
PASSING = ("passing", "limited", "unreachable")
_TRANSFER_SECONDS = 900  # for a file of some hundred megabytes
_CONNECTION_PARAMS = ("api_version", "azure_ad_token", "organization")


def pause(number: int) -> float:
    """The seconds before the look or the attempt of that number, from 0."""
    return min(LAST_POLL_SECONDS, FIRST_POLL_SECONDS * 1.5 ** min(number, 20))


class BatchService:
    """The run's side of one model's batch API."""

    def __init__(self, model: Model, client: LiteLLMClient) -> None:
        self.model, self.client = model, client

    async def once(self, action: str, **given: object) -> Any:
        """The result of a method of `BatchApi`. Raises Failure."""
        model = self.model
        connection = {name: model.params[name] for name in _CONNECTION_PARAMS if name in model.params}
        timeout = max(model.timeout, _TRANSFER_SECONDS) if action in ("upload", "create", "results") else model.timeout
        arguments = {"model": model.model, "timeout": timeout, **connection, **model.credentials()}
        await self.client.ready()
        outcome = await self.client.send("batch", arguments | {"action": action, "given": given})
        if "failure" in outcome:
            raise Failure(outcome["failure"], secrets.scrub(outcome["message"]), outcome["retry_after"])
        return outcome["result"]

    async def do(self, action: str, attempts: int = limits.ATTEMPTS, **given: object) -> Any:
        """As `once`, with further attempts, for an action that is safe to repeat. Raises Halt."""
        number = 0
        while True:
            try:
                return await self.once(action, **given)
            except Failure as failure:
                await self.wait_after(failure, number, attempts)
            number += 1

    async def wait_after(self, failure: Failure, number: int, attempts: int = limits.ATTEMPTS) -> None:
        """Wait until the next attempt, or raise Halt where there is none."""
        if failure.kind not in PASSING or number == attempts - 1:
            raise Halt(f"The batch API of {self.model.model} failed. {failure}") from None
        await asyncio.sleep(max(pause(number), min(failure.retry_after or 0, 10 * LAST_POLL_SECONDS)))
