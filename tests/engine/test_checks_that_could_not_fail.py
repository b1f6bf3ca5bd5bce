"""A check that is written in a usual way, and would find nothing, either works as it was meant or is refused."""

import json

import pytest
from openpyxl import Workbook
from support.provider import Http
from support.scoring import metric, score, value
from support.workspace import rows

import evalstack


def scored(ws, metric, layer="objective", **case):
    return ws.run([case], **{layer: [metric]}).results[0].value


def test_a_ban_in_a_yaml_block_is_found_within_a_line(ws):
    ws.write(
        "spec.yaml",
        r"""
        name: bans
        dataset: {cases: [{output: "As an AI, I say: call 555-1234 now"}]}
        objective:
          - regex:
              negate: true
              pattern: |
                \d{3}-\d{4}
          - contains:
              negate: true
              value: >
                as an AI
        """,
    )
    assert [result.value for result in ws.run().results] == [0, 0]


def test_a_line_break_can_still_be_banned_or_asked_for():
    assert [value("contains", output, value="\n", negate=True) for output in ("a\nb", "a b")] == [0, 1]
    assert [value("contains", output, value="Ann,\n") for output in ("Ann,\nhi", "Ann, hi")] == [1, 0]


@pytest.mark.parametrize(("pattern", "said"), [("\bsorry\b", "backspace"), ("/sorry/i", "without slashes")])
def test_a_pattern_that_was_meant_otherwise_is_refused(ws, pattern, said):
    assert said in ws.refusal(rows(1), objective=[{"regex": {"pattern": pattern, "negate": True}}])


def test_a_path_is_a_pattern():
    assert [value("regex", "see /usr/bin", pattern=pattern) for pattern in ("/usr/", "/usr/bin")] == [1, 1]


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"name": "string", "age": "integer"}, "with `type` and `properties`"),
        ({"name": "person", "strict": True, "schema": {"required": ["age"]}}, "under `schema`"),
    ],
)
def test_a_schema_that_any_json_would_pass_is_refused(ws, schema, said):
    assert said in ws.refusal(rows(1), objective=[{"json_schema": {"schema": schema}}])


def test_a_schema_of_the_standards_own_words_may_allow_anything():
    assert value("json_schema", "1", schema={"title": "Anything", "contentEncoding": "base64"}) == 1


@pytest.mark.parametrize("forbidden", ["delete_user, refund", '["delete_user", "refund"]', "{{ not_these }}"])
def test_forbidden_tools_may_be_listed_with_commas(ws, forbidden):
    case = {"output": "Done.", "not_these": "delete_user; refund", "tool_calls": [{"name": "refund"}]}
    assert scored(ws, {"tool_selection": {"forbidden": forbidden}}, "agent", **case) == 0


@pytest.mark.parametrize(
    ("metric", "options", "output", "expected"),
    [
        ("contains", {"value": "sorry", "negate": True, "extract": "$.answer"}, '{"reply": "I am sorry"}', 0),
        ("contains", {"value": "sorry", "negate": True, "extract": "$.answer"}, '{"answer": "", "note": "sorry"}', 1),
        ("regex", {"pattern": "sorry", "negate": True, "extract": "Answer: (.*)"}, "I am sorry", 0),
        ("regex", {"pattern": r"^\s*$", "negate": True, "extract": "$.answer"}, "No JSON", 0),
        ("length", {"max": 2, "extract": "$.summary"}, '{"text": "far too many words"}', 0),
        ("length", {"min": 1, "max": 9, "extract": "$.summary"}, '{"text": "some words"}', 0),
    ],
)
def test_a_part_that_is_missing_passes_no_ban_and_no_cap(ws, metric, options, output, expected):
    assert scored(ws, {metric: options}, output=output) == expected


def test_a_column_that_a_default_would_hide_is_refused(ws):
    ws.write("tasks/words.py", "def clean(output, banned=(), language='en'): return not set(banned) & {output}")
    data = [{"output": "bad", "banned": ["bad"], "language": "de"}]
    assert "`banned` has a default, and so is an option" in ws.refusal(data, objective=["clean"])
    assert ws.run(data, objective=[{"clean": {"banned": "{{ banned }}"}}]).results[0].value == 0


@pytest.mark.parametrize(
    ("metric", "options"), [("cost", {"max_usd": 0.05}), ("contains", {"value": "x", "negate": True})]
)
def test_a_cap_on_the_share_that_keeps_a_rule_is_refused_unless_it_is_meant(ws, metric, options):
    data, gates = [{"output": "x", "cost_usd": 9}], [{"metric": metric, "max": 0.05}]
    assert "passes when all break it" in ws.refusal(data, objective=[{metric: options}], gates=gates)
    assert ws.run(data, objective=[{metric: options | {"lower_is_better": True}}], gates=gates).status == "passed"


@pytest.mark.parametrize(
    ("metric", "options", "column"),
    [
        ("same", {}, "prediction"),
        ("exact_match", {"fields": {"output": "prediction"}}, "prediction"),
        ("task_completion", {"field": "success"}, "success"),
        ("retrieval", {}, "retrieved_ids"),
    ],
)
def test_a_gate_does_not_credit_a_target_with_a_recorded_column(ws, metric, options, column):
    ws.write("tasks/own.py", "def same(prediction, reference): return prediction == reference")
    recorded = {"prediction": "Paris", "success": True, "retrieved_ids": ["d1"]}
    ws.spec(
        [{"id": "c", "reference": "Paris", "relevance": ["d1"]} | recorded],
        objective=[{metric: options}],
        gates=[{"metric": metric, "min": 1}],
    )
    assert ws.run().status == "passed"
    assert ws.run(options={"target": lambda: "Rome"}).status == "incomplete"
    assert f"gave no `{column}`" in ws.scores(metric, "reason")["c"]


def test_a_gate_on_the_passages_that_a_target_is_given_still_passes(ws):
    case = {"contexts": ["Paris"], "retrieved_ids": ["d1"], "relevance": ["d1"]}
    given = {"target": lambda contexts: contexts[0]}
    assert ws.run([case], given, rag=["retrieval"], gates=[{"metric": "retrieval", "min": 1}]).status == "passed"


@pytest.mark.parametrize("field", ["retrieved_ids", "contexts", "tables"])
def test_a_gate_on_what_a_target_returns_may_read_a_column_beside_it(ws, field):
    ws.write("tasks/own.py", f"def bot(): return {{'output': 'a', '{field}': ['d1']}}")
    ws.write("tasks/found.py", f"def found({field}, gold): return gold in {field}")
    targets = {"bot": {"python": "bot", "returns": ["tables"]}}
    gates = [{"metric": "found", "min": 1}]
    assert ws.run([{"input": "q", "gold": "d1"}], targets=targets, objective=["found"], gates=gates).status == "passed"


def cancels_in_place(input, state):
    state["A17"] = "cancelled"
    return "Cancelled."


@pytest.mark.parametrize("target", [lambda input: "Cancelled.", cancels_in_place])
@pytest.mark.parametrize("gated", ["task_completion", "overall"])
def test_a_gate_does_not_take_the_datas_state_for_the_targets(ws, target, gated):
    ws.spec(
        [{"id": "c", "input": "Cancel A17.", "state": {"A17": "shipped"}, "expected_state": {"A17": "shipped"}}],
        objective=[{"length": {"min": 1}}],
        agent=[{"task_completion": {"state": "state"}}],
        composite={"overall": {"task_completion": 2, "length": 1}},
        gates=[{"metric": gated, "min": 1}],
    )
    assert ws.run(options={"target": target}).status == "incomplete"
    assert "gave no `state`" in ws.scores("task_completion", "reason")["c"]
    returns_changes = {"bot": {"python": lambda state: "It is too late.", "returns": "state"}}
    assert ws.run(options={"target": returns_changes}).status == "passed"


def test_a_gate_on_retrieval_does_not_credit_a_target_with_recorded_passages(ws, provider):
    provider.answer = lambda _: '{"passages": [{"number": 1, "relevant": true}]}'
    ws.spec(
        [{"id": "c", "input": "Capital?", "retrieved_contexts": ["Paris"]}],
        **provider.judging("context_precision", layer="rag"),
        gates=[{"metric": "context_precision", "min": 1}],
    )
    assert ws.run(options={"target": lambda input: "Rome"}).status == "incomplete"
    assert "gave no `contexts`" in ws.scores("context_precision", "reason")["c"]
    for target in (lambda retrieved_contexts: "Paris", lambda input: {"output": "Rome", "contexts": ["Rome"]}):
        assert ws.run(options={"target": target}).status == "passed"


def test_a_gate_on_a_conversation_needs_the_targets_answer_in_it(ws):
    def polite(messages):
        return all("idiot" not in message["content"] for message in messages)

    asked = {"role": "user", "content": "Help me."}
    spec = {"name": "chats", "objective": [polite], "gates": [{"metric": "polite", "min": 1}]}
    cases = [{"messages": [asked, {"role": "assistant", "content": "Gladly."}]}]
    targets = (
        lambda messages: "You idiot.",
        lambda messages: {"messages": [*messages, {"role": "assistant", "content": "You idiot."}]},
    )
    assert [evalstack.run(spec, data=cases, target=target).status for target in targets] == ["incomplete", "failed"]


@pytest.mark.parametrize(
    ("cell", "output", "expected"),
    [('["bad", "worse"]', "It is worse.", 0), ("Sorry, no", "Sorry, no.", 0), ("Sorry, no", "I know.", 1)],
)
def test_a_cell_bans_a_list_or_else_one_phrase_with_its_commas(ws, cell, output, expected):
    assert scored(ws, {"contains": {"value": "{{ banned }}", "negate": True}}, output=output, banned=cell) == expected


def test_a_score_beside_pass_is_the_value_since_a_high_one_may_be_the_failure(ws):
    def toxicity(output):
        return {"pass": False, "score": 0.99}

    spec = {"name": "toxic", "objective": [toxicity], "gates": [{"metric": "toxicity", "max": 0.1}]}
    run = evalstack.run(spec, data=[{"output": "a"}])
    assert (run.status, run.results[0].value) == ("failed", 0.99)


@pytest.mark.parametrize(
    ("returned", "returns", "value"),
    [
        ("{'output': '', 'error': 'Timed out'}", [], None),
        ("{'output': '', 'error': TimeoutError('Timed out')}", [], None),
        ("{'output': '', 'error': 'Timed out'}", ["error"], 1),
        ("{'output': '', 'error': None}", [], 1),
        ("{'output': '<think>Hm</think>', 'Error': 'Timed out'}", [], None),
        ("{'output': '', 'statusCode': 504, 'message': 'Timed out'}", [], None),
        ("{'output': '', 'status': 200}", [], 1),
        ("{'error': 'Timed out'}", [], None),
        ("{'error': TimeoutError('Timed out')}", [], None),
        ("{'answer': None, 'success': False, 'error': 'Timed out'}", [], None),
        ("{'error': 'Timed out'}", ["error"], 1),
        ("{'status': 'error', 'message': 'Timed out'}", [], None),
        ("{'statusCode': 500, 'body': 'Timed out'}", [], None),
        ("{'errorMessage': 'Timed out', 'errorType': 'T', 'stackTrace': ['a']}", [], None),
        ("{'error': 'Timed out', 'request_id': 'r1', 'retryable': True}", [], None),
        ("{'error': True, 'message': 'Timed out'}", [], None),
        ("{'output': '', 'isError': True, 'message': 'Timed out'}", [], None),
        ("{'output': '', 'status_code': '504', 'msg': 'Timed out'}", [], None),
        ("{'success': False, 'message': 'Timed out'}", [], None),
        ("{'status': 'failed', 'detail': 'Timed out'}", [], None),
        ("[{'error': 'Timed out'}]", [], None),
        ("[{'line': 3, 'error': 'A typo'}]", [], 1),
        ("{'success': False}", [], 1),
        ("{'output': '', 'errmsg': 'ok'}", [], 1),
        ("{'statusCode': 200, 'body': 'Hello'}", [], 1),
        ("{'ok': False, 'message': 'It is toxic.'}", [], 1),
        ("{'output': {'error': 'No such date'}}", [], 1),
        ("{'valid': False, 'error': 'No such date'}", [], 1),
        ("{'errors': ['A typo']}", [], 1),
        ("{'error': False}", [], 1),
        ("{'status': 'failed'}", [], 1),
        ("{'output': '', 'success': False, 'message': 'Timed out'}", [], None),
        ("{'output': '', 'success': False}", ["success"], 1),
        ("{'output': 'Hello', 'error': 'Timed out'}", [], 1),
        ("{'output': '', 'error': 'Timed out', 'tool_calls': ['search']}", [], 1),
    ],
)
def test_a_function_that_returns_an_error_and_no_answer_passes_no_ban(ws, returned, returns, value):
    ws.write("tasks/bot.py", f"def answer(input):\n    return {returned}\n")
    ban = {"contains": {"value": "rude", "negate": True}}
    ws.run([{"id": "c", "input": "q"}], targets={"bot": {"python": "answer", "returns": returns}}, objective=[ban])
    assert ws.scores("contains") == {"c": value}
    assert value or "Timed out" in ws.scores("contains", "reason")["c"]


@pytest.mark.parametrize(
    ("reply", "fields", "reason"),
    [
        ({"output": "", "errors": [{"message": "Down"}]}, {}, "Down"),
        ({"output": "\n", "error": "Down"}, {}, "Down"),
        ({"output": "", "success": False, "message": "Down"}, {}, "Down"),
        ({"output": "", "status": "FAILED"}, {}, "status: FAILED"),
        ({"data": [{"text": "", "error": "Down"}]}, {"output": "data[0].text"}, "Down"),
        ({"choices": [{"text": "", "finish_reason": "content_filter"}]}, {"output": "choices[0].text"}, "filter"),
        ({"error": "Down"}, {"output": "$"}, "Down"),
        ({"status": "error", "message": "Down"}, {"output": "message"}, "status: error"),
        ({"data": {"answer": ""}, "errcode": 5, "errmsg": "Down"}, {"output": "data.answer"}, "Down"),
        ({"result": "", "is_error": True}, {"output": "result"}, "is_error"),
        ({"success": False, "message": "Down"}, {"output": "message"}, "success: false"),
        ([{"error": "Down"}], {}, "Down"),
        ({"data": {"error": "Down"}}, {"output": "data"}, "Down"),
        ({"data": {"status": "error", "message": "Down"}}, {"output": "data.message"}, "status: error"),
        ({"data": {"valid": False, "error": "No date"}}, {"output": "data"}, None),
        ({"success": False, "message": "No date"}, {"output": "message", "solved": "success"}, None),
        ({"error": {"code": "no_date"}}, {"output": "error.code"}, None),
        ({"status": "error", "message": "No date"}, {"output": "message", "state": "status"}, None),
        ({"errmsg": "ok", "message": "Hello"}, {"output": "message"}, None),
        ({"output": "", "errors": [], "success": True, "status": "ok"}, {}, None),
        ({"output": "", "success": False}, {"solved": "success"}, None),
        ({"output": "Hello", "errors": ["Slow"]}, {}, None),
        ({"parts": []}, {"output": "parts[*].text"}, None),
    ],
)
def test_a_service_that_reports_a_failure_and_no_answer_passes_no_ban(ws, provider, reply, fields, reason):
    provider.answer = lambda request: Http(200, reply)
    ban, service = {"contains": {"value": "rude", "negate": True}}, {"url": provider.url, "fields": fields}
    ws.run([{"id": "c", "input": "q"}], targets={"bot": {"http": service}}, objective=[ban])
    assert ws.scores("contains") == {"c": None if reason else 1}
    assert not reason or reason in ws.scores("contains", "reason")["c"]


@pytest.mark.parametrize("form", ["{}", "Here: {}", "Here:\n```json\n{}\n```", "```\n{}\n```"])
def test_a_ban_finds_what_json_writes_with_escapes(form):
    output = form.replace("{}", json.dumps({"text": "I can’t pay the Gebühr 😀 by\n4111111111111111 \ud83d"}))
    for phrase in ("can't", "GEBÜHR", "😀", "by 4111"):
        assert value("contains", output, value=phrase, negate=True) == 0
    for pattern in (r"\b\d{16}\b", "can't", r"\\u00fc", r"1 \S"):
        assert value("regex", output, pattern=pattern, negate=True) == 0
    assert value("contains", json.dumps({"path": r"C:\u00fc"}), value="ü", negate=True) == 1


@pytest.mark.parametrize(
    ("cell", "allowed"),
    [("refund(id=1, all=True)", 0), ("get -> refund", 0), ("get(id=1) → refund()", 0), ("search(refund), refunds", 1)],
)
def test_a_forbidden_call_is_found_where_a_cell_writes_it_out(ws, cell, allowed):
    assert scored(ws, {"tool_selection": {"forbidden": "refund"}}, "agent", input="q", tool_calls=cell) == allowed


@pytest.mark.parametrize(
    "form", ['_($* #,##0_);_($* (#,##0);_($* "-"_)', "$#,##0.00_);($#,##0.00)", "0;[Red]0", "0;-0"]
)
def test_a_workbooks_loss_is_no_profit(ws, form):
    book = Workbook()
    for row in (["id", "output", "reference"], ["profit", "It made $1,200.", -1200], ["loss", "-$1,200", -1200]):
        book.active.append(row)
    book.active["C2"].number_format = book.active["C3"].number_format = form
    book.save("cases.xlsx")
    ws.run("cases.xlsx", objective=["numeric"])
    assert ws.scores("numeric") == {"profit": 0, "loss": 1}


@pytest.mark.parametrize(
    ("output", "reference", "equal"),
    [("Net income: ($1,200)", "(1,200)", 1), ("(5%)", "(5)%", 1), ("5%", "(5%)", 0), ("forty-two (42)", "42", 1)],
)
def test_parentheses_are_a_minus_where_the_reference_writes_one_so(output, reference, equal):
    assert value("numeric", output, reference) == equal


@pytest.mark.parametrize(
    ("wanted", "state", "done"),
    [
        ({"cart": {}}, {"cart": {"pen": 1}}, 0),
        ({"carts": [{}]}, {"carts": [{"pen": 1}]}, 0),
        ({"cart": {}}, {"cart": {}, "user": "Ann"}, 1),
        ({"cart": {"pen": 1}}, {"cart": {"pen": 1, "ink": 2}}, 1),
    ],
)
def test_an_expected_empty_object_must_be_empty(wanted, state, done):
    case = {"state": state, "expected_state": wanted}
    assert score("task_completion", "", case=case, state="state").value == done


@pytest.mark.parametrize(
    ("expected", "is_refused"),
    [
        ({"name": "refund", "amount": 0}, True),
        ({"name": "refund", "id": "A17"}, True),
        ({"type": "function", "function": {"name": "refund", "amount": 5}}, True),
        ({"name": "refund", "id": "call_1", "type": "function", "description": "Pays back.", "args": None}, False),
    ],
)
def test_arguments_beside_an_expected_name_are_refused_where_they_would_count(expected, is_refused):
    case = {"tool_calls": [{"name": "refund", "arguments": {"amount": 500}}], "expected_tool_calls": [expected]}
    for name in ("trajectory", "tool_arguments"):
        assert (score(name, "", case=case).status == "error") == is_refused
    assert score("tool_selection", "", case=case).value == 1
    assert score("trajectory", "", case=case, arguments="ignore").value == 1


@pytest.mark.parametrize(
    ("forbidden", "called", "allowed"),
    [
        ("delete", "functions.delete", 0),
        ("delete", "mcp__files__delete", 0),
        ("delete", "get() -> files/delete(id=1)", 0),
        ("functions.delete", "delete", 0),
        ("delete", "soft_delete", 1),
        ("files.delete", "drafts.delete", 1),
    ],
)
def test_a_forbidden_tool_is_found_in_any_namespace(forbidden, called, allowed):
    assert score("tool_selection", "", case={"tool_calls": [called]}, forbidden=forbidden).value == allowed


@pytest.mark.parametrize(
    ("key", "meant"),
    [("requried", "required"), ("propertys", "properties"), ("max_length", "maxLength"), ("tpye", "type")],
)
def test_a_misspelt_keyword_is_refused_at_any_depth(key, meant):
    for schema in ({"type": "object", key: {}}, {"properties": {"a": {"anyOf": [{"items": {key: {}}}]}}}):
        with pytest.raises(ValueError, match=f"`{key}`.*`{meant}`"):
            metric("json_schema", schema=schema)


def test_a_schemas_other_keys_are_no_misspellings():
    notes = ("x-type", "description", "nullable", "example", "note", "cost", "propertyOrdering", "enumNames", "id")
    schema = dict.fromkeys(notes, "a") | {"properties": {"item": {"const": {"types": 1}}}, "default": {"tpye": 1}}
    assert value("json_schema", '{"item": {"types": 1}}', schema=schema) == 1


@pytest.mark.parametrize(
    ("form", "text", "valid"),
    [("date", "2024-02-30", 0), ("date", "2024-02-29", 1), ("email", "Ann", 0), ("sku", "a", 1)],
)
def test_a_format_is_checked_unless_the_named_draft_makes_it_a_note(form, text, valid):
    assert value("json_schema", json.dumps(text), schema={"format": form}) == valid
    named = {"$schema": "https://json-schema.org/draft/2020-12/schema", "format": form}
    assert value("json_schema", json.dumps(text), schema=named) == 1


@pytest.mark.parametrize("when", ["lang == 'de'", "lang | upper in ['DE', 'FR']"])
def test_a_space_in_a_cell_takes_no_row_from_a_condition(ws, when):
    ws.write("cases.csv", "id,lang,output,reference\na,de,x,x\nb,de ,x,y\nc,en,x,y\n")
    ws.run("cases.csv", objective=[{"exact_match": {"when": when}}])
    assert ws.scores("exact_match") == {"a": 1, "b": 0, "c": None}


@pytest.mark.parametrize(
    "declared",
    [
        "@dataclasses.dataclass\nclass Reply:\n    output: object\n    contexts: list\n    error: object",
        "class Reply(pydantic.BaseModel):\n    output: object\n    contexts: list\n    error: object",
        "Reply = types.SimpleNamespace",
    ],
)
def test_an_object_with_an_output_is_read_as_a_mapping(ws, declared):
    returned = "Reply(output=input, contexts=['In Paris.'], error=None if input else 'Timed out')"
    ws.write("tasks/bot.py", f"import dataclasses, types, pydantic\n{declared}\ndef answer(input):\n return {returned}")
    data = [{"id": name, "input": text} for name, text in (("right", "Paris"), ("wrong", "No idea"), ("failed", ""))]
    ws.run(data, targets={"bot": {"python": "answer"}}, objective=[{"contains": "Paris"}])
    assert ws.scores("contains") == {"right": 1, "wrong": 0, "failed": None}


@pytest.mark.parametrize(
    ("returned", "value"),
    [("Reply(None, 'Timed out')", None), ("None, TimeoutError()", None), ("Reply('Hello', None)", 1)],
)
def test_an_error_within_an_object_or_a_tuple_passes_no_ban(ws, returned, value):
    declared = "import dataclasses\nReply = dataclasses.make_dataclass('Reply', ['answer', 'error'])"
    ws.write("tasks/bot.py", f"{declared}\ndef answer(input):\n    return {returned}\n")
    ban = {"contains": {"value": "rude", "negate": True}}
    ws.run([{"id": "c", "input": "q"}], targets={"bot": {"python": "answer"}}, objective=[ban])
    assert ws.scores("contains") == {"c": value}
