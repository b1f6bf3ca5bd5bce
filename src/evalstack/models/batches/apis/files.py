"""Batches that are uploaded as a file of JSON lines, through LiteLLM: OpenAI's, and those that resemble them."""

from collections.abc import AsyncIterator
from types import SimpleNamespace
from typing import Any, ClassVar

import httpx
import litellm
import orjson
from litellm.llms.vertex_ai.common_utils import build_vertex_schema
from litellm.utils import ProviderConfigManager, convert_to_model_response_object

from evalstack.core.json_values.jsontext import encode
from evalstack.models.batches.apis.base import BatchApi, CannotBatch, Json, Result, RowError, row_id
from evalstack.models.batches.state import BatchState

_NEVER_TRIED = ("batch_expired", "batch_cancelled")
_STATUS_OF_GOOGLES_CODE = {3: 400, 400: 400, 9: 400, 8: 429, 429: 429}  # gRPC's codes, or HTTP's
_PAGE = 100
_CLOCK_SECONDS = 3600  # by which the provider's clock may differ from ours


class OpenAIBatches(BatchApi):
    """OpenAI's batch API, and the base of those that resemble it."""

    endpoint: ClassVar[str] = "/v1/chat/completions"

    @property
    def _to(self) -> Json:
        return {"custom_llm_provider": self.provider, "max_retries": 0, **self.connection}

    async def upload(self, name: str, rows: list[Json]) -> list[str]:
        lines = b"".join(encode(self._line(row_id(name, at), row)) + b"\n" for at, row in enumerate(rows))
        file = (f"evalstack-{name}.jsonl", lines, "application/jsonl")
        return [(await litellm.acreate_file(file=file, purpose="batch", **self._to)).id]

    async def create(self, name: str, files: list[str], rows: list[Json]) -> str:
        batch = await litellm.acreate_batch("24h", self.endpoint, files[0], model=self.model, **self._to)
        return str(batch.id)

    async def find(self, files: list[str], size: int, began: float, known: list[str]) -> list[str]:
        after = None
        while files:
            page = await litellm.alist_batches(after=after, limit=_PAGE, **self._to)
            if ours := [batch for batch in page.data if batch.input_file_id == files[0]]:
                return [str(ours[0].id)]
            if not (page.data and page.has_more) or page.data[-1].created_at < began - _CLOCK_SECONDS:
                break
            after = getattr(page, "next_page_token", None) or page.data[-1].id
        return []

    async def state(self, batch: str) -> BatchState:
        found = await litellm.aretrieve_batch(batch, model=self.model, **self._to)
        counts, errors = found.request_counts, found.errors and found.errors.data
        causes = dict.fromkeys(": ".join(filter(None, (error.code, error.message))) for error in errors or ())
        files = self._result_files(found)
        done = counts.completed + counts.failed if counts else 0
        is_early = found.status == "completed" and not files  # the status can come before the file's id
        return BatchState("finalizing" if is_early else found.status, done, files, " ".join(list(causes)[:3]))

    async def results(self, file: str) -> AsyncIterator[Result]:
        """A damaged line loses its own row. A damaged last line is an error, since the download may have been cut."""
        lines = (await litellm.afile_content(file, **self._to)).content.strip().splitlines()
        for number, line in enumerate(lines, 1):
            try:
                result = self._result(orjson.loads(line))
            except (ValueError, LookupError, AttributeError, TypeError):
                if number == len(lines):
                    raise
            else:
                yield result

    async def cancel(self, batch: str) -> None:
        await litellm.acancel_batch(batch, **self._to)

    async def delete(self, file: str) -> None:
        await litellm.afile_delete(file, **self._to)

    def _row(self, body: Json, headers: dict[str, str]) -> Json:
        if "messages" not in body:
            raise CannotBatch("This request needs the Responses API, and batches go to Chat Completions.")
        own = {name: value for name, value in body.items() if name not in ("extra_body", "extra_headers")}
        return own | (body.get("extra_body") or {})

    def _line(self, custom_id: str, row: Json) -> Json:
        return {"custom_id": custom_id, "method": "POST", "url": self.endpoint, "body": row}

    def _result_files(self, batch: Any) -> list[str]:
        return [file for file in (batch.output_file_id, batch.error_file_id) if file]

    def _result(self, line: Json) -> Result:
        response, error = line.get("response") or {}, line.get("error")
        status, body = response.get("status_code"), response.get("body") or {}
        if status == 200 and not error:
            return line["custom_id"], body
        error = error or (body.get("error", body) if isinstance(body, dict) else body)
        code, message = (error.get("code"), error.get("message")) if isinstance(error, dict) else (None, error)
        message = ": ".join(str(part) for part in (code, message) if part)
        return line["custom_id"], RowError(None if code in _NEVER_TRIED else status or 400, message)

    def response(self, body: Any) -> Any:
        return convert_to_model_response_object(response_object=body, model_response_object=litellm.ModelResponse())


class AzureBatches(OpenAIBatches):
    """Azure's batch API, which is OpenAI's under another path."""

    endpoint = "/chat/completions"


class XaiBatches(OpenAIBatches):
    """xAI's batch API. Its results are no file. LiteLLM reads them under the batch's id."""

    async def delete(self, file: str) -> None:
        if not file.startswith("batch_"):
            await super().delete(file)

    def _result_files(self, batch: Any) -> list[str]:
        return [batch.id] if batch.status in ("completed", "cancelled") else []


class _WithOwnCalls(OpenAIBatches):
    """LiteLLM neither lists nor cancels these providers' batches, but knows their addresses and headers."""

    async def _call(self, method: str, batch: str = "", suffix: str = "", **query: Any) -> Any:
        config = ProviderConfigManager.get_provider_batches_config(self.bare_model, litellm.LlmProviders(self.provider))
        one = config.transform_retrieve_batch_request(batch or "all", {}, self.connection)
        url = one["url"] + suffix if batch else one["url"].removesuffix("/all")
        headers = {**self.connection.get("extra_headers", {}), **one["headers"]}
        async with httpx.AsyncClient(timeout=self.connection["timeout"]) as client:
            response = await client.request(method, url, params=query, headers=headers)
        if response.is_error:
            raise config.get_error_class(response.text, response.status_code, response.headers)
        return response.json()


class MistralBatches(_WithOwnCalls):
    """Mistral's batch API, whose rows name no model."""

    async def find(self, files: list[str], size: int, began: float, known: list[str]) -> list[str]:
        jobs = (await self._call("GET", page_size=_PAGE))["data"] if files else []
        return [job["id"] for job in jobs if job["input_files"] == files[:1]]

    async def cancel(self, batch: str) -> None:
        await self._call("POST", batch, "/cancel")

    def _line(self, custom_id: str, row: Json) -> Json:
        return {"custom_id": custom_id, "body": {name: value for name, value in row.items() if name != "model"}}


class GeminiBatches(_WithOwnCalls):
    """Gemini's batch API. Its rows are in Gemini's own form, as its live calls are."""

    def __init__(self, model: str, connection: Json) -> None:
        if base := connection.get("api_base"):  # it ends with the version, which LiteLLM adds for files and batches
            connection = connection | {"api_base": base.rstrip("/").removesuffix("/v1beta")}
        super().__init__(model, connection)

    async def find(self, files: list[str], size: int, began: float, known: list[str]) -> list[str]:
        operations = (await self._call("GET", pageSize=_PAGE)).get("operations", []) if files else []
        for operation in operations:
            file = operation["metadata"].get("inputConfig", {}).get("fileName", "")
            if file and files[0].endswith(file):  # the upload is known by its whole address
                return [str(operation["name"]).removeprefix("batches/")]
        return []

    async def cancel(self, batch: str) -> None:
        await self._call("POST", batch, ":cancel")

    def _row(self, body: Json, headers: dict[str, str]) -> Json:
        settings = body.get("generationConfig", {})
        if schema := settings.pop("response_json_schema", None):  # batches are reported to garble replies under it
            settings["response_schema"] = build_vertex_schema(schema, add_property_ordering=True)
        return body

    def _line(self, custom_id: str, row: Json) -> Json:
        return {"key": custom_id, "request": row}

    def _result(self, line: Json) -> Result:
        if "response" in line:
            return line["key"], line["response"]
        error = line.get("error") or line.get("status") or {}
        return line["key"], RowError(_STATUS_OF_GOOGLES_CODE.get(error.get("code", 0), 500), error.get("message", ""))

    def response(self, body: Any) -> Any:
        return litellm.GoogleAIStudioGeminiConfig().transform_google_generate_content_to_openai_model_response(
            body,
            litellm.ModelResponse(),
            self.bare_model,
            SimpleNamespace(optional_params={}, litellm_params={}, model_call_details={}),
            httpx.Response(200),
        )
