"""Which text of a trace is the answer, and the exports of other tools."""

import json

import pandas as pd
import pytest

from evalstack.datasets.readers.traces import read_traces
from evalstack.datasets.source import Source

KIND = "openinference.span.kind"
ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Weather?"}]
CALL = {"id": "1", "type": "function", "function": {"name": "look", "arguments": '{"at": "Oslo"}'}}


def at(second):
    return f"2026-03-01T10:00:0{second}Z"


def span(second, parent, attributes, **more):
    ids = {"context": {"trace_id": "t", "span_id": f"s{second}"}, "parent_id": parent and f"s{parent}"}
    return ids | {"start_time": at(second), "end_time": at(second + 1), "attributes": attributes} | more


def chat(second, parent, answer, **more):
    messages = {
        "gen_ai.input.messages": ASKED[1:],
        "gen_ai.output.messages": [{"role": "assistant", "content": answer}],
    }
    return span(second, parent, {name: json.dumps(value) for name, value in messages.items()} | more)


def cases(ws, document, name="t.json"):
    if document is not None:
        ws.write(name, json.dumps(document))
    return [row.values for row in read_traces(ws.folder, Source(traces=name))]


def root(output=None, **more):
    text = json.dumps(output) if isinstance(output, dict) else output
    return span(1, None, {KIND: "CHAIN", "input.value": "Weather?", "output.value": text}, **more)


@pytest.mark.parametrize(
    "spans",
    [
        [root("Snow."), chat(2, 1, "A draft."), chat(3, 1, "SAFE")],
        [root({"question": "Weather?", "text": "Snow.", "verdict": 1}), chat(2, 1, "Snow."), chat(3, 1, "SAFE")],
        [root({"messages": [*ASKED, {"type": "ai", "content": "Snow."}]}), chat(2, 1, "SAFE")],
        [root(), chat(2, 1, "Snow."), span(3, 1, {KIND: "GUARDRAIL"}), chat(4, 3, "SAFE")],
        [root(), chat(2, 1, "Snow."), chat(3, 1, "0.9", **{KIND: "EVALUATOR"})],
        [root(), span(2, 1, {KIND: "GUARDRAIL"}), chat(3, 2, "SAFE"), chat(4, 1, "Snow.")],
        [
            root(),
            chat(2, 1, "I will answer now."),
            span(3, 1, {KIND: "TOOL", "tool.name": "final_answer", "input.value": '{"answer": "Snow."}'}),
        ],
        [root("Snow.")],
    ],
)
def test_the_answer_is_what_the_user_got(ws, spans):
    assert [(case["input"], case["output"]) for case in cases(ws, spans)] == [("Weather?", "Snow.")]


def test_a_request_that_crashed_is_a_case_without_an_answer(ws):
    assert cases(ws, [root(status={"code": "ERROR"})])[0]["output"] == ""


FAILED = {"status": {"code": "ERROR", "message": "Timed out."}}
NO_RAIN = {
    "objective": [{"contains": {"value": "Rain", "negate": True}}, {"latency": 60_000}],
    "gates": [{"metric": "contains", "min": 1}],
}
AGENT, UNANSWERED = {KIND: "AGENT"}, {"gen_ai.output.messages": None}


def beside_a_good_trace(ws, spans):
    good = root("Snow.", name="POST /chat") | {"context": {"trace_id": "good", "span_id": "1"}}
    ws.write("t.json", json.dumps([*spans, good]))
    return {"traces": "t.json"}


@pytest.mark.parametrize(
    "spans",
    [
        [root(**FAILED), chat(2, 1, "Snow.")],
        [root(**FAILED)],
        [span(1, None, {}, **FAILED), span(2, 1, AGENT | {"output.value": "Snow."}), chat(3, 2, "Snow.")],
        [root(), span(2, 1, AGENT, **FAILED), chat(3, 2, "Snow.")],
        [root(), span(2, 1, AGENT), chat(3, 2, "Snow."), span(4, 1, AGENT, **FAILED), chat(5, 4, "", **UNANSWERED)],
        [root(), chat(2, 1, "Let me look."), chat(3, 1, "", **UNANSWERED) | FAILED],
        [root(**FAILED), span(2, 1, {KIND: "TOOL", "tool.name": "final_answer", "input.value": "Snow."})],
        [chat(1, None, "", **UNANSWERED) | FAILED],
        [root(), span(2, 1, AGENT, **FAILED)],
        [span(1, None, AGENT, **FAILED)],
        [span(1, None, {}, name="POST /chat", **FAILED)],
    ],
)
def test_a_trace_that_failed_before_it_answered_is_an_error(ws, spans):
    run = ws.run(beside_a_good_trace(ws, spans), **NO_RAIN)
    assert (run.status, ws.scores("contains")) == ("incomplete", {"good": 1, "t": None})
    assert ws.scores("latency", "status")["t"] == "error"
    assert "Timed out." in ws.scores("contains", "reason")["t"]


@pytest.mark.parametrize(
    "spans",
    [
        [root("Snow.", **FAILED), chat(2, 1, "Rain.")],
        [root("Snow."), span(2, 1, AGENT, **FAILED), chat(3, 2, "Rain.")],
        [root(), chat(2, 1, "", **UNANSWERED) | FAILED, chat(3, 1, "Snow.")],
        [root(), span(2, 1, AGENT, **FAILED), chat(3, 2, "Rain."), span(4, 1, AGENT), chat(5, 4, "Snow.")],
        [span(2, 1, {KIND: "TOOL", "tool.name": "look"}, **FAILED), chat(3, 1, "Snow.")],
        [root(), chat(2, 1, "Snow."), span(3, 1, {}, name="save", **FAILED)],
        [span(1, None, {}, name="GET /health", **FAILED)],
    ],
)
def test_a_failure_that_cost_the_user_no_answer_is_no_error(ws, spans):
    assert ws.run(beside_a_good_trace(ws, spans), **NO_RAIN).status == "passed"


def test_the_question_of_a_failed_trace_can_be_put_to_a_target(ws, provider):
    data = beside_a_good_trace(ws, [root(**FAILED), chat(2, 1, "Rain.")])
    provider.answer = lambda request: "Snow."
    assert ws.run(data, targets={"bot": {"model": provider.model()}}, **NO_RAIN).status == "passed"
    assert ws.scores("contains") == {"good": 1, "t": 1}


@pytest.mark.parametrize(("rival", "status"), [("recorded", "error"), ("other", "scored")])
def test_a_failed_trace_is_no_rival_to_win_against(ws, provider, rival, status):
    targets = {"recorded": None, "other": {"model": provider.model()}, "bot": {"model": provider.model()}}
    provider.answer = lambda request: "Snow."
    pairwise = {"pairwise": {"a": rival, "b": "bot", "criteria": "It is right."}}
    ws.run(beside_a_good_trace(ws, [root(**FAILED)]), targets=targets, **provider.judging(pairwise))
    assert ws.scores("pairwise", "status")["t"] == status


def test_system_instructions_are_kept(ws):
    instructions = {"gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}])}
    assert cases(ws, [chat(1, None, "Snow.", **instructions)])[0]["messages"] == ASKED


def test_a_trace_that_cannot_be_read_is_an_error_beside_the_others(ws):
    cut = chat(1, None, "x", **{"gen_ai.output.messages": '[{"role": "assistant", "parts": [{"type": "tool_c'})
    ws.write("t.json", json.dumps([chat(1, None, "Snow."), cut | {"context": {"trace_id": "u", "span_id": "1"}}]))
    run = ws.run({"traces": "t.json"}, agent=[{"tool_selection": {"forbidden": "look"}}])
    assert (run.status, ws.scores("tool_selection")) == ("incomplete", {"t": 1, "u": None})


def observation(second, kind, given, output):
    times = {"startTime": at(second), "endTime": at(second + 1), "parentObservationId": None}
    return {"id": f"o{second}", "traceId": "t", "type": kind, "name": "look", "input": given, "output": output} | times


def exported(second, **data):
    ids = {"object": "trace.span", "id": f"s{second}", "trace_id": "t", "parent_id": None, "error": None}
    return ids | {"started_at": at(second), "ended_at": at(second + 1), "span_data": data}


def column_row(second, kind, attributes):
    ids = {"context.span_id": f"s{second}", "context.trace_id": "t", "parent_id": None, "span_kind": kind}
    times = {"start_time": pd.Timestamp(at(second)), "end_time": pd.Timestamp(at(second + 1))}
    return ids | times | {f"attributes.{name}": value for name, value in attributes.items()}


def prefixed(messages):
    return [{f"message.{key}": value for key, value in message.items()} for message in messages]


SAID = {"role": "assistant", "content": "Snow."}
OBSERVATIONS = [
    observation(1, "GENERATION", {"messages": ASKED, "tools": []}, {"role": "assistant", "tool_calls": [CALL]}),
    observation(2, "TOOL", '{"at": "Oslo"}', "cold"),
    observation(3, "GENERATION", json.dumps(ASKED), '"Snow."'),
]
FRAME = pd.DataFrame(
    [
        column_row(1, "TOOL", {"tool.name": "look", "input.value": '{"at": "Oslo"}', "output.value": "cold"}),
        column_row(3, "LLM", {"llm.input_messages": prefixed(ASKED), "llm.output_messages": prefixed([SAID])}),
    ]
)
NESTED = {"input_messages": [{"message": each} for each in ASKED], "output_messages": [{"message": SAID}]}
VERCEL_CALL = {"ai.toolCall.name": "look", "ai.toolCall.args": '{"at": "Oslo"}', "ai.toolCall.result": "cold"}
RESPONSE = {"object": "response", "instructions": "Be brief.", "output": [{"type": "message"} | SAID]}
EXPORTS = {
    "langfuse's API": {"id": "t", "timestamp": at(1), "input": None, "observations": OBSERVATIONS},
    "langfuse's observations": {"data": OBSERVATIONS, "meta": {"page": 1}},
    "phoenix's frame": json.loads(FRAME.to_json(orient="records", date_format="iso")),
    "phoenix's parquet": None,
    "phoenix's API": {
        "data": [
            span(1, None, {"tool": {"name": "look"}, "input": {"value": {"at": "Oslo"}}, "output.value": "cold"})
            | {"span_kind": "TOOL"},
            span(3, None, {"llm": NESTED}, span_kind="LLM"),
        ]
    },
    "vercel": [
        span(1, None, {"ai.prompt": '{"system": "Be brief.", "prompt": "Weather?"}', "ai.response.text": "Snow."}),
        span(2, 1, VERCEL_CALL),
        span(3, 1, {"ai.prompt.messages": json.dumps(ASKED), "ai.response.text": "Snow."}),
    ],
    "agents on chat": [
        {"object": "trace", "id": "t", "workflow_name": "w", "group_id": None},
        exported(1, type="generation", input=ASKED, output=[{"role": "assistant", "tool_calls": [CALL]}]),
        exported(2, type="function", name="look", input='{"at": "Oslo"}', output="cold"),
        exported(3, type="generation", input=ASKED, output=[SAID]),
    ],
    "agents on responses": {
        "data": [
            exported(1, type="function", name="look", input='{"at": "Oslo"}', output="cold"),
            exported(3, type="response", input=ASKED[1:], response=RESPONSE),
        ]
    },
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_case(ws, export):
    name = "t.json" if EXPORTS[export] else "t.parquet"
    FRAME.to_parquet(ws.folder / "t.parquet")
    assert cases(ws, EXPORTS[export], name) == [
        {
            "id": "t",
            "input": "Weather?",
            "output": "Snow.",
            "messages": ASKED,
            "tool_calls": [{"name": "look", "arguments": {"at": "Oslo"}, "result": "cold"}],
            "latency_ms": 3000,
        }
    ]


def test_init_tells_traces_from_a_log_with_times(ws):
    ws.write("a.json", json.dumps(OBSERVATIONS))
    ws.write("b.json", json.dumps([{"id": 1, "timestamp": at(1), "input": "Weather?", "output": "Snow."}]))
    for name, origin in (("a", "traces"), ("b", "path")):
        ws.cli("init", "--from", f"{name}.json", "--judge", "openai/grader")
        assert f'{origin}: "../{name}.json"' in (ws.folder / f"specs/{name}.yaml").read_text()
        assert ws.cli("check", f"specs/{name}.yaml", "--json").json["cases"] == 1


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "Oslo"}}
LOOK = {"type": "tool_use", "id": "1", "name": "look", "input": {"at": "Oslo"}}


@pytest.mark.parametrize(
    "asking",
    [
        chat(2, 1, [SEARCH, LOOK]),
        chat(2, 1, [LOOK], **{KIND: "LLM", "output.value": json.dumps({"role": "ai", "content": [SEARCH, LOOK]})}),
    ],
)
@pytest.mark.parametrize("tool", [{"tool.name": "look"}, {"tool.name": "Looker", "gen_ai.tool.call.id": "1"}])
def test_a_call_without_a_span_counts_beside_those_that_have_one(ws, asking, tool):
    [case] = cases(ws, [root("Snow."), asking, span(3, 1, {KIND: "TOOL"} | tool), chat(4, 1, "Snow.")])
    assert [call["name"] for call in case["tool_calls"]] == ["web_search", tool["tool.name"]]


def test_a_tool_whose_name_is_no_text_is_its_traces_error(ws):
    [case] = cases(ws, [root("Snow."), span(2, 1, {KIND: "TOOL", "tool.name": ["look"]})])
    assert "name is not text" in case["#fault"]
