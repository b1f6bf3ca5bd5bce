"""What every provider's batch API can do, and how a request becomes a row of it."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeAlias

import litellm
from litellm.litellm_core_utils.litellm_logging import Logging

from evalstack.models.batches.state import BatchState
from evalstack.models.providers.keys import NO_KEY

Json: TypeAlias = dict[str, Any]


class CannotBatch(Exception):
    """A request that LiteLLM does not turn into a row."""


@dataclass
class _Caught(BaseException):
    """No Exception, or LiteLLM would spend several times a row's cost on explaining it."""

    body: Json
    headers: dict[str, str]


class _Catcher(Logging):  # type: ignore[misc]
    """Ends a call at the hook that LiteLLM runs just before it sends, as its own `return_raw_request` does."""

    def pre_call(self, *_: object, additional_args: Json, **__: object) -> None:
        raise _Caught(additional_args["complete_input_dict"], additional_args.get("headers") or {})


@dataclass(frozen=True)
class RowError:
    """Why one row of a batch has no reply."""

    status: int | None  # None where the provider never got to the row
    message: str


Result: TypeAlias = tuple[str, Json | RowError]  # a row's id, and its reply or its error


class BatchApi:
    """The base of every provider's batch API.

    `connection` has the key, the address, the headers and the time-out, under LiteLLM's names.
    """

    def __init__(self, model: str, connection: Json) -> None:
        self.model, self.connection = model, connection
        self.bare_model, self.provider = litellm.get_llm_provider(model)[:2]

    async def prepare(self, request: Json) -> Json:
        """The body and the headers that a live call would have: a row bypasses LiteLLM's mapping of parameters."""
        catcher = _Catcher(self.bare_model, [], False, "completion", datetime.now(UTC), "row", "row")
        try:
            litellm.completion(**request | {"api_key": NO_KEY}, litellm_logging_obj=catcher)
        except _Caught as caught:
            return self._row(caught.body, caught.headers)
        raise CannotBatch("LiteLLM made no request of it.")

    async def upload(self, name: str, rows: list[Json]) -> list[str]:
        """The ids of the files that were made, if the provider takes its rows as files."""
        raise NotImplementedError

    async def create(self, name: str, files: list[str], rows: list[Json]) -> str:
        raise NotImplementedError

    async def find(self, files: list[str], size: int, began: float, known: list[str]) -> list[str]:
        """The batches that a `create` without a reply may have made. `known` are our other batches."""
        raise NotImplementedError

    async def is_ours(self, batch: str, name: str) -> bool | None:
        """Whether one that was found is ours, or None where that cannot be told yet. Its upload usually proves it."""
        return True

    async def state(self, batch: str) -> BatchState:
        raise NotImplementedError

    def results(self, file: str) -> AsyncIterator[Result]:
        """The result of each row in a file, in any order."""
        raise NotImplementedError

    def response(self, body: Json) -> Any:
        """A row's reply as the ModelResponse that a live call would give."""
        raise NotImplementedError

    async def cancel(self, batch: str) -> None:
        raise NotImplementedError

    async def delete(self, file: str) -> None:
        raise NotImplementedError

    def _row(self, body: Json, headers: dict[str, str]) -> Json:
        raise NotImplementedError


def row_id(name: str, position: int) -> str:
    """The id of a row. It names the batch too, so that no other batch's result can pass for this row's."""
    return f"{name}-{position}"
