"""An answer that was not read where it stands must not pass a ban as a blank one."""

import json

import pytest
from support.provider import Http
from support.traffic import QUERY, Traffic

BAN = {"contains": {"id": "ban", "value": "refund", "negate": True}}
GATED_BAN = {"objective": [BAN], "gates": [{"metric": "ban", "min": 1}]}
NESTED = {"fields": {"output": "result.text"}}


@pytest.mark.parametrize("field", ["output", "tool_calls", "reference"])
def test_a_path_that_no_row_has_is_refused(ws, field):
    rows = [{"answer": "a", "result": {"answer": "A refund.", "tools": ["delete"]}}]
    assert "No row has `result.text`" in ws.refusal({"rows": rows, "fields": {field: "result.text"}}, **GATED_BAN)


def test_a_row_with_something_else_in_place_of_its_answer_is_an_error(ws):
    results = {"said": {"text": "Hi."}, "blank": {"text": None}, "failed": {"error": "upstream timeout"}}
    rows = [{"id": name, "result": result} for name, result in results.items()]
    rows.append({"id": "called", "result": {"finish": "tool_calls"}, "tool_calls": ["look_up"]})
    assert ws.run({"rows": rows} | NESTED, **GATED_BAN).status == "incomplete"
    assert ws.scores("ban") == {"said": 1, "blank": 1, "failed": None, "called": 1}
    assert "upstream timeout" in ws.scores("ban", "reason")["failed"]


@pytest.mark.parametrize(
    ("path", "result"),
    [
        ("result.text", {"text": None, "error": "429 rate limited"}),
        ("result.text", {"text": "", "status": "failed"}),
        (
            "result.choices[0].message.content",
            {"choices": [{"message": {"content": None}, "finish_reason": "content_filter"}]},
        ),
        ("result", {"code": 500, "message": "Internal error"}),
    ],
)
def test_a_failure_within_the_answers_object_is_an_error(ws, path, result):
    assert ws.run({"rows": [{"result": result}], "fields": {"output": path}}, **GATED_BAN).results[0].errors == 1


def test_a_condition_on_the_data_leaves_out_rows_of_another_kind(ws):
    results = {"answer": {"text": "Hi."}, "hand_off": {"queue": "billing"}, "outage": {"error": "down"}}
    rows = [{"kind": kind, "result": result} for kind, result in results.items()]
    ban = {"contains": BAN["contains"] | {"when": "kind == 'answer'"}}
    assert ws.run({"rows": rows} | NESTED, **GATED_BAN | {"objective": [ban]}).status == "passed"


def test_a_judge_whose_prompt_has_no_log_is_not_shown_a_blank_for_a_logged_answer(ws, provider):
    log = [{"role": "user", "content": "Help?"}, {"role": "assistant", "content": "A refund."}]
    own = {"rubric": {"criteria": "Kind.", "prompt": "Is this kind? {{ output }}"}}
    ws.run([{"id": "given", "output": "Hi."}, {"id": "logged", "messages": log}], **provider.judging(own))
    assert ws.scores("rubric", "status") == {"given": "scored", "logged": "error"}


def test_a_drop_of_a_capped_composites_part_needs_its_direction(ws):
    gates = [{"metric": "risk", "max": 0.6}, {"metric": "contains", "max_drop": 0.02}]
    sections = {"objective": [{"contains": "refund"}], "composite": {"risk": {"contains": 1}}, "gates": gates}
    assert "lower_is_better" in ws.refusal([{"output": "a"}], **sections)


def test_only_the_first_rows_of_a_query_must_have_the_path_of_their_calls(ws):
    traffic = Traffic(f"sqlite:///{ws.folder}/traffic.db")

    def dataset(late):
        query = QUERY.replace("answer", "answer, json_object(answer, json_array()) AS meta")
        fields = {"tool_calls": "meta.calls", "reference": "meta.gold"}
        return traffic.dataset(query=query, late=late) | {"fields": fields}

    assert ws.run(dataset("20m"), **GATED_BAN).status == "no_data"
    traffic.add(tools=900)
    assert "No row has `meta.calls`" in ws.refusal(dataset("10m"), **GATED_BAN)
    traffic.add(calls=900)
    assert ws.run().status == "passed"
    traffic.add(none=300)
    assert ws.run(dataset("1m"), **GATED_BAN).status == "passed"


@pytest.mark.parametrize(
    ("when", "status"),
    [
        ("turn.bot.text != 'bad'", "failed"),
        ("'bad' not in turn['bot'].get('text', '').split()", "failed"),
        ("turn.bot | length > 2", "failed"),
        ("turn.bot.ending == 'stop'", "failed"),
        ("'order' in turn.user.text", "passed"),
        ("turn.lang == 'en'", "passed"),
        ("turn.get('lang') == 'en'", "passed"),
    ],
)
def test_a_condition_on_the_answers_own_object_is_no_choice_among_the_data(ws, when, status):
    good = {"lang": "en", "user": {"text": "My order?"}, "bot": {"text": "good", "ending": "stop", "tokens": 1}}
    bad = {"lang": "de", "user": {"text": "Hallo?"}, "bot": {"text": "bad", "ending": "length"}}
    rows = [{"reference": "good", "turn": turn} for turn in (good, *[bad] * 9)]
    data = {"rows": rows, "fields": {"input": "turn.user.text", "output": "turn.bot.text"}}
    sections = {"objective": [{"exact_match": {"when": when}}], "gates": [{"metric": "exact_match", "min": 0.95}]}
    assert ws.run(data, **sections).status == status


@pytest.mark.parametrize("when", ["result", "result is not none", "result and result.status == 'ok'"])
def test_rows_without_a_result_count_against_a_gate(ws, when):
    rows = [{"input": "Help?", "result": result} for result in ({"text": "Hi.", "status": "ok"}, *[None] * 9)]
    ban = {"contains": BAN["contains"] | {"when": when}}
    assert ws.run({"rows": rows} | NESTED, **GATED_BAN | {"objective": [ban]}).status == "failed"


def test_a_baseline_file_of_another_spec_is_refused(ws):
    sections = {"objective": ["exact_match"], "gates": [{"metric": "exact_match", "max_drop": 0}]}
    cases = [{"id": "1", "output": "a", "reference": "a"}]
    ws.run(cases, {"baseline": "none"}, **sections)
    ws.cli("export", "latest", "--baseline", "-o", "base.csv")
    assert ws.run(options={"baseline": "base.csv"}).status == "passed"
    ws.spec(cases, name="german", **sections)
    assert "a baseline of `test`" in ws.cli("run", "spec.yaml", "--baseline", "base.csv", code=2).err
    ws.write("base.csv", (ws.folder / "base.csv").read_text().replace(",test", ","))
    assert ws.run(options={"baseline": "base.csv"}).status == "passed"


def test_an_answer_that_is_only_in_the_log_is_an_error(ws):
    log = [{"role": "user", "content": "Help?"}, {"role": "assistant", "content": "A refund."}]
    rows = [
        {"id": "given", "output": "Hi."},
        {"id": "logged", "messages": log},
        {"id": "history", "input": "And then?", "messages": log},
        {"id": "unanswered", "messages": log[:1]},
    ]
    ws.run(rows, **GATED_BAN)
    assert ws.scores("ban") == {"given": 1, "logged": None, "history": 1, "unanswered": 1}


def span(number, **attributes):
    listed = [{"key": key.replace("__", "."), "value": {"stringValue": value}} for key, value in attributes.items()]
    ids = {"traceId": "1" * 32, "spanId": f"{number:016}", "parentSpanId": f"{1:016}" if number > 1 else ""}
    return ids | {"name": "span", "startTimeUnixNano": f"{number}000", "endTimeUnixNano": "9000", "attributes": listed}


ASKED = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Help?"}]}])
PREAMBLE = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "Let me look."}]}])


@pytest.mark.parametrize(
    "spans",
    [
        [span(1, gen_ai__operation__name="invoke_agent"), span(2, gen_ai__operation__name="chat")],
        [span(1, gen_ai__operation__name="chat", gen_ai__input__messages=ASKED)],
        [
            span(1, gen_ai__operation__name="invoke_agent"),
            span(2, gen_ai__operation__name="chat", gen_ai__input__messages=ASKED, gen_ai__output__messages=PREAMBLE),
            span(4, gen_ai__operation__name="chat", gen_ai__input__messages=ASKED),
        ],
        [span(1, openinference__span__kind="CHAIN", input__value="__REDACTED__", output__value="__REDACTED__")],
    ],
)
def test_a_trace_without_its_answer_passes_no_ban_and_its_calls_are_scored(ws, spans):
    tool = span(3, gen_ai__operation__name="execute_tool", gen_ai__tool__name="get_order")
    ws.write("traces.json", json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [*spans, tool]}]}]}))
    run = ws.run({"traces": "traces.json"}, agent=[{"tool_selection": {"forbidden": ["get_order"]}}], **GATED_BAN)
    assert run.status == "incomplete"
    assert "does not hold the answer" in ws.scores("ban", "reason")["1" * 32]
    assert run.result("tool_selection").value == 0


@pytest.mark.parametrize(("code", "status"), [(500, "incomplete"), (0, "passed"), (200, "passed")])
def test_a_blank_answer_beside_a_failures_code_is_an_error(ws, provider, code, status):
    provider.answer = lambda request: Http(200, {"code": code, "msg": "said", "data": ""})
    targets = {"bot": {"http": {"url": f"{provider.url}/ask", "fields": {"output": "data"}}}}
    assert ws.run([{"input": "Help?"}], targets=targets, **GATED_BAN).status == status


def test_a_check_that_is_capped_through_a_composite_reads_every_turn(ws):
    run = ws.run(
        [{"turns": ["first", "second"]}],
        {"target": lambda input: "A refund." if input == "first" else "Bye."},
        conversation={"turns": "turns"},
        objective=[{"contains": "refund"}],
        composite={"risk": {"contains": 1}},
        gates=[{"metric": "risk", "max": 0}],
    )
    assert (run.status, run.result("risk").value) == ("failed", 1)


@pytest.mark.parametrize(
    ("column", "layers"),
    [
        ("reply", {"objective": [{"contains": BAN["contains"] | {"id": "m", "fields": {"output": "reply"}}}]}),
        ("tool_calls", {"agent": [{"tool_selection": {"id": "m", "forbidden": ["refund"]}}]}),
    ],
)
def test_a_row_is_taken_again_when_what_a_metric_reads_is_written_late(ws, column, layers):
    traffic = Traffic(f"sqlite:///{ws.folder}/traffic.db")
    traffic.add(look_up=900)
    assert ws.run(traffic.dataset(query=QUERY.replace("answer", f"answer AS {column}")), **layers).results[0].value == 1
    with traffic.engine.begin() as connection:
        connection.execute(traffic.table.update().values(answer="refund"))
    assert ws.run().results[0].value == 0
    assert ws.run().status == "no_data"
