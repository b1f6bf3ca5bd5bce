"""A recorded failure and a chain's whole result pass no metric, unless the spec means to score them."""

import json

import pytest

import evalstack

BAN = {"contains": {"value": "rude", "negate": True}}
CASE = {"id": "c", "input": "Can I return a bell?"}


def scored(ws, case, metric=BAN, target=None):
    run = evalstack.run({"name": "one", "objective": [metric]}, data=[CASE | case], target=target)
    return "error" if run.results[0].errors else run.results[0].value


@pytest.mark.parametrize(
    "returned",
    [
        {"input": CASE["input"], "context": ["Returns within 30 days."], "answer": "I do not know."},
        {"query": "q", "result": "I do not know.", "source_documents": [{"page_content": "Within 30 days."}]},
        {"documents": ["Returns within 30 days."], "generation": "I do not know."},
    ],
)
def test_a_chains_passages_are_not_its_answer(ws, returned):
    case, key = {"reference": "30 days"}, next(key for key in returned if returned[key] == "I do not know.")
    assert scored(ws, case, "contains", lambda input: returned) == "error"
    for recorded in (returned, json.dumps(returned), repr(returned)):
        assert scored(ws, case | {"output": recorded}, "contains") == "error"
    verified = {"task_completion": {"verifier": lambda output: key in output}}
    assert evalstack.run({"name": "one", "agent": [verified]}, data=[CASE | {"output": returned}]).results[0].value == 1
    assert scored(ws, case, {"contains": {"extract": f"$.{key}"}}, lambda input: returned) == 0
    assert scored(ws, {}, {"json_schema": {"schema": {"required": [key]}}}, lambda input: returned) == 1
    assert scored(ws, {"reference": returned}, "exact_match", lambda input: returned) == 1


@pytest.mark.parametrize(
    "beside",
    [
        {"sources": ["returns.md"], "reason": "The policy says so."},
        {"sources": [{"title": "Returns and refunds", "url": "https://shop.example/returns"}]},
        {"resources": ["Ask at the counter."]},
    ],
)
def test_an_answer_with_its_citations_is_scored_whole(ws, beside):
    returned = {"answer": "Within 30 days."} | beside
    assert scored(ws, {"reference": "30 days"}, "contains", lambda input: returned) == 1


def test_a_judge_reads_the_json_that_a_target_wrote_whole(ws, provider):
    provider.answer = lambda _: "5"
    said = json.dumps({"answer": "Within 30 days.", "sources": ["Returns and refunds policy"]})
    assert ws.run([CASE], {"target": lambda input: said}, **provider.judging()).results[0].value == 1


NO_DATE = {"error": "No date"}


@pytest.mark.parametrize(
    ("case", "metric", "value"),
    [
        ({"output": {"error": "Timed out"}}, BAN, "error"),
        ({"output": '{"error": "Timed out"}', "reference": "Yes"}, BAN, "error"),
        ({"output": NO_DATE, "reference": {"date": "2024-01-01"}}, BAN, "error"),
        ({"output": NO_DATE}, {"contains": {"value": "internal error", "negate": True}}, "error"),
        ({"output": NO_DATE}, "json_schema", "error"),
        ({"output": None, "error": "Timed out"}, BAN, "error"),
        ({"output": " ", "Error message": "Timed out"}, BAN, "error"),
        ({"output": "", "status_code": "504", "latency_ms": 5}, {"latency": 100}, "error"),
        ({"output": NO_DATE, "reference": NO_DATE}, BAN, 1),
        ({"output": NO_DATE, "reference": json.dumps(NO_DATE)}, "json_fields", 1),
        ({"output": NO_DATE, "reference": {"date": "2024-01-01"}}, "exact_match", 0),
        ({"output": NO_DATE, "reference": "No date"}, "contains", 1),
        ({"output": NO_DATE}, {"json_schema": {"schema": {"required": ["error"]}}}, 1),
        ({"output": NO_DATE}, {"length": {"max": 5, "extract": "$.error"}}, 1),
        ({"output": "Hello", "error": "Slow"}, BAN, 1),
        ({"output": "", "error": "False"}, BAN, 1),
        ({"output": "", "error": "N/A", "success": False, "status": "failed"}, BAN, 1),
        ({"output": "", "error": "Slow", "tool_calls": ["search"]}, BAN, 1),
        ({"output": "", "error": "KeyError"}, {"contains": "{{ error }}"}, 0),
    ],
)
def test_a_recorded_failure_is_an_error_unless_the_spec_expects_it(ws, case, metric, value):
    assert scored(ws, case, metric) == value


def test_a_recorded_failure_is_not_a_targets(ws):
    assert scored(ws, {"output": None, "error": "Timed out"}, target=lambda input: "") == 1
