"""Through LiteLLM, against a provider on loopback."""

import asyncio
import time
from base64 import b64encode
from collections import Counter

import pytest
from support.clock import simulated_time
from support.postgres import free_port
from support.provider import HALF, KEY, RESET, Completion, Http, failure, grade
from support.workspace import rows, wait_for

from evalstack.models.limiter import Failure, Limiter

WIRES = pytest.mark.parametrize("model", ["openai/grader", "anthropic/claude-sonnet-4-5"])


@WIRES
def test_a_call_is_recorded_with_tokens_cost_and_served_model(ws, provider, model):
    usage = ws.run(rows(2), **provider.judging(model=provider.model(model))).usage
    assert ws.scores("quality") == {"c0": 0.75, "c1": 0.75}
    call = ws.audit("quality", "c0")["calls"][0]
    assert (call["input_tokens"], call["output_tokens"], call["model_served"]) == (50, 5, provider.served)
    assert call["latency_ms"] > 0
    assert (usage.unpriced_calls, bool(usage.cost_usd)) == ((2, False) if "grader" in model else (0, True))
    assert provider.received[0].path == ("/v1/chat/completions" if "grader" in model else "/v1/messages")


@WIRES
def test_retry_after_holds_back_every_call(ws, provider, model):
    provider.answer = lambda request: failure(429, Retry_After=1) if len(provider.received) == 1 else grade(5)
    assert ws.run(rows(3), **provider.judging(model=provider.model(model, concurrency=1))).status == "passed"
    assert provider.received[1].at - provider.received[0].at >= 1


@WIRES
@pytest.mark.parametrize(
    "reply",
    [
        failure(401, f"Wrong key {KEY}"),
        failure(404, "The model does not exist"),
        failure(429, "No credit", "insufficient_quota"),
    ],
    ids=["key", "model", "quota"],
)
def test_a_lasting_fault_stops_the_run_at_once(ws, provider, model, reply):
    provider.answer = lambda _: reply
    run = ws.run(rows(300), **provider.judging(model=provider.model(model, concurrency=4)), max_error_rate=1)
    assert run.status == "incomplete"
    assert model in run.stopped
    assert reply.body["error"]["message"].removesuffix(KEY) in run.stopped
    assert len(provider.received) <= 4
    assert KEY not in ws.everything_stored()


@WIRES
def test_a_reply_cut_by_the_token_limit_says_so(ws, provider, model):
    provider.answer = lambda _: Completion(grade(5), "length")
    ws.run(rows(1), **provider.judging(model=provider.model(model)))
    assert "cut off by the token limit" in ws.scores("quality", "reason")["c0"]
    assert len(provider.received) == 1


@pytest.mark.both_stores
def test_passing_faults_lose_nothing(ws, provider):
    faults = [
        failure(503),
        failure(500),
        RESET,
        HALF,
        Http(200, {"error": {"message": "upstream hiccup"}}),
        Http(200, b"<html>"),
    ]
    attempts = Counter()

    def answer(request):
        case = int(request.prompt.rpartition("reply-")[2][:5])
        attempts[case] += 1
        return faults[case // 5] if case % 5 == 0 and attempts[case] <= 2 else grade(5)

    provider.answer = answer
    run = ws.run(rows(30), **provider.judging())
    assert (run.results[0].value, run.results[0].scored, run.usage.calls) == (1, 30, 30 + 2 * 6)


def test_a_call_that_hangs_is_sent_again_and_its_late_reply_is_not_used(ws, provider):
    def answer(request):
        if request is not provider.received[0]:
            return grade(5)
        wait_for(lambda: len(provider.received) > 1)
        return grade(1)

    provider.answer = answer
    assert ws.run(rows(1), **provider.judging(model=provider.model(timeout=1))).results[0].value == 1


def test_a_call_gets_five_attempts_and_a_refusal_one(ws, provider):
    def answer(request):
        if "reply-00000" in request.prompt:
            return grade(5)
        return failure(503, Retry_After=0) if "reply-00001" in request.prompt else failure(400, "Not this one")

    provider.answer = answer
    ws.run(rows(3), **provider.judging(model=provider.model(concurrency=1)))
    assert ws.scores("quality", "status") == {"c0": "scored", "c1": "error", "c2": "error"}
    assert ws.sql("SELECT attempts FROM calls ORDER BY attempts") == [(1,), (1,), (5,)]


def test_an_address_where_nobody_listens_stops_the_run(ws, provider):
    run = ws.run(rows(400), **provider.judging(model=provider.model(api_base=f"http://127.0.0.1:{free_port()}/v1")))
    assert "cannot be used" in run.stopped
    assert run.results[0].missing > 300


def test_the_limiter_finds_a_providers_capacity():
    """On a simulated clock: the provider takes six calls at once, for 30 ms each."""
    limiter, in_flight, loads = Limiter("The model", 48), 0, []

    async def attempt():
        nonlocal in_flight
        loads.append(in_flight)
        if in_flight >= 6:
            raise Failure("limited", "Too many.", 0.1)
        in_flight += 1
        await asyncio.sleep(0.03)
        in_flight -= 1

    async def ask_all():
        await asyncio.gather(*(limiter.persist(attempt) for _ in range(600)))

    with simulated_time("evalstack.models.limiter") as loop:
        loop.run_until_complete(ask_all())
    assert 600 < len(loads) < 660
    assert loop.time() < 3 * 600 * 0.03 / 6


def test_metrics_share_one_limit_and_equal_requests_are_sent_once(ws, provider):
    provider.delay = 0.05  # time for a fourth call to arrive, if the limit let it
    provider.answer = lambda _: wait_for(lambda: provider.peak >= 3) and grade(4)
    rubrics = [
        {"rubric": {"id": name, "criteria": criteria}} for name, criteria in (("a", "A."), ("b", "B."), ("c", "B."))
    ]
    data = [row | {"input": "q", "output": f"o{i % 6}", "reference": "r"} for i, row in enumerate(rows(30))]
    run = ws.run(data, {"fresh": True}, **provider.judging(*rubrics, model=provider.model(concurrency=3)))
    assert (len(provider.received), provider.peak) == (12, 3)
    assert [result.scored for result in run.results] == [30] * 3


@pytest.mark.parametrize("limit", [{"requests_per_minute": 300}, {"tokens_per_minute": 55 * 300}])
def test_rates_are_kept(ws, provider, limit):
    """The time is counted from before the first call could leave, so a slow machine can only lengthen it."""
    ws.run(rows(1), **provider.judging())  # LiteLLM's start would take longer than the calls
    began = time.monotonic()
    ws.run(rows(6), {"fresh": True}, **provider.judging(model=provider.model(**limit)))
    assert provider.received[-1].at - began >= 0.8


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("response_format", "response_format is not supported"),
        ("response_format", "Bad request"),
        ("temperature", "Only the default temperature works"),
    ],
)
def test_a_parameter_that_the_endpoint_refuses_is_dropped(ws, provider, parameter, message):
    provider.answer = lambda request: failure(400, message) if parameter in request.body else grade(5)
    assert ws.run(rows(5), **provider.judging(model=provider.model(concurrency=1))).results[0].scored == 5
    assert len(provider.received) <= 7
    assert {"response_format", "temperature"} - ws.audit("quality", "c4")["calls"][0]["request"].keys() == {parameter}


def test_a_reasoning_model_needs_no_settings_but_its_own_are_never_dropped(ws, provider):
    provider.answer = lambda _: Completion(grade(5), message={"reasoning_content": 'Maybe {"score": 1}?'})
    run = ws.run(rows(2), **provider.judging(model=provider.model("openai/gpt-5")), budget={"calls": 2})
    assert run.results[0].value == 1
    assert "Maybe" in ws.audit("quality", "c0")["calls"][0]["reply"]["reasoning"]
    assert (
        "temperature"
        in ws.run(rows(2), **provider.judging(model=provider.model("openai/gpt-5", params={"temperature": 0}))).stopped
    )


def test_the_fixed_part_comes_first_and_is_marked_for_anthropics_cache(ws, provider):
    rubric = {"rubric": {"criteria": "A long policy. " * 400}}
    ws.run(rows(2), **provider.judging(rubric, model=provider.model("anthropic/claude-sonnet-4-5")))
    first, second = (request.body["system"] for request in provider.received)
    assert first == second
    assert first[0]["cache_control"] == {"type": "ephemeral"}


def test_a_budget_of_calls_counts_every_attempt(ws, provider):
    provider.answer = lambda _: failure(503, Retry_After=0) if len(provider.received) % 4 == 0 else grade(5)
    run = ws.run(rows(50), **provider.judging(), budget={"calls": 20})
    assert (run.status, len(provider.take())) == ("incomplete", 20)
    provider.answer = lambda _: grade(5)
    assert ws.run(rows(50), **provider.judging()).results[0].scored == 50
    assert len(provider.take()) == 50 - run.results[0].scored


def test_a_budget_of_dollars_is_never_passed(ws, provider):
    model = provider.model(price={"input": 100, "output": 100})
    run = ws.run(rows(400), **provider.judging(model=model), budget={"usd": 1})
    assert "budget of $1" in run.stopped
    assert 0.8 < run.usage.cost_usd <= 1
    assert all(request.body["max_tokens"] >= 256 for request in provider.received)


def test_surprises_are_refused_before_any_call(ws, provider):
    assert "price of openai/grader is not known" in ws.refusal(rows(1), **provider.judging(), budget={"usd": 1})
    assert "about 10,100 calls" in ws.refusal(
        rows(101), **provider.judging({"rubric": {"criteria": "x", "samples": 100}})
    )
    assert provider.received == []
    spared = {"rubric": {"criteria": "x", "samples": 100, "when": "exact_match == 0"}}
    assert ws.run(rows(101), objective=["exact_match"], **provider.judging(spared)).status == "passed"


def test_a_server_of_ones_own_needs_no_key(ws, provider):
    assert ws.run(rows(1), **provider.judging(model=provider.model(api_key=None))).status == "passed"


def test_a_programs_next_run_has_its_own_key(ws, provider, monkeypatch):
    model = {"model": "openai/grader", "api_base": f"{provider.url}/v1"}
    for key in ("sk-first-0123456789", "sk-second-0123456789", None):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", key) if key else monkeypatch.delenv("OPENAI_API_KEY")
        ws.run(rows(1), {"fresh": True}, **provider.judging(model=model))
        assert [request.headers["Authorization"] for request in provider.take()] == [f"Bearer {key or 'none'}"]


def test_a_login_in_the_address_is_sent_as_basic_authentication(ws, provider):
    model = provider.model(api_base=provider.url.replace("://", "://me:p%40ss-word@") + "/v1")
    assert ws.run(rows(1), **provider.judging(model=model)).status == "passed"
    assert provider.received[0].headers.get_all("Authorization") == [f"Basic {b64encode(b'me:p@ss-word').decode()}"]
    assert "ss-word" not in ws.everything_stored()
