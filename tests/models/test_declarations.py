"""What a model's declaration sends, and what of it counts in the version. Every key here is made up."""

import json
import os

import pytest
from support.workspace import rows

from evalstack.models.model import Model
from evalstack.specs.loader import load
from evalstack.tasks.targets.http import HttpTarget


def versions(headers):
    model = Model(model="openai/grader", headers=headers)
    target = HttpTarget(http={"url": "http://127.0.0.1:1/chat", "headers": headers})
    return model.version, target.lineage.own


@pytest.mark.parametrize(
    "name", ["X-Model", "anthropic-beta", "X-Routing-Key", "azureml-model-deployment", "X-Session-Model"]
)
def test_a_header_that_can_pick_the_model_counts_and_is_not_stored(name):
    for small, large, same in zip(
        *map(versions, ({name: "tiny"}, {name: "huge"}, {name.upper(): "tiny"})), strict=True
    ):
        assert small.hash == same.hash != large.hash
        assert "tiny" not in str(small.stored())


@pytest.mark.parametrize(
    "name",
    [
        *("Authorization", "api-key", "X-Api-Key", "X-Bot-Token", "Cookie", "CF-Access-Client-Secret"),
        *("traceparent", "X-Request-ID", "X-Correlation-Id", "X-B3-SpanId", "X-Session-Id", "Idempotency-Key"),
    ],
)
def test_credentials_trace_ids_and_session_ids_are_in_no_version(name):
    assert versions({name: "made-up-value-0001"}) == versions({})


def test_a_cookie_counts_unless_it_is_a_credential_or_a_sessions_id():
    sessions = "PHPSESSID=made-up-1; connect.sid=made-up-2; access_token=made-up-3; csrftoken=made-up-4"
    assert versions({"Cookie": sessions}) == versions({})
    cookies = (f"{sessions}; model=tiny", "model=tiny;sessionid=made-up-5", f"{sessions}; model=huge")
    for small, same, large in zip(*(versions({"Cookie": cookie}) for cookie in cookies), strict=True):
        assert small.hash == same.hash != large.hash
        assert not any(value in str(small.stored()) for value in ("tiny", "made-up"))


def test_a_model_without_other_headers_has_the_content_of_release_0_1():
    model = Model(model="openai/grader", api_base="http://127.0.0.1:1/v1", headers={"X-Other": "Bearer made-up-0001"})
    assert model.version.content == {"model": "openai/grader", "params": {}, "endpoint": "http://127.0.0.1:1/v1"}


@pytest.mark.parametrize(
    ("model", "api_base", "is_withheld"),
    [
        ("openai/own", "https://models.example/v1", True),
        ("openai/own", "https://api.openai.com.example/v1", True),
        ("openai/own", "http://api.openai.com/v1", True),
        ("openai/own", "https://proxy.example/team-b", True),
        ("groq/own", "https://api.openai.com/v1", True),
        ("openai/own", "https://eu.api.openai.com/v1", False),
        ("openai/own", "https://proxy.example/team/", False),
        ("openai/own", None, False),
        ("azure/own", "https://shop.example", False),
        ("hosted_vllm/own", "https://models.example/v1", False),
    ],
)
def test_which_addresses_are_a_providers_own(monkeypatch, model, api_base, is_withheld):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-0001")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://proxy.example/team")
    assert ("api_key" in Model(model=model, api_base=api_base).credentials()) == is_withheld


@pytest.mark.parametrize(
    ("model", "base_variable", "sent"),
    [
        ("openai/own", None, []),
        ("anthropic/claude-sonnet-4-5", None, []),
        ("openai/own", "OPENAI_BASE_URL", ["OPENAI_API_KEY"]),
        ("azure/own", None, ["AZURE_API_KEY"]),
        ("deepinfra/own", "DEEPINFRA_API_BASE", []),  # without a key of its own, LiteLLM would take OpenAI's
    ],
)
def test_a_providers_key_goes_only_to_that_provider(ws, provider, model, base_variable, sent):
    names = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AZURE_API_KEY")
    os.environ.update({name: f"made-up-{name.lower()}" for name in names})
    declared = provider.model(model, api_key=None)
    if base_variable:
        os.environ[base_variable] = declared["api_base"]
    ws.run(rows(1), **provider.judging(model=declared))
    assert [name for name in names if os.environ[name] in str(provider.received[0].headers)] == sent


def test_the_strictest_limits_of_two_declarations_hold_for_both(ws, provider):
    models = {"a": provider.model(concurrency=8), "b": provider.model(concurrency=1, params={"seed": 1})}
    models |= {"c": provider.model(requests_per_minute=600), "other": provider.model("openai/other")}
    judges = [{"rubric": {"id": name, "criteria": "Good.", "model": name}} for name in models]
    stack = load(ws.spec(rows(1), models=models, judge=judges))
    limits = [(wired.metric.model.concurrency, wired.metric.model.requests_per_minute) for wired in stack.metrics]
    assert limits == [(1, 600), (1, 600), (1, 600), (16, None)]


def test_a_limit_that_a_later_declaration_brings_is_obeyed(ws, provider):
    ws.write("registry/models/slow.yaml", json.dumps(provider.model(requests_per_minute=600, params={"seed": 1})))
    judges = [{"rubric": {"id": name, "criteria": "Good.", "model": name}} for name in ("fast", "slow")]
    ws.run(rows(4), models={"fast": provider.model()}, judge=judges)
    slow = [request.at for request in provider.received if "seed" in request.body]
    assert len(slow) == 4
    assert slow[-1] - slow[0] >= 0.15  # 0.3 s as sent; unlimited, they leave together
