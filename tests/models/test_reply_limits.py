"""How long a reply may be under a budget in dollars, against servers that enforce what providers document."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.provider import Completion, failure, grade
from support.workspace import questions, rows

from evalstack.models.model import Model
from evalstack.models.parameters.reply_length import ReplyLimit

PRICE = {"input": 1, "output": 10}


def limits(provider):
    return [request.limit for request in provider.received]


def needing(tokens, text):
    def answer(request):
        is_cut = request.limit < tokens
        return Completion(
            text[:3] if is_cut else text, "length" if is_cut else "stop", written=min(tokens, request.limit)
        )

    return answer


@pytest.mark.parametrize(
    ("model", "limit"), [("openai/gpt-5.4-mini", 1024), ("anthropic/claude-haiku-4-5", 1024), ("openai/gpt-5", 3072)]
)
def test_a_large_budget_asks_for_what_a_verdict_needs(ws, provider, model, limit):
    assert ws.run(rows(2), **provider.judging(model=provider.model(model)), budget={"usd": 500}).status == "passed"
    assert limits(provider) == [limit, limit]


def test_a_cut_verdict_is_asked_for_again_and_later_ones_get_room_at_once(ws, provider):
    provider.answer = needing(5000, grade(5))
    run = ws.run(rows(3), **provider.judging(model=provider.model(price=PRICE, concurrency=1)), budget={"usd": 5})
    assert limits(provider) == [1024, 4096, 16384, 10000, 10000]
    assert (run.results[0].value, run.usage.output_tokens) == (1, 1024 + 4096 + 3 * 5000)
    assert ws.run(rows(3), **provider.judging(model=provider.model(price=PRICE))).usage.calls == 0


def test_an_answer_that_the_budget_cut_is_never_scored(ws, provider):
    provider.answer = lambda request: needing(10**6 if "0?" in request.prompt else 5, "Whole.")(request)
    sections = {"models": {"bot": provider.model(price=PRICE, concurrency=1)}, "targets": {"bot": {"model": "bot"}}}
    run = ws.run(questions(3), **sections, objective=[{"contains": "Who"}], budget={"usd": 0.1})
    assert ws.scores("contains", "status") == {"c0": "error", "c1": "scored", "c2": "scored"}
    assert "cut off at 4,096 tokens, and the budget has no room" in ws.scores("contains", "reason")["c0"]
    assert run.usage.cost_usd <= 0.1


def test_a_reasoning_model_under_an_alias_gets_the_limit_by_its_other_name(ws, provider):
    said = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    provider.answer = lambda request: failure(400, said) if "max_tokens" in request.body else grade(5)
    run = ws.run(rows(5), **provider.judging(model=provider.model(price=PRICE)), budget={"usd": 5})
    assert (run.results[0].scored, len(provider.received)) == (5, 6)
    assert "response_format" in provider.received[-1].body


@pytest.mark.parametrize(
    "params", [{"thinking": {"type": "enabled", "budget_tokens": 10_000}}, {"reasoning_effort": "high"}]
)
def test_claudes_limit_is_above_its_thinking_budget(ws, provider, params):
    def answer(request):
        if request.limit <= request.body["thinking"]["budget_tokens"]:
            return failure(400, "`max_tokens` must be greater than `thinking.budget_tokens`.")
        if request.body.get("temperature", 1) != 1:
            return failure(400, "`temperature` may only be set to 1 when thinking is enabled.")
        return grade(5)

    provider.answer = answer
    model = provider.model("anthropic/claude-haiku-4-5", params=params)
    assert ws.run(rows(3), **provider.judging(model=model), budget={"usd": 1}).results[0].scored == 3


def test_a_limit_that_a_small_window_refuses_is_lowered(ws, provider):
    def answer(request):
        said = f"This model's maximum context length is 900 tokens. You requested {request.limit} in the completion."
        return failure(400, said) if request.limit > 600 else grade(5)

    provider.answer = answer
    assert ws.run(rows(1), **provider.judging(model=provider.model(price=PRICE)), budget={"usd": 5}).status == "passed"
    assert limits(provider) == [1024, 512]


@pytest.mark.parametrize("where", ["written", "uncounted"])
@pytest.mark.parametrize("params", [{}, {"max_tokens": 100}])
def test_reasoning_that_is_billed_beyond_the_limit_stays_within_the_budget(ws, provider, where, params):
    provider.delay, provider.answer = 0.02, lambda _: Completion(grade(5), **{where: 4000})
    model = provider.model(price=PRICE, params=params, concurrency=64)
    run = ws.run(rows(64), **provider.judging(model=model), budget={"usd": 0.2})
    assert "budget of $0.2" in run.stopped
    assert len(provider.received) == 4
    assert run.usage.cost_usd == pytest.approx(0.16, abs=0.001)


@given(st.integers(256, 10**6), st.integers(0, 10**6), st.integers(0, 10**5))
def test_limits_grow_to_the_window_in_a_few_steps_and_never_past_it(window, prompt, longest_seen):
    limit, steps = ReplyLimit.first(Model(model="openai/own", context_window=window), prompt, longest_seen), 0
    while limit:
        assert 256 <= limit.least <= limit.wanted <= max(256, window - prompt)
        limit, steps = limit.longer_than(limit.wanted), steps + 1
    assert steps <= 4
