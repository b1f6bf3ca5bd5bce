"""A check that is written in a usual way, and would find nothing, either works as it was meant or is refused."""

import pytest
from support.scoring import value
from support.workspace import rows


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
