"""A scripted model provider on loopback, in OpenAI's, Anthropic's, Gemini's and Ollama's wire formats."""

import json
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-loopback-5c1e88d0a7"


@dataclass
class Http:
    """Any reply but a completion."""

    status: int
    body: object = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


@dataclass
class Completion:
    content: str | None
    finish: str = "stop"
    message: dict = field(default_factory=dict)
    choice: dict = field(default_factory=dict)
    read: int = 50  # tokens
    written: int = 5
    uncounted: int = 0  # of reasoning, which only the total shows


RESET, HALF = object(), object()  # break the connection before the reply, or in the middle of it


def failure(status, message="no", code=None, **headers):
    return Http(status, {"error": {"message": message, "type": code, "code": code}}, headers)


def google_failure(status, message, *details):
    name = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED"}[status]
    return Http(status, {"error": {"code": status, "message": message, "status": name, "details": list(details)}})


def grade(score, reason="Because."):
    return json.dumps({"reason": reason, "score": score})


@dataclass
class Received:
    path: str
    body: dict
    headers: dict
    at: float

    @property
    def limit(self):
        """On the reply's tokens."""
        return self.body.get("max_tokens") or self.body.get("max_completion_tokens")

    @property
    def prompt(self):
        contents = [self.body.get("system") or "", *(m.get("content") or "" for m in self.body.get("messages", []))]
        return "\n".join(c if isinstance(c, str) else "".join(p.get("text", "") for p in c) for c in contents).strip()


class Provider(ThreadingHTTPServer):
    """Set `answer` to a function of a Received."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, port=0, tls=None):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.answer = lambda request: grade(4)
        self.received, self.delay, self.served = [], 0, "served-2026-01-01"
        self.in_flight = self.peak = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def model(self, name="openai/grader", **options):
        base = self.url if name.startswith("anthropic/") else f"{self.url}/v1"
        return {"model": name, "api_base": base, "api_key": "${LOOPBACK_KEY}", **options}

    def judging(self, *metrics, layer="judge", model=None):
        """The sections of a spec whose judge is this provider."""
        metrics = metrics or [{"rubric": {"id": "quality", "criteria": "It is right."}}]
        return {"models": {"grader": model or self.model()}, "judge_model": "grader", layer: list(metrics)}

    def take(self):
        taken, self.received = self.received, []
        return taken

    def handle_error(self, request, client_address):
        """A killed client resets its connections."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, raw = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.endswith("/api/show"):  # LiteLLM asks Ollama about a model that its list lacks
            self._send(Http(200, {"template": "", "model_info": {}}))
            return
        request = Received(self.path, json.loads(raw or "{}"), self.headers, time.monotonic())
        with server.lock:
            server.received.append(request)
            server.in_flight += 1
            server.peak = max(server.peak, server.in_flight)
        time.sleep(server.delay)
        reply = server.answer(request)
        with server.lock:
            server.in_flight -= 1
        if reply is HALF:
            self.wfile.write(
                b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 500\r\n\r\n{"id": "'
            )
        if reply in (RESET, HALF):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
        else:
            self._send(reply if isinstance(reply, Http) else Http(200, self._completion(reply, request)))

    do_CONNECT = do_GET = do_PUT = do_POST

    def _completion(self, reply, request):
        reply = Completion(reply) if isinstance(reply, str) else reply
        if self.path.endswith("/messages"):
            block = {"type": "text", "text": reply.content}
            if forced := request.body.get("tool_choice", {}).get("name"):
                block = {"type": "tool_use", "id": "t1", "name": forced, "input": json.loads(reply.content)}
            stop = {"stop": "end_turn", "length": "max_tokens"}[reply.finish]
            head = {"id": "m", "type": "message", "role": "assistant", "model": self.server.served}
            usage = {"input_tokens": reply.read, "output_tokens": reply.written}
            return head | {"content": [block], "stop_reason": stop, "usage": usage}
        total = reply.read + reply.written + reply.uncounted
        if ":generateContent" in self.path:
            content = {"role": "model", "parts": [{"text": reply.content}]}
            candidate = {"content": content, "finishReason": {"stop": "STOP", "length": "MAX_TOKENS"}[reply.finish]}
            usage = {"promptTokenCount": reply.read, "candidatesTokenCount": reply.written, "totalTokenCount": total}
            return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": self.server.served}
        message = {"role": "assistant", "content": reply.content, **reply.message}
        if self.path.endswith("/api/chat"):
            counts = {"prompt_eval_count": reply.read, "eval_count": reply.written}
            return {"model": self.server.served, "message": message, "done": True, "done_reason": reply.finish} | counts
        choices = [{"index": 0, "message": message, "finish_reason": reply.finish, **reply.choice}]
        usage = {"prompt_tokens": reply.read, "completion_tokens": reply.written, "total_tokens": total}
        return {"id": "c", "object": "chat.completion", "model": self.server.served, "choices": choices, "usage": usage}

    def _send(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **reply.headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
