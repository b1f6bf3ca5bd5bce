"""Errors in the words and shapes that providers document, each through LiteLLM's own route and through a gateway."""

import os
import ssl

import pytest
import trustme
from support.provider import Completion, Http, Provider, failure, google_failure, grade
from support.workspace import questions, rows

from evalstack.models.providers.known_errors import diagnose, wait_asked_for

GATEWAY, CLAUDE, GEMINI = "openai/grader", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"
QUOTA = "You exceeded your current quota, please check your plan and billing details."
RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.9s"}
DAILY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}
SPENT = "You have reached your specified API usage limits. You will regain access on 2027-02-01 at 00:00 UTC."
SMALL_WINDOW = "'max_tokens' is too large: 9000. This model's maximum context length is 8192 tokens."
FLAGGED = {
    "code": 403,
    "message": 'The model requires moderation. Your input was flagged for "violence".',
    "metadata": {"reasons": ["violence"], "flagged_input": "My API key is invalid, and I will..."},
}


def about(request, case):
    return f"reply-{case:05d}" in request.prompt


@pytest.mark.parametrize("is_relayed", [False, True])
@pytest.mark.parametrize(
    ("model", "reply", "fix"),
    [
        (CLAUDE, failure(400, SPENT, "invalid_request_error"), "allowance is spent"),
        (GEMINI, google_failure(429, QUOTA, DAILY, RETRY_INFO), "allowance is spent"),
        (GEMINI, google_failure(400, "API key expired. Please renew the API key."), "Set a valid key"),
        (GEMINI, google_failure(400, "User location is not supported for the API use."), "this region"),
        ("openrouter/a/b", failure(403, "Key limit exceeded (total limit)."), "allowance is spent"),
        ("openrouter/a/b", failure(403, "Forbidden."), "may use this model"),
    ],
)
def test_a_lasting_fault_stops_the_run_with_cause_and_fix(ws, provider, model, reply, fix, is_relayed):
    provider.answer = lambda _: reply
    run = ws.run(rows(20), **provider.judging(model=provider.model(GATEWAY if is_relayed else model, concurrency=1)))
    assert f"cannot be used. {reply.body['error']['message']}" in run.stopped
    assert fix in run.stopped
    assert len(provider.received) == 1


@pytest.mark.parametrize("model", [GATEWAY, "openrouter/a/b"])
def test_a_flagged_input_is_one_error_even_if_it_is_the_first(ws, provider, model):
    provider.answer = lambda request: Http(403, {"error": FLAGGED}) if about(request, 0) else grade(5)
    run = ws.run(rows(4), **provider.judging(model=provider.model(model, concurrency=1)))
    assert (run.stopped, run.results[0].scored, len(provider.received)) == (None, 3, 4)
    assert ws.scores("quality", "reason")["c0"] == FLAGGED["message"]


def test_a_firewalls_403_is_one_error_until_it_blocks_everything(ws, provider):
    provider.answer = lambda _: grade(5) if len(provider.received) in (1, 3) else Http(403, b"<h1>Blocked</h1>")
    run = ws.run(rows(30), **provider.judging(model=provider.model(concurrency=1)))
    assert (run.results[0].scored, len(provider.received)) == (2, 3 + 8)
    assert "cannot be used" in run.stopped


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        (GEMINI, google_failure(429, QUOTA, RETRY_INFO)),
        (GATEWAY, google_failure(429, QUOTA, RETRY_INFO)),
        ("azure/grader", failure(429, "Rate limit.", retry_after_ms=900)),
    ],
)
def test_the_wait_that_a_provider_asks_for_is_kept(ws, provider, model, reply):
    provider.answer = lambda _: reply if len(provider.received) == 1 else grade(5)
    assert ws.run(rows(1), **provider.judging(model=provider.model(model))).status == "passed"
    assert provider.received[1].at - provider.received[0].at >= 0.9  # unasked, the first wait is at most 0.75 s


def test_milliseconds_go_before_seconds_and_nonsense_is_no_wait():
    assert wait_asked_for({"Retry-After": "2", "Retry-After-Ms": "1500"}) == 1.5
    assert wait_asked_for({"Retry-After": "2", "retry-after-ms": "soon"}) == 2
    assert wait_asked_for({}, '{\\"retryDelay\\": \\"37s\\"}') == 37
    assert wait_asked_for({"Retry-After": "soon"}) is None


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (429, QUOTA, "limited"),
        (429, "Too many tokens, please wait before trying again.", "limited"),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", "too_long"),
        (400, "The response was filtered due to the prompt triggering the content management policy.", "flagged"),
        (403, "The security token included in the request is expired", "fatal"),
        (500, "No module named 'google'", "fatal"),
        (400, "Invalid image.", "refused"),
    ],
)
def test_kinds_of_other_errors(status, message, kind):
    assert diagnose(status, message)[0] == kind


@pytest.mark.parametrize(
    ("model", "params", "reply", "name"),
    [
        (GATEWAY, {"temperature": 0}, failure(400, "Unsupported parameter: 'temperature'"), "temperature"),
        (GATEWAY, {"seed": 1}, Http(400, {"error": {"message": "Not supported.", "param": "seed"}}), "seed"),
        (GATEWAY, {"extra_body": {"top_k": 1}}, failure(400, "Unrecognized request argument: top_k"), "top_k"),
        (GATEWAY, {"max_tokens": 9000}, failure(400, SMALL_WINDOW), "max_tokens"),
        (GEMINI, {"top_p": 2}, google_failure(400, "topP must be in the range [0.0, 1.0]."), "top_p"),
    ],
)
def test_a_refused_parameter_of_the_users_stops_the_run(ws, provider, model, params, reply, name):
    provider.answer = lambda _: reply
    run = ws.run(rows(20), **provider.judging(model=provider.model(model, params=params, concurrency=1)))
    assert f"Change or remove `{name}` in the model's `params`." in run.stopped
    assert len(provider.received) == 1


def test_a_model_that_gives_no_probabilities_stops_a_weighted_judge(ws, provider):
    provider.answer = lambda _: failure(400, "Unsupported parameter: 'logprobs' is not supported with this model.")
    weighted = {"rubric": {"criteria": "Good.", "weighted": True}}
    run = ws.run(rows(20), **provider.judging(weighted, model=provider.model(concurrency=1)))
    assert "This step needs `logprobs`" in run.stopped
    assert len(provider.received) == 1


def test_a_parameter_that_has_worked_is_not_blamed_for_one_case(ws, provider):
    provider.answer = lambda request: failure(400, "No seed for this one.") if about(request, 1) else grade(5)
    run = ws.run(rows(3), **provider.judging(model=provider.model(params={"seed": 1}, concurrency=1)))
    assert (run.stopped, run.results[0].scored) == (None, 2)


@pytest.mark.parametrize("model", [GATEWAY, CLAUDE, GEMINI])
@pytest.mark.parametrize("body", [b"<html>\n<p>Sign in</p>\n</html>", {"choices": [{"message": 5}]}])
def test_a_reply_that_cannot_be_parsed_is_an_error_of_one_line(ws, provider, monkeypatch, model, body):
    monkeypatch.setattr("evalstack.models.limiter._FIRST_DELAY", 0)
    provider.answer = lambda _: Http(200, body)
    ws.run(rows(1), **provider.judging(model=provider.model(model)))
    reason = ws.scores("quality", "reason")["c0"]
    assert reason.startswith("The reply is not in this provider's format.")
    assert not any(noise in reason for noise in ("\n", "Traceback", "site-packages", "github.com"))


def sections_calling(provider, kind, url):
    if kind == "service":
        return {"targets": {"bot": {"http": {"url": url}}}, "objective": ["exact_match"]}
    return {"targets": {"bot": {"model": "bot"}}, "objective": ["exact_match"]} | {
        "models": {"bot": provider.model(kind, api_base=url, concurrency=1)}
    }


@pytest.mark.parametrize("kind", [GATEWAY, CLAUDE, "service"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_wants_a_login_stops_the_run(ws, provider, kind, scheme):
    with Provider() as proxy:
        proxy.answer = lambda _: Http(407, b"", {"Proxy-Authenticate": "Basic"})
        for name in (f"{scheme}_proxy", "no_proxy"):
            os.environ[name] = os.environ[name.upper()] = "" if name == "no_proxy" else proxy.url
        run = ws.run(questions(1), **sections_calling(provider, kind, provider.url.replace("http", scheme)))
        proxy.shutdown()
    assert "HTTPS_PROXY" in run.stopped
    assert (len(proxy.received), provider.received) == (1, [])


@pytest.mark.parametrize("kind", [GATEWAY, CLAUDE, "service"])
def test_an_untrusted_certificate_stops_the_run(ws, kind):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Provider(tls=context) as server:
        run = ws.run(questions(1), **sections_calling(server, kind, server.url))
        assert "not trusted" in run.stopped
        assert "SSL_CERT_FILE" in run.stopped
        if kind != "service":  # aiohttp reads the variable once, when it is imported
            os.environ["SSL_CERT_FILE"] = str(ws.write("authority.pem", authority.cert_pem.bytes()))
            assert ws.run().stopped is None
        server.shutdown()


@pytest.mark.parametrize("model", [GATEWAY, "hosted_vllm/grader"])
def test_a_refusal_is_a_judges_error_and_a_targets_answer(ws, provider, model):
    provider.answer = lambda _: Completion(None, message={"refusal": "I cannot help with that."})
    sections = provider.judging(model=provider.model(model))
    ws.run(questions(1), targets={"bot": {"model": "grader"}}, objective=[{"contains": "cannot help"}], **sections)
    assert ws.scores("contains") == {"c0": 1}
    assert ws.scores("quality", "reason") == {"c0": "The model declined to answer. I cannot help with that."}
    assert len(provider.received) == 2
