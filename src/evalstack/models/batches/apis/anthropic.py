"""Anthropic's Message Batches, through its own SDK: LiteLLM does not create them."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any, cast

import httpx
import litellm
from anthropic import AsyncAnthropic
from litellm.constants import RESPONSE_FORMAT_TOOL_NAME

from evalstack.models.batches.apis.base import BatchApi, Json, Result, RowError, row_id
from evalstack.models.batches.state import BatchState

_BETAS = "anthropic-beta"
_STATUS_OF_ERROR = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
}
_CLOCK_SECONDS = 60  # by which Anthropic's clock may differ from ours


class AnthropicBatches(BatchApi):
    """Anthropic's batch API.

    It has no files. The batch itself holds the requests and the results, and so stands in for them.
    """

    async def upload(self, name: str, rows: list[Json]) -> list[str]:
        return []

    async def create(self, name: str, files: list[str], rows: list[Json]) -> str:
        requests = [{"custom_id": row_id(name, at), "params": row["params"]} for at, row in enumerate(rows)]
        betas = ",".join(sorted({beta.strip() for row in rows for beta in row["betas"].split(",") if beta}))
        async with self._client() as client:
            headers = {_BETAS: betas} if betas else None
            return (await client.messages.batches.create(requests=cast(Any, requests), extra_headers=headers)).id

    async def find(self, files: list[str], size: int, began: float, known: list[str]) -> list[str]:
        """A batch carries no name of ours, so these are all that have its time and size."""
        alike = []
        async with self._client() as client:
            async for batch in client.messages.batches.list(limit=100):
                if (after := batch.created_at.timestamp() - began) < -_CLOCK_SECONDS:
                    break
                if after < 15 * _CLOCK_SECONDS and sum(batch.request_counts.model_dump().values()) == size:
                    alike.append(batch.id)
        return [batch for batch in alike if batch not in known]

    async def is_ours(self, batch: str, name: str) -> bool | None:
        """Only a row's id proves it, and the rows cannot be read until the batch has ended."""
        if not (state := await self.state(batch)).is_over:
            return None
        if state.files:
            async with self._client() as client:
                async for row in await client.messages.batches.results(batch):
                    return row.custom_id.startswith(name)
        return False

    async def state(self, batch: str) -> BatchState:
        async with self._client() as client:
            found = await client.messages.batches.retrieve(batch)
        counts = found.request_counts
        done = counts.succeeded + counts.errored
        if found.processing_status != "ended":
            return BatchState("cancelling" if found.cancel_initiated_at else "in_progress", done)
        status = "cancelled" if counts.canceled else "expired" if counts.expired else "completed"
        return BatchState(status, done, [] if found.archived_at else [batch])

    async def results(self, file: str) -> AsyncIterator[Result]:
        async with self._client() as client:
            async for row in await client.messages.batches.results(file):
                result = row.result
                if result.type == "succeeded":
                    yield row.custom_id, result.message.to_dict(mode="json", warnings=False)
                elif result.type == "errored":
                    error = result.error.error
                    yield row.custom_id, RowError(_STATUS_OF_ERROR.get(error.type, 500), error.message)
                else:
                    yield row.custom_id, RowError(None, f"The request {result.type} in its batch.")

    def response(self, body: Json) -> Any:
        # For a model without structured output, LiteLLM asks for JSON as a call of this tool.
        is_json = any(block.get("name") == RESPONSE_FORMAT_TOOL_NAME for block in body["content"])
        return litellm.AnthropicConfig().transform_parsed_response(
            body, httpx.Response(200), litellm.ModelResponse(), json_mode=is_json
        )

    async def cancel(self, batch: str) -> None:
        async with self._client() as client:
            await client.messages.batches.cancel(batch)

    async def delete(self, file: str) -> None:
        async with self._client() as client:
            await client.messages.batches.delete(file)

    def _row(self, body: Json, headers: dict[str, str]) -> Json:
        return {"params": body, "betas": headers.get(_BETAS, "")}

    def _client(self) -> AbstractAsyncContextManager[AsyncAnthropic]:
        given = self.connection
        return AsyncAnthropic(
            api_key=given.get("api_key"),
            base_url=given.get("api_base", "").rstrip("/").removesuffix("/v1/messages") or None,
            default_headers=given.get("extra_headers"),
            timeout=given["timeout"],
            max_retries=0,
        )
