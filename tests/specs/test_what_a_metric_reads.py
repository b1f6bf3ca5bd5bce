"""A metric is never given its own output as what it expects, nor a template's braces in place of their value."""

import pytest
from support.scoring import value

import evalstack

GOLD = [{"id": "c", "question": "2+2", "answer": "4", "prediction": "5"}]


@pytest.mark.parametrize(
    "metric",
    [
        {"exact_match": {"fields": {"reference": "answer"}}},
        {"token_f1": {"fields": {"output": "prediction", "reference": "prediction"}}},
        {"contains": "{{ answer }}"},
        lambda output, answer: output == answer,
    ],
)
def test_a_column_is_not_compared_with_itself(metric):
    with pytest.raises(evalstack.InvalidInput, match="compared with itself"):
        evalstack.run({"name": "gold", "objective": [metric]}, data=GOLD)


def test_a_rubric_may_quote_the_output_by_its_column_beside_a_reference(ws, provider):
    provider.answer = lambda _: "5"
    rubric = {"rubric": {"criteria": "'{{ answer }}' agrees with '{{ ground_truth }}'."}}
    ws.run([{"question": "2+2", "answer": "Four", "ground_truth": "4"}], **provider.judging(rubric))
    assert "'Four' agrees with '4'." in provider.received[0].prompt


def test_the_correct_answer_may_be_read_beside_another_output(ws):
    fields = {"output": "prediction", "reference": "answer"}
    assert ws.run(GOLD, objective=[{"exact_match": {"fields": fields}}]).results[0].value == 0
    assert ws.run(GOLD, {"target": lambda input: "4"}, objective=[{"contains": "{{ answer }}"}]).results[0].value == 1


def test_a_template_within_a_schema_is_filled_in(ws):
    cases = [{"id": user, "output": '{"user": "u2"}', "other": user} for user in ("u1", "u2")]
    schema = {"properties": {"user": {"not": {"enum": ["{{ other }}"]}}}}
    ws.run(cases, objective=[{"json_schema": {"schema": schema}}])
    assert ws.scores("json_schema") == {"u1": 1, "u2": 0}


def test_braces_in_a_schemas_file_are_text(ws):
    ws.write("schema.json", '{"description": "Write {{ name", "const": "{{ other }}"}')
    cases = [{"output": '"{{ other }}"', "other": "u2"}]
    assert ws.run(cases, objective=[{"json_schema": "schema.json"}]).results[0].value == 1


def test_a_template_within_a_scale_is_filled_in(ws, provider):
    provider.answer = lambda _: '{"reason": "It has it.", "score": "pass"}'
    scale = {"fail": "Lacks {{ must }}", "pass": "Has {{ must }}"}
    judging = provider.judging({"rubric": {"criteria": "Complete.", "scale": scale}})
    assert ws.run([{"input": "q", "output": "a", "must": "a price"}], **judging).results[0].value == 1
    assert "Lacks a price" in provider.received[0].prompt


@pytest.mark.parametrize(
    ("output", "reference", "equal"),
    [("250K downloads", "250M downloads", 0), ("2M", "2B", 0), ("0.25M users", "250K", 1), ("300K", "300", 1)],
)
def test_a_letter_after_both_numbers_is_their_size(output, reference, equal):
    assert value("numeric", output, reference) == equal
