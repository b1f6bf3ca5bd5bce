"""The operation `batch` of LiteLLM's process: one call to a provider's batch API, with plain data for a result."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

import litellm

from evalstack.core.results.outcomes import Outcome
from evalstack.models.batches.apis import files
from evalstack.models.batches.apis.base import BatchApi, CannotBatch, Json, RowError
from evalstack.models.batches.state import BatchState, failed
from evalstack.models.litellm_process import shortcuts
from evalstack.models.litellm_process.outcomes import chat_outcome, failure_outcome
from evalstack.models.providers.known_errors import diagnose

_APIS: dict[str, type[BatchApi]] = {
    "azure": files.AzureBatches,
    "gemini": files.GeminiBatches,
    "mistral": files.MistralBatches,
    "xai": files.XaiBatches,
}
_WHEN_GONE = {"state": asdict(BatchState("gone")), "delete": None, "is_ours": False}


async def perform(model: str, action: str, given: Json, **connection: Any) -> Outcome:
    """Call the method `action` of the model's `BatchApi` with the arguments `given`."""
    shortcuts.begin_batch_operation()
    api = _api_class(litellm.get_llm_provider(model)[1])(model, connection)
    try:
        result = await (_results(api, **given) if action == "results" else getattr(api, action)(**given))
    except CannotBatch as refusal:
        return failed(str(refusal), "refused", sent=False)
    except Exception as error:
        if not _is_gone(error):
            raise
        if action in _WHEN_GONE:
            return {"result": _WHEN_GONE[action]}
        return failed("It answers 404, so this address may have none. Set `batch: false` for the model.", "fatal")
    return {"result": asdict(result) if isinstance(result, BatchState) else result}


def _api_class(provider: str) -> type[BatchApi]:
    if provider == "anthropic":  # only they pay for the import of its SDK
        from evalstack.models.batches.apis.anthropic import AnthropicBatches

        return AnthropicBatches
    return _APIS.get(provider, files.OpenAIBatches)


async def _results(api: BatchApi, name: str, files: list[str]) -> Json:
    """The outcomes by position, and the files that they came from. One with none of our rows is not ours to delete."""
    outcomes, own_files = {}, set()
    for file in files:
        try:
            async for row_id, result in api.results(file):
                batch, _, position = row_id.rpartition("-")
                if batch == name:
                    outcomes[int(position)] = _outcome(api, result)
                    own_files.add(file)
        except Exception as error:
            if not _is_gone(error):  # providers keep results for about a month
                raise
    return {"outcomes": list(outcomes.items()), "files": sorted(own_files)}


def _outcome(api: BatchApi, result: Json | RowError) -> Outcome:
    """With the cost of a live call, which the sender then reduces."""
    if isinstance(result, RowError):
        kind, message = diagnose(result.status, result.message[:600])
        return failed(message, kind)
    try:
        response = api.response(result)
        with suppress(Exception):  # LiteLLM lists no price for the model
            response._hidden_params["response_cost"] = litellm.completion_cost(response, api.model)
        return chat_outcome(response)
    except Exception as error:  # one row that cannot be read must not cost the others
        return failure_outcome(error) | {"failure": "refused", "cost_usd": None}  # another batch would fare alike


def _is_gone(error: Exception) -> bool:
    return getattr(error, "status_code", None) == 404
