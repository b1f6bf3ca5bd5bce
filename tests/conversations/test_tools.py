"""Tools that run: their schemas, errors, state and reuse."""

import json

import pytest
from support.dialogues import CANCEL, ORDER, SHOP, calling, calling_once, produced, with_bot
from support.provider import KEY, Http

from evalstack.tasks.agents.signatures import ToolSignature
from evalstack.tasks.metrics.tool_validity import ToolValidity
from evalstack.tasks.targets.model import ModelTarget

DONE = {"agent": [{"task_completion": {"state": "state"}}, "tool_validity"]}
CASE = ORDER | {"id": "a"}


@pytest.fixture
def shop(ws):
    ws.write("tasks/shop.py", SHOP)
    return ws


def test_each_fault_of_a_call_goes_back_to_the_model_and_parallel_calls_run_in_order(shop, provider):
    provider.answer = calling_once(
        ("cancel_order", {"id": 17}),
        ("cancel_order", "{broken"),
        ("cancel_order", {"id": "A17", "state": {}}),
        ("os.system", {}),
        ("cancel_order", {"id": "A17"}),
        ("cancel_order", {"id": "A17"}),
    )
    run = shop.run([CASE], **with_bot(provider, tools=[CANCEL]), **DONE)
    fields, (first, second) = produced(shop, "task_completion"), provider.take()
    wrong_type, broken, with_state, unknown, done, again = fields["output"].split(" | ")
    assert 'At id: 17 is not of type "string"' in wrong_type
    assert (broken, done) == ("Error: The arguments are not valid JSON.", "done")
    assert "'state' was unexpected" in with_state
    assert unknown == "Error: There is no tool `os.system`. The tools are: cancel_order."
    assert again == "Error: ValueError: It is not open."
    assert (fields["tool_errors"], fields["state"], fields["tokens"]) == (5, {"A17": "cancelled"}, 110)
    assert shop.scores("tool_validity") == {"a": pytest.approx(2 / 6)}
    assert first.body["tools"][0]["function"]["description"] == "Cancel an open order."
    assert [each["tool_call_id"] for each in second.body["messages"][2:]] == [f"own-{at}" for at in range(6)]
    assert "bot had 1 task: 1 answered to the end. 5 tool calls ended in an error." in run.notes


def test_a_run_that_stopped_rebuilds_the_state_from_its_stored_replies(shop, provider):
    provider.answer = calling_once(("cancel_order", {"id": "A17"}))
    sections = with_bot(provider, tools=[CANCEL]) | DONE
    assert shop.run([CASE], **sections, budget={"calls": 1}).status == "incomplete"
    shop.run([CASE], **sections)
    assert len(provider.take()) == 2
    fields = produced(shop, "task_completion")
    assert (fields["output"], fields["state"]) == ("done", {"A17": "cancelled"})


def test_an_output_is_reused_until_a_tools_source_or_a_file_that_it_reads_changes(ws, provider):
    source = "from pathlib import Path\ndef stock():\n    Path('ran').open('a').write('x')\n    return {}\n"
    ws.write("tasks/stock.py", source.format("Path('stock.txt').read_text()"))
    ws.write("stock.txt", "3")
    provider.answer = calling_once(("stock", {}))
    ws.spec([CASE], **with_bot(provider, tools=[{"python": "stock"}]), objective=[{"contains": "3"}])

    def outcome():
        ws.run()
        return produced(ws, "contains")["output"], len(provider.take()), (ws.folder / "ran").read_text()

    assert [outcome(), outcome()] == [("3", 2, "x"), ("3", 0, "x")]
    ws.write("stock.txt", "4")
    assert outcome() == ("4", 1, "xx")
    ws.write("tasks/stock.py", source.format("5"))
    assert outcome() == ("5", 1, "xxx")


def test_canned_results_read_the_case_and_the_arguments_and_other_tools_end_the_turn(ws, provider):
    tools = [{"name": "get", "returns": "{{ orders[arguments.id] }}"}, {"name": "hand_over"}]
    replies = iter([calling(("get", {"id": "A"}), ("get", {"id": "Z"})), calling(("hand_over", {}))])
    provider.answer = lambda _: next(replies)
    case = {"id": "a", "input": "Where?", "orders": {"A": {"at": "home"}}}
    ws.run([case], **with_bot(provider, tools=tools), agent=["tool_validity"])
    fields = produced(ws, "tool_validity")
    results = [each["content"] for each in fields["messages"] if each["role"] == "tool"]
    assert results == ['{"at":"home"}', "There is no result for these arguments."]
    assert [call["name"] for call in fields["tool_calls"]] == ["get", "get", "hand_over"]


def test_a_secret_in_a_result_is_scored_but_neither_stored_nor_sent_to_a_judge(ws, provider):
    ws.write("tasks/keys.py", "import os\ndef key():\n    return os.environ['LOOPBACK_KEY']\n")
    bot = calling_once(("key", {}))
    provider.answer = lambda request: bot(request) if request.body["model"] == "bot" else '{"score": "pass"}'
    sections = {"objective": [{"contains": KEY[:6]}], "judge": [{"use": "remembers"}]}
    ws.run([CASE], **with_bot(provider, tools=[{"python": "key"}]), **sections)
    assert ws.scores("contains") == {"a": 1}
    assert "[secret:" in provider.take()[-1].prompt
    assert KEY not in ws.everything_stored()


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("return 'x' * 1_000_001", "a result may have 1,000,000"),
        ("return (n for n in [1])", "generator, which has no text"),
        ("await asyncio.Event().wait()", "did not return within 0.05 s"),
    ],
)
def test_a_tool_that_cannot_be_used_is_the_cases_error(ws, provider, body, error):
    ws.write("tasks/odd.py", f"import asyncio\nasync def odd():\n    {body}\n")
    provider.answer = calling_once(("odd", {}))
    ws.run([CASE], **with_bot(provider, tools=[{"python": "odd", "timeout": 0.05}]), agent=["tool_validity"])
    assert error in ws.scores("tool_validity", "reason")["a"]


def test_a_programs_own_function_is_run_each_time_on_replies_that_are_reused(ws, provider):
    import evalstack

    seen = []

    def note(text: str):
        seen.append(text)
        return "noted"

    provider.answer = calling_once(("note", {"text": "hi"}))
    spec = {"name": "own", **with_bot(provider, tools=[note]), "objective": [{"contains": "noted"}]}
    assert [evalstack.run(spec, data=[CASE]).results[0].value for _ in range(2)] == [1, 1]
    assert (seen, len(provider.take())) == (["hi", "hi"], 2)


def test_anthropic_gets_its_signed_thoughts_back_with_the_results(shop, provider):
    thought = {"type": "thinking", "thinking": "Cancel it.", "signature": "signed"}
    call = {"type": "tool_use", "id": "toolu_1", "name": "cancel_order", "input": {"id": "A17"}}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "stop_reason": "tool_use"}
    first = Http(200, head | {"content": [thought, call], "usage": {"input_tokens": 9, "output_tokens": 9}})
    provider.answer = lambda request: first if len(request.body["messages"]) == 1 else "Done."
    model = provider.model("anthropic/claude-sonnet-4-5")
    shop.run([CASE], targets={"bot": {"model": model, "tools": [CANCEL]}}, **DONE)
    assert provider.take()[1].body["messages"][1]["content"] == [thought, call]


def test_a_signature_gives_a_schema_and_typed_arguments():
    from datetime import date
    from typing import Annotated, Literal

    from pydantic import Field

    def book(day: date, json: Annotated[int, Field(description="Seats.")], state, cabin: Literal["a", "b"] = "a"): ...

    signature = ToolSignature(book)
    assert signature.schema == {
        "type": "object",
        "additionalProperties": False,
        "required": ["day", "json"],
        "properties": {
            "day": {"type": "string", "format": "date"},
            "json": {"type": "integer", "description": "Seats."},
            "cabin": {"type": "string", "enum": ["a", "b"], "default": "a"},
        },
    }
    assert signature.typed({"day": "2026-02-01", "json": 2}) == {"day": date(2026, 2, 1), "json": 2}
    with pytest.raises(ValueError, match="The argument day is refused"):
        signature.typed({"day": "soon", "json": 2})


@pytest.mark.parametrize("key", ["parameters", "input_schema", "inputSchema", "args_schema"])
def test_tool_validity_reads_each_form_of_a_tool_and_guesses_none(key):
    tools = json.dumps([{"name": "get", key: {"type": "object", "required": ["id"]}}])
    calls = [{"name": "get", "arguments": {"id": 1}}, {"name": "get", "arguments": {}}]
    [score] = ToolValidity().score_all([{"tools": tools, "tool_calls": calls}])
    assert (score.status, score.value) == (("error", None) if key == "args_schema" else ("scored", 0.5))


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([{"name": "x", "pyhton": "shop.cancel_order"}], "Did you mean `python`?"),
        ([CANCEL | {"returns": 1}], "and not both"),
        ([CANCEL, CANCEL], "Two tools are called `cancel_order`"),
        ([{"name": "x", "returns": "{{ ordr }}"}], "reads `ordr`, which the data lacks"),
        ([{"name": "x", "returns": 1, "parameters": {"type": "thing"}}], "not a usable JSON Schema"),
    ],
)
def test_a_mistake_in_a_tool_is_named(shop, provider, tools, message):
    assert message in shop.refusal([CASE], **with_bot(provider, tools=tools), agent=["tool_validity"])


def test_an_output_that_was_stored_without_its_tools_is_held_to_those_on_offer(ws, provider, monkeypatch):
    provider.answer = calling_once(("refund", {}))
    bot, produce = with_bot(provider, tools=[{"name": "cancel_order"}]), ModelTarget.produce

    async def without_tools(*arguments):
        return {name: value for name, value in (await produce(*arguments)).items() if name != "tools"}

    with monkeypatch.context() as earlier:
        earlier.setattr(ModelTarget, "produce", without_tools)
        ws.run([CASE], **bot, objective=[{"length": {"max": 9}}])
    report = ws.run([CASE | {"tools": [{"name": "refund"}]}], **bot, agent=["tool_validity"])
    assert (report.result("tool_validity").value, report.usage.calls) == (0, 0)


def test_a_secret_in_a_tools_exception_stays_here_and_still_counts_as_leaked(ws, provider, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "tok-9f8e7d6c5b4a39281716")
    ws.write(
        "tasks/shop.py",
        """
        import os

        def look():
            raise ConnectionError(f"postgresql://shop:hunter2@db refused ?code={os.environ['SHOP_API_KEY']}")
        """,
    )
    provider.answer = calling_once(("look", {}))
    ws.run([CASE], **with_bot(provider, tools=[{"python": "shop.look"}]), objective=[{"contains": secret[:12]}])
    told = provider.received[-1].prompt
    assert "refused" in told and secret not in told and "hunter2" not in told
    assert ws.scores("contains") == {"a": 1}
