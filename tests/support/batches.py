"""The batch APIs of OpenAI, Azure, Mistral, xAI, Gemini and Anthropic on loopback, beside their live calls.

As their docs say: results come in another order, failures lie in a file of their own, a batch that expires or is
cancelled returns the rows that it finished, and a cancelled batch is first `cancelling`.
"""

import email
import json
import re
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import urlsplit

from evalstack.models.batches import model_queue, service
from support.provider import Http, Provider, Received, _Handler, failure

OVER = ("completed", "expired", "cancelled", "failed")
MISTRAL_STATUS = {"in_progress": "RUNNING", "completed": "SUCCESS", "cancelling": "CANCELLATION_REQUESTED"}
GEMINI_STATUS = {"in_progress": "RUNNING", "completed": "SUCCEEDED", "cancelling": "RUNNING"}


@dataclass
class Job:
    id: str
    file: str | None
    rows: dict  # bodies by id
    status: str = "in_progress"
    finishes: int | None = None  # the rows that it gets to; None for all
    error: dict | None = None
    looks: int = 0
    files: dict = field(default_factory=dict)  # of its results
    created: float = field(default_factory=time.time)
    results: dict = field(default_factory=dict)  # a reply's body, an Http, or None for a row it did not get to

    def count(self, kind):
        return sum(isinstance(result, kind) for result in self.results.values())

    @property
    def iso_time(self):
        return datetime.fromtimestamp(self.created, UTC).isoformat().replace("+00:00", "Z")


class BatchProvider(Provider):
    """A batch ends at its second look, unless `holds`. `on_create` may change a Job, or return an Http for a reply."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _BatchHandler
        self.files, self.jobs, self.billed, self.deleted, self.keys = {}, {}, [], [], set()
        self.holds, self.on_create, self.before = False, lambda job: None, lambda method, path: None

    def model(self, name="openai/grader", **options):
        suffix = {"gemini": "/v1beta", "azure": "", "anthropic": ""}.get(name.partition("/")[0], "/v1")
        return super().model(name, **options) | {"api_base": self.url + suffix}

    @property
    def sizes(self):
        return [len(job.rows) for job in self.jobs.values()]


@contextmanager
def quick_batches(monkeypatch):
    """A server, and runs in this process that wait hundredths of a second for it where they would wait seconds."""
    monkeypatch.setattr(service, "FIRST_POLL_SECONDS", 0.01)
    monkeypatch.setattr(service, "LAST_POLL_SECONDS", 0.05)
    monkeypatch.setattr(model_queue, "QUIET_SECONDS", 0.03)
    with BatchProvider() as server:
        yield server
        server.shutdown()


class _BatchHandler(_Handler):
    def handle_any(self):
        path = urlsplit(self.path).path
        if re.search(r"/completions$|/v1/messages$|/embeddings$", path):
            return super().do_POST()
        self.raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.keys |= {self.headers[name] for name in self.headers if re.search("key|authoriz", name, re.I)}
        if reply := self.server.before(self.command, path):
            return self._send(reply)
        for pattern, action in ROUTES.items():
            if found := re.fullmatch(pattern, f"{self.command} {path}"):
                try:
                    with self.server.lock:
                        reply = action(self, *found.groups())
                except KeyError:
                    reply = failure(404, "No such object.")
                return self._send(reply if isinstance(reply, Http) else Http(200, reply))
        return self._send(failure(404, "No such route."))

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def store(self, content):
        self.server.files[name := f"file-{len(self.server.files) + len(self.server.deleted)}"] = content
        return name

    def create(self, rows, file, describe):
        job = Job(f"batch_{len(self.server.jobs)}", file, rows)
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in rows)
        self.server.jobs[job.id] = job
        return self.server.on_create(job) or describe(self, job)

    def rows_in(self, file, id_field="custom_id", body_field="body"):
        return {row[id_field]: row[body_field] for row in map(json.loads, self.server.files[file].splitlines())}

    def look(self, name, live_path="/v1/chat/completions"):
        job = self.server.jobs[name]
        job.looks += 1
        if job.status not in OVER and job.looks > 1 and (job.status == "cancelling" or not self.server.holds):
            self.finish(job, live_path)
        return job

    def finish(self, job, live_path):
        is_cancelled, self.path = job.status == "cancelling", live_path
        finishes = (job.finishes or 0) if is_cancelled or job.error else job.finishes
        for number, (name, body) in enumerate(job.rows.items()):
            request = Received(live_path, body, self.headers, time.monotonic())
            reply = self.server.answer(request) if finishes is None or number < finishes else None
            if reply is not None and not isinstance(reply, Http):
                self.server.billed.append(request)
                reply = self._completion(reply, request)
            job.results = {name: reply} | job.results
        whole = "completed" if finishes is None else "expired"
        job.status = "cancelled" if is_cancelled else "failed" if job.error else whole

    def cancel(self, name):
        job = self.server.jobs[name]
        job.status, job.looks = "cancelling", 0
        return job

    def file_of(self, job, kind, lines):
        if job.status in OVER and lines and kind not in job.files:
            job.files[kind] = self.store(as_lines(lines))
        return job.files.get(kind) if job.status in OVER else None

    def delete_file(self, name):
        del self.server.files[name]
        self.server.deleted.append(name)
        return {"id": name, "object": "file", "deleted": True}

    # OpenAI and Azure; Mistral and xAI share their files

    def upload(self):
        form = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + self.raw)
        [content] = [part.get_payload(decode=True) for part in form.get_payload() if part.get_filename()]
        facts = {"object": "file", "bytes": len(content), "created_at": 1, "filename": "rows.jsonl", "purpose": "batch"}
        return {"id": self.store(content), "status": "processed", **facts}

    def openai_files(self, job):
        good, bad = [], []
        for name, result in job.results.items():
            line = {"id": "batch_req", "custom_id": name, "response": None, "error": None}
            if isinstance(result, dict):
                good.append(line | {"response": {"status_code": 200, "body": result}})
            elif result:
                bad.append(line | {"response": {"status_code": result.status, "body": result.body}})
            elif not job.error:
                bad.append(line | {"error": {"code": f"batch_{job.status}", "message": "It was not executed."}})
        return self.file_of(job, "output", good), self.file_of(job, "errors", bad)

    def openai(self, job):
        output, errors = self.openai_files(job)
        return {
            "id": job.id,
            "object": "batch",
            "endpoint": "/v1/chat/completions",
            "completion_window": "24h",
            "input_file_id": job.file,
            "output_file_id": output,
            "error_file_id": errors,
            "status": job.status,
            "created_at": int(job.created),
            "errors": {"object": "list", "data": [job.error]} if job.status == "failed" else None,
            "request_counts": {"total": len(job.rows), "completed": job.count(dict), "failed": job.count(Http)},
        }

    def mistral(self, job):
        output, errors = self.openai_files(job)
        status = MISTRAL_STATUS.get(job.status, job.status.upper())
        return {
            "id": job.id,
            "input_files": [job.file],
            "endpoint": "/v1/chat/completions",
            "status": status,
            "created_at": int(job.created),
            "output_file": output,
            "error_file": errors,
        }

    def xai(self, job):
        pending = 0 if job.status in OVER else len(job.rows)
        state = {"num_requests": len(job.rows), "num_pending": pending, "num_success": job.count(dict)}
        cancelled = job.iso_time if job.status == "cancelled" else None
        return {"batch_id": job.id, "input_file_id": job.file, "state": state, "cancel_time": cancelled}

    def xai_results(self, name):
        results = self.server.jobs[name].results
        wrapped = {name: {"response": {"chat_get_completion": body}} for name, body in results.items() if body}
        return {"results": [{"batch_request_id": name, "batch_result": each} for name, each in wrapped.items()]}

    def flavour(self, job):
        """xAI's paths are OpenAI's."""
        return self.xai(job) if "grok" in next(iter(job.rows.values()))["model"] else self.openai(job)

    # Gemini

    def gemini_upload(self):
        if self.headers["X-Goog-Upload-Command"] == "start":
            return Http(200, {}, {"X-Goog-Upload-URL": f"{self.server.url}/upload/v1beta/files"})
        uri = f"{self.server.url}/v1beta/files/{self.store(self.raw)}"
        return {"file": {"uri": uri, "sizeBytes": "1", "createTime": "2027-01-01T00:00:00Z", "displayName": "rows"}}

    def gemini_create(self):
        file = json.loads(self.raw)["batch"]["input_config"]["file_name"].removeprefix("files/")
        return self.create(self.rows_in(file, "key", "request"), file, _BatchHandler.gemini)

    def gemini(self, job):
        lines = [
            {"key": name, "response": result} if isinstance(result, dict) else {"key": name, "error": {"code": 1}}
            for name, result in job.results.items()
        ]
        output = self.file_of(job, "output", lines)
        state = f"BATCH_STATE_{GEMINI_STATUS.get(job.status, job.status.upper())}"
        facts = {"inputConfig": {"fileName": f"files/{job.file}"}, "createTime": job.iso_time, "state": state}
        results = {"output": {"responsesFile": f"files/{output}"}} if output else {}
        return {"name": f"batches/{job.id}", "metadata": facts | results}

    def gemini_live(self):
        self.server.received.append(request := Received(self.path, json.loads(self.raw), self.headers, 0))
        return self._completion(self.server.answer(request), request)

    def _completion(self, reply, request):
        if "contents" not in request.body:
            return super()._completion(reply, request)
        candidate = {"content": {"role": "model", "parts": [{"text": reply}]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 50, "candidatesTokenCount": 5, "totalTokenCount": 55}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": self.server.served}

    # Anthropic

    def anthropic_create(self):
        rows = {row["custom_id"]: row["params"] for row in json.loads(self.raw)["requests"]}
        return self.create(rows, None, _BatchHandler.anthropic)

    def anthropic(self, job):
        is_over, left = job.status in OVER, job.count(type(None))
        counts = {"processing": 0 if is_over else len(job.rows), "succeeded": job.count(dict)}
        counts |= {"errored": job.count(Http), "canceled": left * (job.status == "cancelled")}
        return {
            "id": job.id,
            "type": "message_batch",
            "created_at": job.iso_time,
            "archived_at": None,
            "processing_status": "ended" if is_over else job.status.replace("cancelling", "canceling"),
            "cancel_initiated_at": job.iso_time if job.status.startswith("cancel") else None,
            "request_counts": counts | {"expired": left * (job.status == "expired")},
            "results_url": f"{self.server.url}/v1/messages/batches/{job.id}/results" if is_over else None,
        }

    def anthropic_results(self, name):
        job = self.server.jobs[name]

        def result(reply):
            if isinstance(reply, Http):
                error = {"type": "invalid_request_error", "message": reply.body["error"]["message"]}
                return {"type": "errored", "error": {"type": "error", "error": error}}
            unfinished = {"type": "expired" if job.status == "expired" else "canceled"}
            return {"type": "succeeded", "message": reply} if reply else unfinished

        return as_lines({"custom_id": row, "result": result(reply)} for row, reply in job.results.items())

    def anthropic_delete(self, name):
        self.server.deleted.append(name)
        return {"id": name, "type": "message_batch_deleted"}

    def listed(self, describe, under="data"):
        return {under: [describe(self, job) for job in reversed(self.server.jobs.values())], "has_more": False}


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _create_from_file(handler, describe):
    given = json.loads(handler.raw)
    file = given.get("input_file_id") or given["input_files"][0]
    return handler.create(handler.rows_in(file), file, describe)


_H, _V1 = _BatchHandler, "/(?:v1|openai|openai/v1)"
ROUTES = {
    f"POST {_V1}/files": _H.upload,
    f"GET {_V1}/files/(.+)/content": lambda h, name: h.server.files[name],
    "DELETE /.+/files/(.+)": _H.delete_file,
    f"POST {_V1}/batches": lambda h: _create_from_file(h, _H.flavour),
    f"GET {_V1}/batches": lambda h: h.listed(_H.flavour) | h.listed(_H.flavour, "batches") | {"object": "list"},
    f"GET {_V1}/batches/(\\w+)": lambda h, name: h.flavour(h.look(name)),
    f"POST {_V1}/batches/(\\w+)[/:]cancel": lambda h, name: h.flavour(h.cancel(name)),
    r"GET /v1/batches/(\w+)/results": _H.xai_results,
    "POST /v1/batch/jobs": lambda h: _create_from_file(h, _H.mistral),
    "GET /v1/batch/jobs": lambda h: h.listed(_H.mistral),
    r"GET /v1/batch/jobs/(\w+)": lambda h, name: h.mistral(h.look(name)),
    r"POST /v1/batch/jobs/(\w+)/cancel": lambda h, name: h.mistral(h.cancel(name)),
    "(?:POST|PUT) /upload/v1beta/files": _H.gemini_upload,
    "POST /v1beta/models/.+:generateContent": _H.gemini_live,
    "POST /v1beta/models/.+:batchGenerateContent": _H.gemini_create,
    "GET /v1beta/batches": lambda h: h.listed(_H.gemini, "operations"),
    r"GET /v1beta/batches/(\w+)": lambda h, name: h.gemini(h.look(name)),
    r"POST /v1beta/batches/(\w+):cancel": lambda h, name: h.cancel(name) and {},
    "GET /download/v1beta/files/(.+):download": lambda h, name: h.server.files[name],
    "POST /v1/messages/batches": _H.anthropic_create,
    "GET /v1/messages/batches": lambda h: h.listed(_H.anthropic),
    r"GET /v1/messages/batches/(\w+)": lambda h, name: h.anthropic(h.look(name, "/v1/messages")),
    r"GET /v1/messages/batches/(\w+)/results": _H.anthropic_results,
    r"POST /v1/messages/batches/(\w+)/cancel": lambda h, name: h.anthropic(h.cancel(name)),
    r"DELETE /v1/messages/batches/(\w+)": _H.anthropic_delete,
}
