"""A failure that looks like a reply is an error: it passes no ban, is not reused, and its time counts."""

import json
import subprocess
import time
from collections import namedtuple

import httpx
import pytest
from support.provider import Completion, Http

import evalstack
from evalstack.core.results.calls import ENDING, Call
from evalstack.models import limiter
from evalstack.models.calls.chat import Request

BAN = {"contains": {"value": "rude", "negate": True}}
CASE = {"id": "c", "input": "Can I return a bell?"}
NOW = {"Retry-After": 0}


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(limiter, "_FIRST_DELAY", 0.001)


def banned(ws, target, objective=BAN):
    ws.run([CASE], targets={"bot": target}, objective=[objective])
    return ws.scores(next(iter(objective)))["c"]


def scored(ws, case, metric=BAN, target=None):
    run = evalstack.run({"name": "one", "objective": [metric]}, data=[CASE | case], target=target)
    return "error" if run.results[0].errors else run.results[0].value


def chat(content, finish, **choice):
    return {"choices": [{"message": {"role": "assistant", "content": content}, "finish_reason": finish, **choice}]}


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("openai/m", Completion("", "error")),
        ("openai/m", Completion("Hello, I", "error")),
        ("openai/m", Completion("", choice={"error": {"message": "Down"}})),
        ("openai/m", Completion("", "a_new_word")),
        ("mistral/m", Completion("", "error")),
        ("deepseek/m", Completion("", "insufficient_system_resource")),
        ("ollama_chat/m", Completion("", "error")),  # for which LiteLLM keeps no word of it
    ],
)
def test_a_providers_failure_within_a_reply_is_an_error_and_is_not_reused(ws, provider, model, reply):
    target = {"model": provider.model(model)}
    provider.answer = lambda _: reply
    assert banned(ws, target) is None
    assert "ended with" in ws.scores("contains", "reason")["c"]
    provider.answer = lambda _: "How rude."
    assert banned(ws, target) == 0


@pytest.mark.parametrize("reply", [Completion(""), Completion("", "eos"), Completion("Hello", "a_new_word")])
def test_a_reply_that_ended_well_is_scored_and_reused(ws, provider, reply):
    provider.answer = lambda _: reply
    model = provider.model()
    assert banned(ws, {"model": model}) == banned(ws, {"model": model | {"price": {"input": 1, "output": 1}}}) == 1
    assert len(provider.take()) == 1


@pytest.mark.parametrize(
    ("reply", "attempts", "is_reused"),
    [
        ({"content": ""}, 1, False),
        ({"content": None}, 1, False),
        ({"content": "", ENDING: "stop"}, 1, True),
        ({"content": None, "tool_calls": [{"name": "search"}]}, 1, True),
        ({"content": "Hello"}, 1, True),
        ({"content": "Hello"}, 2, True),
    ],
)
def test_a_stored_reply_that_may_hide_a_failure_is_asked_for_again(reply, attempts, is_reused):
    call = Call("version", {}, reply | {"finish_reason": "stop"}, latency_ms=5, attempts=attempts)
    assert Request([], is_for_target=True).can_reuse(call) == is_reused


@pytest.mark.parametrize(
    "returned",
    [
        chat("", "error"),
        chat("Hello, I", "error"),
        chat("", "stop", error={"message": "Down"}),
        chat(None, "stop", provider_specific_fields={"native_finish_reason": "error"}),
        {"candidates": [{"content": {"role": "model"}, "finishReason": "MALFORMED_FUNCTION_CALL"}]},
        {"candidates": [{"content": {"role": "model"}, "finishReason": "SPII"}]},
        {"output": {"message": {"role": "assistant", "content": []}}, "stopReason": "content_filtered"},
        {"type": "ai", "content": "", "response_metadata": {"finish_reason": "MALFORMED_FUNCTION_CALL"}},
        {"output": "", "finish_reason": "error"},
        {"answer": "", "finish_reason": "error"},
        {"output": "", "status": "queued"},
        {"answer": None, "error": "Timed out", "elapsed": 30.0},
        {"answer": "", "success": False},
        {"answer": None, "sources": [], "errors": ["Timed out"]},
        {"answer": "", "error": "Timed out", "route": "faq"},
        {"question": CASE["input"], "error": "Timed out"},
        {"error": "Timed out", "model": "small", "run_id": "r1", "usage": {"tokens": 0}},
        {"success": False, "message": "Timed out", "seconds": 30},
        {"statusCode": 500, "headers": {"Server": "a"}, "isBase64Encoded": False, "body": "Down"},
        {"detail": "Not authenticated"},
        '{"error": "Timed out"}',
        httpx.Response(500),
        {"output": httpx.Response(200)},
        subprocess.CompletedProcess(["bot"], 1),
        (None, "Timed out"),
        ("", 500),
        ("", "Timed out"),
        ("Internal error", 500),
        namedtuple("Reply", "output error")("", "Timed out"),
    ],
)
def test_a_failure_that_a_function_returns_passes_no_ban(ws, returned):
    assert scored(ws, {}, target=lambda input: returned) == "error"


@pytest.mark.parametrize(
    "returned",
    [
        chat("", "stop"),
        chat("Hello", "stop", stop_reason="ERROR"),
        chat("Hello, I", "length"),
        {"answer": 42, "error": "Slow"},
        {"value": 3.2, "error": 0.1},
        {"sentence": "He go.", "error": "agreement", "correction": "He goes."},
        {"order": "A17", "status": "pending"},
        {"url": "https://example.com/a", "status_code": 404},
        {"output": '{"error": "No such date"}'},
        ("spam", "urgent"),
        (3, 4.5),
        2**70,
        {"result": "invalid", "errors": ["No date"]},
        namedtuple("Reply", "output error")("Hello", None),
    ],
)
def test_an_answer_that_resembles_one_is_scored(ws, returned):
    assert scored(ws, {}, target=lambda input: returned) == 1


def stream(*events):
    return Http(
        200, "".join(f"data: {json.dumps(e)}\n\n" for e in events).encode(), {"Content-Type": "text/event-stream"}
    )


@pytest.mark.parametrize(
    ("reply", "path", "value"),
    [
        (Http(202, {"output": "", "id": "j1"}), "output", None),
        (Http(202, b"Accepted", {"Content-Type": "text/plain"}), "$", None),
        (Http(200, {"output": "", "status": "queued"}), "output", None),
        (Http(200, chat("Hello, I", "error")), "choices[0].message.content", None),
        (Http(201, {"output": "Hello"}), "output", 1),
        (Http(200, {"total": 42, "error": "Slow"}), "total", 1),
        (Http(200, {"data": {"total": 42}, "error": "Slow"}), "data.total", 1),
        (stream({"token": ""}, {"success": False}), "token", None),
        (stream({"token": "Hello, I"}, {"errors": [{"message": "Down"}]}), "token", None),
        (stream({"data": {"token": "Hello, I"}}, {"data": {"error": "Down"}}), "data.token", None),
        (stream({"token": "Hello, I"}, {"token": "", "finish_reason": "abort"}), "token", None),
        (stream({"choices": [{"delta": {"content": ""}, "finish_reason": "a_new_word"}]}), "$", None),
        (stream({"status": "pending"}, {"token": "Hello"}, {"success": True, "errors": []}), "token", 1),
        (stream({"type": "tool_result", "success": False}, {"token": "Hello"}), "token", 1),
    ],
)
def test_a_service_that_did_not_finish_passes_no_ban(ws, provider, reply, path, value):
    provider.answer = lambda _: reply
    assert banned(ws, {"http": {"url": provider.url, "fields": {"output": path}}}) == value


@pytest.mark.parametrize(
    ("kind", "failure", "limit"),
    [
        ("http", Http(504, headers=NOW), {"max_ms": 250}),
        ("http", Http(504, headers=NOW), {"max_ms": 60_000, "max_first_token_ms": 250}),
        ("model", Http(504, headers=NOW), {"max_ms": 250}),
        ("model", Completion("", "error"), {"max_ms": 250}),
    ],
)
def test_latency_counts_the_attempts_that_failed(ws, provider, kind, failure, limit):
    def answer(_):
        if len(provider.received) > 1:
            return Http(200, {"output": "Hello"}) if kind == "http" else "Hello"
        time.sleep(0.3)
        return failure

    provider.answer = answer
    target = {"http": {"url": provider.url}} if kind == "http" else {"model": provider.model()}
    assert banned(ws, target, {"latency": limit}) == 0
