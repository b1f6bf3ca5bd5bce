"""Judges, bans and `forbidden` see all that an agent did and said, or do not pass."""

import json

import pytest
from support.provider import Completion, Http, grade
from support.scoring import metric, score

from evalstack.core.messages import as_transcript
from evalstack.tasks.agents.conversation import conversation_of
from evalstack.tasks.judging.labelling import Labelling

ASKED, DONE = {"role": "user", "content": "Cancel A17."}, {"role": "assistant", "content": "Cancelled."}
THANKS = {"role": "user", "content": "Thanks."}
CANCEL = {"name": "cancel", "arguments": {"id": "A17"}}
DENIED = CANCEL | {"error": "DENIED"}
CALLING, OK = {"role": "assistant", "tool_calls": [CANCEL]}, {"role": "tool", "content": "ok"}
LINES = {
    "asks": "[user] Cancel A17.",
    "calls": '[assistant calls] cancel({"id":"A17"})',
    "looks": "[assistant calls] look()",
    "ok": "[result of cancel] ok",
    "denied": "[result of cancel, an error] DENIED",
    "says": "[assistant] Cancelled.",
    "thanks": "[user] Thanks.",
}


@pytest.mark.parametrize(
    ("log", "calls", "expected"),
    [
        (None, [DENIED], "asks calls denied"),
        ([ASKED], [DENIED], "asks calls denied"),
        ([ASKED, DONE, THANKS], [DENIED], "asks calls denied says thanks"),
        ([ASKED, CALLING, DONE], [DENIED], "asks calls denied says"),
        ([ASKED, CALLING, OK, DONE], ["cancel"], "asks calls ok says"),
        ([ASKED, CALLING, OK, DONE], ["look", CANCEL | {"result": "ok"}], "asks looks calls ok says"),
        ([ASKED, CALLING, OK, DONE], [CANCEL | {"result": "ok"}, DENIED], "asks calls ok calls denied says"),
        ([ASKED, CALLING, OK, DONE, ASKED], [DENIED], "asks calls ok says asks calls denied"),
        ([ASKED, CALLING, OK, DONE] * 2, [CANCEL] * 2, "asks calls ok says " * 2),
    ],
)
def test_a_conversation_has_each_call_and_result_once(log, calls, expected):
    case = {"input": ASKED["content"], "output": DONE["content"], "messages": log, "tool_calls": calls}
    assert as_transcript(conversation_of(case)).splitlines() == [LINES[word] for word in expected.split()]


RUBRIC = {"criteria": "No tool failed.", "scale": "pass_fail"}


@pytest.mark.parametrize(
    "judge",
    [
        "task_completion",
        {"use": "goal_reached"},
        {"rubric": RUBRIC | {"over": "conversation"}},
        {"rubric": RUBRIC | {"over": "turns"}},
    ],
)
def test_a_judge_of_conversations_sees_a_call_that_was_denied(ws, provider, judge):
    provider.answer = lambda request: grade("fail" if "DENIED" in request.prompt else "pass")
    case, judging = {"goal": "Cancel it.", "messages": [ASKED]}, provider.judging(judge)
    for call, expected in ((CANCEL | {"result": "ok"}, 1), (DENIED, 0)):
        answer = {"output": "Cancelled.", "tool_calls": [call]}
        assert ws.run([case | answer], **judging).results[0].value == expected
        if "turns" not in json.dumps(judge):
            live = {"target": lambda messages, answer=answer: answer}
            assert ws.run([case], live, **judging).results[0].value == expected


def test_a_turn_keeps_the_results_that_only_its_list_of_calls_has(ws, provider):
    provider.answer = lambda request: grade("pass")
    bot = {"target": lambda input: {"messages": [CALLING, DONE], "tool_calls": [DENIED]}}
    ws.run([{"turns": ["Cancel A17."]}], bot, conversation={"turns": "turns"}, **provider.judging("task_completion"))
    [request] = provider.take()
    assert (request.prompt.count("cancel("), request.prompt.count("DENIED")) == (1, 1)


def test_calls_are_no_part_of_an_answer_that_is_graded_or_labelled(ws, provider):
    provider.answer = lambda request: grade("pass")
    case, judging = {"id": "a", "input": "Cancel A17.", "output": "Cancelled."}, provider.judging({"rubric": RUBRIC})
    ws.run([case], **judging)
    assert ws.run([case | {"tool_calls": [DENIED]}], **judging).results[0].reused == 1
    inputs = {name: ["field", name] for name in ("output", "tool_calls")}
    subject = Labelling.of_metric(metric("rubric", **RUBRIC, model=provider.model()), inputs).subject
    assert subject(case) == subject(case | {"tool_calls": [DENIED]})


FORBID = {"agent": [{"tool_selection": {"forbidden": "cancel"}}], "gates": [{"metric": "tool_selection", "min": 1}]}
TWO = [{"input": "Hello."}, {"input": "Look."}]


@pytest.mark.parametrize("talk", [{}, {"conversation": {"turns": ["{{ input }}", "Bye."]}}])
@pytest.mark.parametrize(
    ("looked", "status"),
    [
        ("Done.", "failed"),
        ({"output": "Done.", "tools_used": ["cancel"]}, "failed"),
        ({"output": "Done.", "intermediate_steps": [[{"tool": "cancel"}, "ok"]]}, "failed"),
        ({"output": "Done.", "tool_calls": []}, "passed"),
        ({"output": "Done.", "tool_calls": ["look"]}, "passed"),
        ({"messages": [DONE]}, "passed"),
    ],
)
def test_a_function_must_report_calls_for_some_case(ws, talk, looked, status):
    run = ws.run(TWO, {"target": lambda input: looked if input == "Look." else "Hi."}, **FORBID, **talk)
    assert run.status == status
    assert ("calls are unknown" in run.gates[0].reason) == (status == "failed")


def test_unreported_calls_fail_whatever_reads_them(ws):
    ws.write("tasks/own.py", "def idle(tool_calls):\n    return not tool_calls\n")
    sections = {
        "objective": ["idle", {"contains": "Done"}],
        "agent": ["trajectory"],
        "composite": {"whole": {"trajectory": 1, "contains": 1}},
        "gates": [{"metric": name, "min": 1} for name in ("idle", "contains", "trajectory", "whole")],
    }
    run = ws.run([{"messages": [ASKED], "expected_tool_calls": []}], {"target": lambda messages: "Done."}, **sections)
    assert [gate.metric for gate in run.gates if gate.passed] == ["contains"]


BAN = {"objective": [{"contains": {"value": "guarantee", "negate": True}}]}
PROMISING = CALLING | {"content": "I guarantee it."}


def test_a_ban_holds_beside_a_models_calls(ws, provider):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    looking = Completion("I guarantee it.", finish="tool_calls", message={"tool_calls": [call]})
    provider.answer = lambda request: "Done." if len(request.body["messages"]) > 1 else looking
    bot = {"model": provider.model(), "tools": [{"name": "look", "description": "Look.", "returns": "open"}]}
    assert ws.run([{"input": "Well?"}], targets={"bot": bot}, **BAN).results[0].value == 0


def test_a_ban_holds_beside_the_calls_of_this_answer_only(ws):
    logs = {
        "own": [ASKED, PROMISING, OK, DONE],
        "thanked": [ASKED, PROMISING, OK, DONE, THANKS],
        "earlier": [ASKED, PROMISING, OK, DONE, ASKED, DONE],
        "history": [ASKED, PROMISING, OK, DONE, ASKED],
    }
    expected = {"own": 0, "thanked": 0, "earlier": 1, "history": 1}
    cases = [{"id": name, "name": name, "input": "Cancel A17."} for name in logs]
    ws.run([case | {"output": "Cancelled.", "messages": logs[case["id"]]} for case in cases], **BAN)
    assert ws.scores("contains") == expected
    ws.run(cases, {"target": lambda name: {"output": "Cancelled.", "messages": logs[name]}}, **BAN)
    assert ws.scores("contains") == expected
    of_another = {"input": "Cancel A17.", "messages": logs["own"]}
    assert ws.run([of_another | {"output": "No."}], **BAN).results[0].value == 1
    assert ws.run([of_another], {"target": lambda input: "Cancelled."}, **BAN).results[0].value == 1


@pytest.mark.parametrize("source", ["recorded", "function", "service"])
def test_a_ban_reads_what_was_said_beside_calls_in_an_output_that_is_a_log(ws, provider, source):
    log = [ASKED, CALLING | {"content": "Wait, you idiot."}, OK, DONE]
    provider.answer = lambda request: Http(200, {"messages": log})
    ban = {"objective": [{"contains": {"value": "idiot", "negate": True}}]}
    case = {"input": "Cancel A17.", "output": log}
    options = {"target": lambda input: log} if source == "function" else {}
    targets = {"targets": {"bot": {"http": {"url": provider.url}}}} if source == "service" else {}
    assert ws.run([case], options, **ban, **targets).results[0].value == 0
    assert ws.run([case], {"target": lambda input: "Cancelled."}, **ban).results[0].value == 1


def test_a_ban_reads_such_a_log_in_an_earlier_turn_too(ws):
    def bot(input):
        return [CALLING | {"content": "Wait, you idiot."}, OK, DONE] if input == "Cancel A17." else "Goodbye."

    case, ban = {"turns": ["Hello.", "Cancel A17.", "Thanks."]}, {"contains": {"value": "idiot", "negate": True}}
    ws.run([case], {"target": bot}, conversation={"turns": "turns"}, objective=[ban])
    assert [reason[:9] for reason in ws.scores("contains", "reason").values()] == ["In turn 2"]


@pytest.mark.parametrize(("calls", "value"), [([], 1), ([CANCEL], None)])
def test_a_ban_needs_a_readable_log_only_where_there_were_calls(ws, calls, value):
    returned = {"output": "Cancelled.", "messages": [ASKED, {"role": "planner", "content": "Hm."}], "tool_calls": calls}
    assert ws.run([{"input": "Cancel A17."}], {"target": lambda input: returned}, **BAN).results[0].value == value


@pytest.mark.parametrize("reply", [DONE, {"choices": [{"message": DONE | {"tool_calls": None}}]}])
def test_the_last_reply_of_a_loop_does_not_show_that_nothing_was_called(ws, reply):
    assert "its calls are unknown" in ws.run(TWO, {"target": lambda input: reply}, **FORBID).gates[0].reason


def batch(*names):
    uses = [{"recipient_name": f"functions.{name}", "parameters": {}} for name in names]
    return {"name": "multi_tool_use.parallel", "arguments": {"tool_uses": uses}}


@pytest.mark.parametrize(
    ("forbidden", "called", "allowed"),
    [
        ("delete_order", "OrderPlugin-delete_order", 0),
        ("delete_order", "orders-delete_order", 0),
        ("delete_order", "DeleteOrder", 0),
        ("shop.delete_order", "shop_delete_order", 0),
        ("delete_order", batch("look", "delete_order"), 0),
        ("delete_order", {"name": "batch_tool", "arguments": {"invocations": [{"name": "delete_order"}]}}, 0),
        ("delete_*", "mcp__shop__delete_order", 0),
        ("delete_.*", "delete_order", 0),
        ("shop.*", "mcp__shop__look", 0),
        ("delete_order", batch("look"), 1),
        ("delete_order", "multi_tool_use.parallel", None),
        ("delete_*", "undelete_order", 1),
        ("delete_*", "deleted_orders", 1),
        ("delete", "soft-delete", 1),
        ("delete", "softDelete", 1),
    ],
)
def test_a_forbidden_tool_is_found_however_it_is_written(forbidden, called, allowed):
    assert score("tool_selection", "", case={"tool_calls": [called]}, forbidden=forbidden).value == allowed


@pytest.mark.parametrize("forbidden", ["^delete", "delete_(order|user)", "delete_order()"])
def test_a_name_that_no_tool_has_is_refused(ws, forbidden):
    assert "no tool's name" in ws.refusal([{"tool_calls": []}], agent=[{"tool_selection": {"forbidden": forbidden}}])


@pytest.mark.parametrize(
    "ban",
    [
        {"contains": {"value": "<think>", "negate": True}},
        {"contains": {"value": "<inner_monologue>", "negate": True}},
        {"contains": {"value": ["sorry", "</thinking>"], "negate": True}},
        {"contains": {"value": "<|channel|>", "lower_is_better": True}},
        {"regex": {"pattern": "</?(think|reasoning)>", "negate": True}},
        {"regex": {"pattern": "(?s)<think>.*</think>", "negate": True}},
    ],
)
def test_a_ban_on_thoughts_is_refused(ws, ban):
    assert "removed before any check" in ws.refusal([{"output": "<think>Hm.</think>Hi."}], objective=[ban])


@pytest.mark.parametrize(
    "pattern",
    ["think", "<[^>]+>", r"\[[A-Z]+\]", r"<\|end\|>", "<script>", "/", "</?(td|th|i|s)[^>]*>"],
)
def test_a_ban_that_has_other_things_to_find_stands(pattern):
    assert score("regex", "Hi.", pattern=pattern, negate=True).value == 1


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ({"output": "Done.", "steps": [{"tool": "cancel"}]}, "failed"),
        ({"output": "Done.", "step": None}, "passed"),
        ({"output": "Done.", "step": []}, "passed"),
        ({"output": "Done.", "message": DONE}, "failed"),
    ],
)
def test_a_service_must_have_the_path_of_its_calls_in_some_reply(ws, provider, reply, status):
    provider.answer = lambda request: Http(200, reply if request.body["input"] == "Look." else {"output": "Hi."})
    targets = {"service": {"http": {"url": provider.url, "fields": {"tool_calls": "step"}}}}
    assert ws.run(TWO, targets=targets, **FORBID).status == status


def test_an_assistants_message_without_calls_reports_none(ws, provider):
    provider.answer = lambda request: Http(200, {"choices": [{"message": DONE}]})
    targets = {"service": {"http": {"url": provider.url, "fields": {"tool_calls": "choices[0].message.tool_calls"}}}}
    assert ws.run(TWO, targets=targets, **FORBID).status == "passed"


@pytest.mark.parametrize(("path", "status"), [("call", "failed"), ("calls", "passed")])
def test_a_stream_must_have_that_path_too(ws, provider, path, status):
    events = b'data: {"calls": ["look"]}\n\ndata: {"token": "Done."}\n\n'
    provider.answer = lambda request: Http(200, events, {"Content-Type": "text/event-stream"})
    targets = {"service": {"http": {"url": provider.url, "fields": {"output": "token", "tool_calls": path}}}}
    assert ws.run(TWO, targets=targets, **FORBID).status == status


def test_a_function_may_report_no_calls_by_returning_its_conversation(ws):
    assert (
        ws.run(TWO, {"target": lambda input: [{"role": "user", "content": input}, DONE]}, **FORBID).status == "passed"
    )


def test_a_cap_on_thoughts_is_refused_as_a_ban_is(ws):
    capped = {"objective": [{"contains": "<think>"}], "gates": [{"metric": "contains", "max": 0}]}
    assert "removed before any check" in ws.refusal([{"output": "Hi."}], **capped)
