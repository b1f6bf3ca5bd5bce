"""Cancelling the batches of a run whose process is gone, with the keys that its spec names."""

import asyncio
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from evalstack.core.errors import Halt, InvalidInput
from evalstack.core.process.event_loop import run_to_end
from evalstack.core.results.batches import BatchLog, BatchRecord
from evalstack.core.secrecy import secrets
from evalstack.models.batches.batch import Batch
from evalstack.models.batches.service import BatchService
from evalstack.models.calls.litellm_client import LiteLLMClient
from evalstack.models.model import Model
from evalstack.specs.loader import read_models


def cancel_batches(log: BatchLog, records: Sequence[BatchRecord], spec: Path) -> dict[str, str]:
    """Cancel batches at their providers, and return by name why any could not be."""
    declared: list[Model] = []
    with suppress(InvalidInput):  # without the spec, the key in the provider's own variable may still do
        declared = read_models(spec)
    secrets.remember_environment()
    problems = {}

    async def cancel(record: BatchRecord, client: LiteLLMClient) -> None:
        try:
            await Batch(record, BatchService(_model_of(record, declared), client), log).cancel()
        except Halt as halt:
            problems[record.name] = str(halt)

    async def cancel_all(client: LiteLLMClient) -> None:
        await asyncio.gather(*(cancel(record, client) for record in records))
        await client.disconnect()

    with closing(LiteLLMClient()) as client:
        run_to_end(cancel_all(client))
    return problems


def _model_of(record: BatchRecord, declared: list[Model]) -> Model:
    """The spec may have been edited since, so another declaration of the same model at the same address will do."""
    alike = [model for model in declared if (model.model, model.public_endpoint) == (record.model, record.endpoint)]
    alike.sort(key=lambda model: model.version.hash != record.model_version)
    return alike[0] if alike else Model(model=record.model, api_base=record.endpoint)
