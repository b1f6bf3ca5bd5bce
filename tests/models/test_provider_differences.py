"""Where one provider or model needs other treatment than the rest."""

import os
import re
import sys
from datetime import date

import pytest
from support.provider import Completion, Http, failure, grade
from support.workspace import ROOT, rows

from evalstack.models import catalog


@pytest.fixture
def ollama(ws, provider):
    os.environ["OLLAMA_API_BASE"] = provider.url
    return provider


def with_long_answer(words):
    return [rows(1)[0] | {"output": "word " * words}]


@pytest.mark.parametrize("prefix", ["ollama", "ollama_chat"])
def test_ollama_is_sent_its_window_and_the_roles(ws, ollama, prefix):
    run = ws.run(with_long_answer(6000), **ollama.judging(model={"model": f"{prefix}/qwen3"}))
    [request] = ollama.received
    assert (request.path, request.body["options"]["num_ctx"]) == ("/api/chat", 16_384)
    assert [message["role"] for message in request.body["messages"]] == ["system", "user"]
    assert (run.results[0].scored, run.usage.cost_usd, run.usage.unpriced_calls) == (1, 0, 0)


@pytest.mark.parametrize("window", [{"context_window": 2048}, {"params": {"num_ctx": 2048}}])
@pytest.mark.parametrize("tokens_kept", [None, 2048, 1026], ids=["refuses", "fills the window", "keeps half"])
def test_a_prompt_past_ollamas_window_is_an_error(ws, ollama, window, tokens_kept):
    def answer(request):
        if tokens_kept is None and request.body["truncate"] is False:
            return failure(400, "the input length exceeds the context length")
        return Completion(grade(5), read=tokens_kept or 50)

    ollama.answer = answer
    run = ws.run(with_long_answer(3000), **ollama.judging(model={"model": "ollama/qwen3", **window}))
    assert (run.results[0].errors, ollama.received[0].body["options"]["num_ctx"]) == (1, 2048)
    assert "`context_window`" in ws.scores("quality", "reason")["c0"]


def test_ollama_is_told_not_to_cut_a_text_that_it_embeds(ws, ollama):
    ollama.answer = lambda request: Http(200, {"embeddings": [[1.0, 0.0]] * len(request.body["input"])})
    ws.run(rows(1), objective=[{"similarity": {"model": "ollama/nomic-embed-text"}}])
    assert (ws.scores("similarity"), ollama.received[0].body["truncate"]) == ({"c0": 1}, False)


def test_ollamas_cut_reply_is_not_taken_for_a_finished_one(ws, ollama):
    ollama.answer = lambda _: Completion(grade(5), "length")
    ws.run(rows(1), **ollama.judging(model={"model": "ollama/qwen3"}))
    assert "cut off" in ws.scores("quality", "reason")["c0"]


@pytest.mark.parametrize(
    ("model", "params", "temperature"),
    [
        ("gemini/gemini-2.5-flash", {}, 0),
        ("gemini/gemini-3.5-flash", {}, 1),
        ("openrouter/google/gemini-3.1-pro-preview", {}, 1),
        ("gemini/gemini-3.5-flash", {"temperature": 0.2}, 0.2),
    ],
)
def test_gemini_3_keeps_its_default_temperature(ws, provider, model, params, temperature):
    assert ws.run(rows(1), **provider.judging(model=provider.model(model, params=params))).status == "passed"
    body = provider.received[0].body
    assert body.get("generationConfig", body).get("temperature", 1) == temperature


@pytest.mark.parametrize("model", ["gemini/unlisted", "fireworks_ai/unlisted", "openai/unlisted"])
def test_an_unknown_price_is_unknown_in_every_view(ws, provider, model):
    ws.spec(
        rows(2), models={"grader": provider.model(model)}, targets={"bot": {"model": "grader"}}, objective=[{"cost": 1}]
    )
    assert ws.cli("check", "spec.yaml", "--json").json["estimate"]["cost_usd"] is None
    assert "$0" not in ws.cli("check", "spec.yaml").out
    run = ws.run()
    assert ws.sql("SELECT cost_usd FROM calls") == [(None,), (None,)]
    assert (run.usage.cost_usd, run.usage.unpriced_calls, run.produced[0].mean_cost_usd) == (None, 2, None)
    assert ws.scores("cost", "status") == {"c0": "skipped", "c1": "skipped"}
    assert "cost unknown" in ws.cli("show", run.run).out


def test_the_forecast_counts_reasoning(ws):
    def output_tokens(model, **params):
        ws.spec(rows(10), models={"m": {"model": model, "params": params}}, judge_model="m", judge=[{"use": "tone"}])
        return ws.cli("check", "spec.yaml", "--json").json["estimate"]["output_tokens"]

    plain = output_tokens("openai/gpt-5.4-mini")
    assert output_tokens("anthropic/claude-haiku-4-5") == plain
    assert output_tokens("openai/gpt-5") == plain + 10 * 800
    assert output_tokens("openai/own", reasoning_effort="high") == plain + 10 * 2000
    thinking = {"type": "enabled", "budget_tokens": 4000}
    assert output_tokens("anthropic/claude-haiku-4-5", thinking=thinking) == plain + 10 * 2000


def test_check_names_vertexs_extra(ws, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.auth", None)
    ws.spec(rows(1), judge_model="vertex_ai/gemini-2.5-flash", judge=[{"use": "tone"}])
    assert 'pip install "evalstack[vertex]"' in ws.cli("check", "spec.yaml", code=2).err


@pytest.mark.parametrize("model", ["openai/gpt-4o-mini", catalog.SUGGESTED_MODEL])
def test_check_warns_of_a_models_retirement(ws, model):
    ws.spec(rows(1), judge_model=model, judge=[{"use": "tone"}])
    advice = [each["reason"] for each in ws.cli("check", "spec.yaml", "--json").json["advice"]]
    assert any(model in reason and "2027-01-14" in reason for reason in advice) == (model != catalog.SUGGESTED_MODEL)


def test_no_example_names_a_model_that_is_listed_to_retire():
    assert catalog.retirement("openai/gpt-4o-mini").day == date(2027, 1, 14)
    patterns = ("README.md", "docs/*.md", "registry/**/*.yaml", "specs/*.yaml", "src/**/*.py", "src/**/*.j2")
    text = "".join(file.read_text() for pattern in patterns for file in ROOT.glob(pattern))
    named = set(re.findall(r"\b(?:openai|anthropic|gemini)/[\w.-]*\w", text))
    assert catalog.SUGGESTED_MODEL in named
    assert [model for model in named if catalog.retirement(model)] == []
