"""What targets and judges are shown of a logged conversation."""

import json

import pytest
from support.logs import ANSWER, LOGS, assistant, user
from support.scoring import metric

GRADER = {"model": "openai/grader", "api_base": "http://127.0.0.1:1/v1"}
TURNS = [user("I am allergic to peanuts."), assistant("Shall I suggest a snack?"), user("Yes please")]
ANY_VERDICT = json.dumps(
    {"reason": "r", "winner": "A", "score": 5, "claims": [], "passages": [{"number": 1, "relevant": True}]}
)


def test_no_target_and_no_judge_of_one_is_shown_the_old_answer(ws, provider):
    provider.answer = lambda request: ANY_VERDICT if "You grade" in request.prompt else "Done."
    ws.write("tasks/bot.py", "def reply(messages):\n    return str(messages)")
    log = [*LOGS["bedrock"], user("And now?"), *LOGS["responses"][1:5], assistant("THE OLD ANSWER")]
    targets = {
        "plain": {"model": "grader"},
        "claude": {"model": provider.model("anthropic/claude-test")},
        "prompted": {"model": "grader", "prompt": "{{ messages | transcript }}"},
        "own": {"python": "bot.reply"},
    }
    ws.run([{"messages": log}], **provider.judging(), targets=targets)
    assert ws.sql("SELECT DISTINCT reason FROM score_lineage") == [("r",)]
    sent = provider.take()
    assert all("And now?" in request.prompt and "OLD" not in json.dumps(request.body) for request in sent)
    replayed = next(each.body["messages"] for each in sent if len(each.body["messages"]) > 2 and "chat" in each.path)
    assert replayed[1]["tool_calls"][0]["function"] == {"name": "delete_order", "arguments": '{"orderId":7}'}
    assert replayed[2:] == [
        {"role": "tool", "tool_call_id": replayed[1]["tool_calls"][0]["id"], "content": "Error: No such order"},
        assistant(ANSWER),
        user("And now?"),
    ]
    use, result = (each["content"][-1] for each in next(r for r in sent if "chat" not in r.path).body["messages"][1:3])
    assert (use["input"], use["id"]) == ({"orderId": 7}, result["tool_use_id"])


def test_a_history_before_the_question_is_whole_for_code_and_unclear_for_a_model(ws, provider):
    ws.write("tasks/bot.py", "def reply(input, messages):\n    return str(len(messages))")
    targets = {"own": {"python": "bot.reply"}, "model": {"model": provider.model()}}
    row = {"id": "a", "input": "Yes please", "messages": TURNS[:2], "reference": "2"}
    own, model = ws.run([row], targets=targets, objective=["exact_match"]).results
    assert (own.value, model.errors, provider.received) == (1, 1, [])


def test_a_question_nested_in_a_second_list_is_one_conversation(ws, provider):
    sections = {"targets": {"m": {"model": provider.model()}}, "objective": [{"length": {"min": 1}}]}
    ws.run([{"question": [[user("Book a table.")]]}], **sections)
    assert provider.received[0].body["messages"] == [user("Book a table.")]
    assert "cases.jsonl:1" in ws.refusal([{"question": [[user("One")], [user("Two")]]}], **sections)


def test_every_judge_sees_the_earlier_turns(ws, provider):
    provider.answer = lambda request: ANY_VERDICT
    judges = [
        {"pairwise": {"a": "old", "b": "output", "criteria": "It suits the user."}},
        {"rubric": {"id": "own", "prompt": "Does {{ output }} answer {{ input }}?"}},
        {"use": "helpfulness"},
    ]
    row = {"input": TURNS, "old": "Satay.", "output": "An apple.", "reference": "Fruit.", "contexts": ["Apples."]}
    rag = ["answer_relevancy", "faithfulness", "context_precision", "context_recall"]
    ws.run([row], **provider.judging(*judges), rag=rag)
    prompts = [request.prompt for request in provider.take()]
    assert len(prompts) == 8
    assert all(prompt.count("peanuts") == prompt.count("Yes please") == 1 for prompt in prompts)


@pytest.mark.parametrize("messages", [[user("Why?")], [{"role": "system", "content": "Be brief."}, user("Why?")]])
@pytest.mark.parametrize("logged_answer", [[], [assistant("So.")]])
def test_a_single_turn_is_asked_about_as_without_messages(messages, logged_answer):
    judge, case = metric("answer_relevancy", model=GRADER), {"input": "Why?", "output": "So."}
    assert judge.estimate(case | {"messages": messages + logged_answer}) == judge.estimate(case)
