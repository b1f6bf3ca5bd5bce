"""What is in no version and yet decides a result voids that result, while the stored replies serve again."""

import pytest
from support.claims import judge_claims
from support.dialogues import produced, says, with_bot
from support.provider import grade
from support.workspace import questions

from evalstack.core.results.calls import Call
from evalstack.models.model import Model
from evalstack.tasks.targets.turn import measured

LIMIT = {"objective": [{"cost": 0.001}], "gates": [{"metric": "cost", "min": 1}]}


@pytest.mark.parametrize("conversation", [{}, {"conversation": {"turns": ["Hello.", "{{ input }}"]}}])
@pytest.mark.parametrize("before", [{"price": {"input": 1}}, {"price": {"input": 0}}, {}])
def test_a_new_price_is_what_the_stored_replies_cost(ws, provider, before, conversation):
    def run(**options):
        return ws.run(questions(2), targets={"bot": {"model": provider.model(**options)}}, **LIMIT, **conversation)

    assert run(**before).result("cost").value == (1 if before else None)
    provider.take()
    dearer = run(price={"input": 100})
    assert (dearer.status, dearer.result("cost").value) == ("failed", 0)
    assert provider.take() == []


@pytest.mark.parametrize("conversation", [{}, {"conversation": {"turns": ["Hello.", "{{ input }}"]}}])
@pytest.mark.parametrize("model", ["openai/unlisted", "openai/gpt-4o"])
def test_without_its_price_a_stored_reply_costs_what_a_fresh_one_does(ws, provider, model, conversation):
    def run(options=None, **price):
        bot = {"bot": {"model": provider.model(model, **price)}}
        report = ws.run(questions(2), options, targets=bot, **LIMIT, **conversation)
        return report.status, report.produced[0].mean_cost_usd

    run(price={"input": 0.001})
    provider.take()
    reused = run()
    assert provider.take() == []
    assert reused == run({"fresh": True})
    assert (reused[1] is None) == ("unlisted" in model)


def test_a_stored_reply_keeps_the_cost_that_was_quoted_for_it():
    """That knows of cached tokens and dearer tiers, and of models that are in no list."""
    call = Call("version", {}, {"quoted_usd": 0.5}, input_tokens=1000, cost_usd=0.001, is_reused=True)
    assert measured(call, Model(model="openai/gpt-4o"))["cost_usd"] == 0.5
    assert measured(call, Model(model="openai/gpt-4o", price={"input": 2}))["cost_usd"] == pytest.approx(0.002)


def test_passages_are_read_again_in_the_parts_that_a_new_window_takes(ws, provider):
    def cutting_silently(request):
        is_cut = len(request.prompt) > 5000
        return (
            '{"claims": [{"claim": "It snows.", "evidence": "", "verdict": "unsupported"}]}'
            if is_cut
            else judge_claims(request)
        )

    def value(**options):
        case = {"input": "How is it?", "output": "It snows.", "contexts": ["Filler text. " * 900 + "It snows."]}
        sections = provider.judging("faithfulness", layer="rag", model=provider.model(**options))
        return ws.run([case], **sections).results[0].value

    provider.answer = cutting_silently
    assert (value(), value(context_window=1500)) == (0, 1)


def test_a_model_is_asked_again_where_a_record_lists_its_keys_in_another_order(ws, provider):
    provider.answer = lambda request: "first" if request.prompt.startswith('{"gold"') else "last"
    sections = {
        "targets": {"bot": {"model": provider.model(), "prompt": "{{ documents }}"}},
        "objective": ["exact_match"],
    }
    for documents, value in (({"gold": "a", "other": "b"}, 1), ({"other": "b", "gold": "a"}, 0)):
        assert ws.run([{"documents": documents, "reference": "first"}], **sections).results[0].value == value


def test_a_judge_is_asked_again_where_an_answer_lists_its_keys_in_another_order(ws, provider):
    provider.answer = lambda request: grade(5 if '{"why"' in request.prompt else 1)
    for output, value in (({"why": "a", "label": "b"}, 1), ({"label": "b", "why": "a"}, 0)):
        assert ws.run([{"input": "Which?", "output": output}], **provider.judging()).results[0].value == value


def test_an_edit_of_returns_calls_a_function_with_a_version_again(ws):
    ws.write("tasks/bot.py", "def answer(input):\n    return {'label': 'spam'}\n")
    target, data = {"python": "answer", "version": "1"}, [{"input": "Buy!", "reference": "spam"}]
    assert ws.run(data, targets={"bot": target}, objective=["exact_match"]).results[0].value == 0
    by_label = {"exact_match": {"fields": {"output": "label"}}}
    assert ws.run(data, targets={"bot": target | {"returns": "label"}}, objective=[by_label]).results[0].value == 1


@pytest.mark.parametrize("place", ["response_format", "tools"])
def test_a_model_is_asked_again_where_a_schema_lists_its_properties_in_another_order(ws, provider, place):
    def run(*names):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
        form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        target = {
            "response_format": {"model": provider.model(params={"response_format": form})},
            "tools": {"model": provider.model(), "tools": [{"name": "reply", "parameters": schema}]},
        }[place]
        ws.run(questions(1), targets={"bot": target}, objective=["exact_match"])
        return len(provider.take())

    assert [run("answer", "reasoning"), run("reasoning", "answer"), run("reasoning", "answer")] == [1, 1, 0]


@pytest.mark.both_stores
def test_a_reply_under_the_first_releases_key_serves_only_the_order_that_it_was_asked_in(ws, provider, monkeypatch):
    def run(*names):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
        target = {"model": provider.model(), "tools": [{"name": "reply", "parameters": schema}]}
        ws.run(questions(1), targets={"bot": target}, objective=["exact_match"])
        return len(provider.take())

    with monkeypatch.context() as first_release:
        first_release.setattr("evalstack.models.calls.chat.order_of_properties", lambda _: {})
        first_release.setattr("evalstack.tasks.targets.model.order_of_properties", lambda _: {"release": 1})
        assert run("why", "label", "note") == 1
    assert [run("why", "label", "note"), run("note", "why", "label"), run("label", "note", "why")] == [0, 1, 1]


def test_a_pattern_reads_an_answers_keys_in_their_own_order(ws):
    for output, value in (({"why": "a", "label": "b"}, 1), ({"label": "b", "why": "a"}, 0)):
        assert ws.run([{"output": output}], objective=[{"regex": "why.*label"}]).results[0].value == value


def test_a_simulators_new_price_is_what_its_stored_replies_cost(ws, provider):
    def cost_at(price):
        user = {"model": provider.model("openai/customer", price={"input": price}), "goal": "Get a refund."}
        ws.run(
            [{"id": "a"}],
            **with_bot(provider),
            conversation={"user": user, "max_turns": 1},
            objective=LIMIT["objective"],
        )
        return produced(ws, "cost")["simulator_cost_usd"]

    provider.answer = lambda request: says("Hello.")
    before = cost_at(1)
    provider.take()
    assert cost_at(3) == pytest.approx(3 * before) and before > 0
    assert provider.take() == []
