import json
import threading
from itertools import cycle

import pytest
from support.provider import Completion, failure, grade
from support.workspace import questions


def bot(provider, **targets):
    return {
        "models": {"bot": provider.model("openai/bot")},
        "targets": {name: {"model": "bot", **t} for name, t in targets.items()},
    }


@pytest.mark.both_stores
def test_prompts_are_compared_versioned_and_cached(ws, provider):
    provider.answer = lambda request: "reply-00000" if "Careful" in request.prompt else "no"
    ws.write("registry/prompts/careful.j2", "--- system ---\nCareful.\n--- user ---\n{{ input }}")
    sections = bot(
        provider, quick={"messages": [{"role": "user", "content": "{{ input }}"}]}, careful={"prompt": "careful"}
    )
    run = ws.run(questions(2), **sections, objective=["exact_match", {"tokens": 60}])
    assert [run.result("exact_match", target).value for target in run.targets] == [0, 0.5]
    assert (run.produced[0].mean_tokens, run.produced[0].mean_cost_usd, run.result("tokens", "quick").value) == (
        55,
        None,
        1,
    )
    assert len(provider.take()) == 4

    ws.write("registry/prompts/careful.j2", "Careful now: {{ input }}")
    assert [step["cached"] for step in ws.cli("check", "spec.yaml", "--json").json["steps"]] == [2, 0, 2, 0, 2, 0]
    assert [(summary.version, summary.reused) for summary in ws.run().produced] == [("quick@1", 2), ("careful@2", 0)]
    assert len(provider.take()) == 2
    assert ws.sql(
        "SELECT count(DISTINCT target_prompt_version), count(DISTINCT target_model_version) FROM score_lineage"
    ) == [(3, 1)]
    assert "Careful now: Question 1?" in ws.cli("audit", "--case", "c1").out
    assert ws.run(options={"fresh": True}).usage.calls == 4


def test_a_matrix_and_the_recorded_outputs(ws, provider):
    provider.answer = lambda request: f"{request.body['model']} {request.prompt}"
    models = {name: provider.model(f"openai/{name}") for name in "ab"}
    targets = {
        "recorded": None,
        "matrix": {"models": ["a", "b"], "prompts": {"x": "x{{ input }}", "y": "y{{ input }}"}},
    }
    run = ws.run(
        [{"input": "?", "output": "b y?", "reference": "b x?"}], models=models, targets=targets, objective=["token_f1"]
    )
    assert {result.target: result.value for result in run.results} == {
        "recorded": 0.5,
        "x/a": 0.5,
        "x/b": 1,
        "y/a": 0,
        "y/b": 0.5,
    }


def test_tools_failures_and_cut_answers(ws, provider):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": '{"q": 1}'}}
    replies = [
        Completion(None, "tool_calls", {"tool_calls": [call]}),
        Completion("Half an", "length"),
        failure(400, "No."),
    ]
    provider.answer = lambda request: replies[int(request.prompt[-2])]
    data = [
        row | {"expected_tool_calls": [{"name": "look", "arguments": {"q": 1}}], "output": "stale"}
        for row in questions(3)
    ]
    run = ws.run(
        data,
        **bot(provider, agent={"tools": [{"name": "look", "parameters": {"type": "object"}}]}),
        agent=["trajectory"],
    )
    assert ws.scores("trajectory") == {"c0": 1, "c1": 0, "c2": None}
    assert ws.scores("trajectory", "reason")["c2"] == "The target `agent` failed. No."
    assert provider.received[0].body["tools"][0]["function"]["name"] == "look"
    assert "cut off 1 answer of agent" in run.notes[0]


def test_repeats_with_a_gate_on_each_case(ws, provider):
    shaky = cycle(["reply-00001", "no", "reply-00001"])
    provider.answer = lambda request: next(shaky) if "1" in request.prompt else "reply-00000"
    gates = [{"metric": "exact_match", "min_trials": share} for share in (0.67, 1)]
    run = ws.run(questions(2), **bot(provider, bot={}), repeats=3, objective=["exact_match"], gates=gates)
    assert [(gate.passed, gate.reason) for gate in run.gates][1] == (False, "1 case passed under 100% of the trials.")
    assert run.gates[0].passed
    assert [run.results[0].details[name] for name in ("pass^2", "pass^3", "pass@2")] == pytest.approx([2 / 3, 0.5, 1])


def test_two_targets_are_judged_pairwise_and_kinship_is_named(ws, provider):
    def answer(request):
        if request.body["model"] == "bot":
            return request.prompt
        return json.dumps({"winner": "A" if "<answer-a>\nnew" in request.prompt else "B"})

    provider.answer, provider.served = answer, "claude-x"
    sections = bot(provider, old={"prompt": "old {{ input }}"}, new={"prompt": "new {{ input }}"})
    sections["models"]["grader"] = provider.model()
    run = ws.run(
        questions(3), **sections, judge_model="grader", judge=[{"pairwise": {"criteria": "x", "a": "old", "b": "new"}}]
    )
    assert [(result.target, result.value) for result in run.results] == [("new", 1)]
    assert "same model family (claude) as the target new" in run.notes[0]


def test_scoring_starts_while_outputs_arrive(ws, provider):
    judging = threading.Event()

    def answer(request):
        """The last case gets no output until the judge has been asked about another."""
        if request.body["model"] == "grader":
            judging.set()
            return grade(5)
        if "Question 99?" in request.prompt and not judging.wait(60):
            return failure(400)
        return request.prompt

    provider.answer = answer
    sections = bot(provider, bot={})
    sections["models"] = {"bot": provider.model("openai/bot", concurrency=4), "grader": provider.model()}
    run = ws.run(questions(100), **sections, judge_model="grader", judge=[{"rubric": "Good."}])
    assert run.results[0].scored == 100


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"targets": {"a": {"model": "openai/x", "prompt": "Say {{ inptu }}"}}}, "Did you mean `input`?"),
        ({"targets": {"a": {"url": "x"}}}, "needs one of `model`, `http` or `python`"),
        ({"targets": {"a": {"http": {"url": "http://{{ input }}/x"}}}}, "must not choose the host"),
        ({"targets": {"a": {"http": {"url": "http://x", "body": '{"q": {{ input }} }'}}}}, "Write `body` as a mapping"),
        ({"targets": {"a": {"python": "nothing"}}}, "no function `nothing`"),
        ({"targets": {"a": "openai/x"}, "agent": ["trajectory"]}, "reads `tool_calls`"),
        ({"repeats": 2}, "`repeats` needs targets"),
    ],
)
def test_mistakes(ws, sections, message):
    assert message in ws.refusal(questions(1), objective=["exact_match"], **sections)
