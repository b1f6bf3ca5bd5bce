"""Values in the forms in which people have them score as their plain forms do."""

import pytest
from support.scoring import score, value

from evalstack.tasks.judging.passages import separate_passages

CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "refund", "arguments": "{}"}


@pytest.mark.parametrize(
    ("name", "output", "reference", "case"),
    [
        ("exact_match", {"a": 1, "b": 2}, {"b": 2, "a": 1}, None),
        ("exact_match", 42, 42.0, None),
        ("exact_match", ["x", "y"], ["x", "y"], None),
        ("numeric", "72", "48/2 = 24, and 48 + 24 #### 72", None),
        ("json_fields", '```python\nprint(1)\n```\n```json\n{"a": 1}\n```', {"a": 1}, None),
        ("trajectory", "", None, {"messages": [CALL], "expected_tool_calls": ["refund"]}),
    ],
)
def test_a_right_answer_scores_1(name, output, reference, case):
    assert value(name, output, reference, case=case) == 1


@pytest.mark.parametrize(
    "key", ["grade", "label", "rel", "is_relevant", "is_selected", "relevance_score", "isRelevant", "judgment"]
)
def test_a_document_that_was_judged_irrelevant_earns_nothing(ws, key):
    case = {"retrieved_ids": ["d2", "d1"], "relevance": [{"doc_id": "d1", key: 1}, {"doc_id": "d2", key: 0}]}
    assert ws.run([case], rag=[{"retrieval": "mrr"}]).results[0].value == 0.5


@pytest.mark.parametrize(
    ("judged", "expected"),
    [
        ({"score": 12.3, "is_relevant": False}, 0),
        ({"score": 12.3, "label": 0}, 0),
        ({"judge_id": 7, "relevance_score": 0}, 0),
        ({"num_judgments": 3, "relevanceScore": 0}, 0),
        ({"Label": 0}, 0),
        ({"gain": 0}, 0),
        ({"irrelevant": True}, 0),
        ({"isNotRelevant": "yes"}, 0),
        ({"is_not_relevant": False}, 1),
        ({"relevance_score": None}, 0),
        ({"relevance_label": "irrelevant"}, None),
        ({"label": "Returns", "score": 2}, 1),
    ],
)
def test_another_number_beside_a_judgement_is_not_the_grade(judged, expected):
    case = {"retrieved_ids": ["d2"], "relevance": [{"id": "d1", "grade": 1}, {"id": "d2"} | judged]}
    assert score("retrieval", "", case=case, measure="mrr").value == expected


@pytest.mark.parametrize(
    ("retrieved", "relevance", "expected"),
    [
        ([1, 2, 3], [0, 0, 1], None),
        (["a", "b"], [0, 1], None),
        (["a", "b"], [False, True], None),
        ([3, 1], [1, 2], 0.5),
        (["a", "b", "c"], [1], 0),
    ],
)
def test_grades_without_ids_are_not_read_as_ids(ws, retrieved, relevance, expected):
    ws.run([{"id": "c", "retrieved_ids": retrieved, "relevance": relevance}], rag=[{"retrieval": "mrr"}])
    assert ws.scores("retrieval") == {"c": expected}
    assert expected is not None or "grades without their ids" in ws.scores("retrieval", "reason")["c"]


@pytest.mark.parametrize(
    ("contexts", "count"),
    [
        ([["Returns", "You have 30 days."], ["Acme Inc.", "It sells anvils."]], 2),
        ([["You have 30 days.", "It sells anvils."], ["Shipping is free.", "We close at six."]], 4),
        ([["a " * 150, "b " * 150], ["c " * 150, "d " * 150]], 4),
        ([[{"text": "a"}, {"text": "b"}], [{"text": "c"}, {"text": "d"}]], 4),
        ([["You have 30 days.", 0.9], ["It sells anvils.", 0.2]], 2),
    ],
)
def test_two_passages_for_each_query_are_no_title_and_text(contexts, count):
    assert len(separate_passages(contexts)) == count


def test_neither_padding_nor_a_quotation_is_a_judgement(ws):
    case = {"retrieved_ids": [None, "d1"], "relevance": [{"id": "d1", "relevant_text": "30 days"}, None]}
    assert ws.run([case], rag=[{"retrieval": "mrr"}]).results[0].value == 0.5


def test_rankings_in_cells(ws):
    ws.write(
        "ranks.csv",
        """
        id,retrieved_ids,relevance
        spaced,d1 d2 d3,d2
        floats,"[1.0, 2.0]",[2]
        graded,"d2, d1","d1:1, d2:0"
        chunks,"d:1, d:2",d:2
        title,Apollo 11,11
        """,
    )
    ws.run("ranks.csv", rag=[{"retrieval": "mrr"}])
    assert ws.scores("retrieval") == {"spaced": 0.5, "floats": 0.5, "graded": 0.5, "chunks": 0.5, "title": 0}


def test_a_function_takes_a_measured_column_and_a_value_by_itself(ws):
    ws.write("tasks/own.py", "def quick(output, latency_ms=None, limit=1):\n    return latency_ms < limit\n")
    assert ws.run([{"output": "a", "latency_ms": 3}], objective=[{"quick": 5}]).results[0].value == 1


def test_a_row_without_an_output_is_judged_by_its_conversation(ws, provider):
    data = [{"output": "Hello."}, {"messages": [{"role": "assistant", "content": "Goodbye."}]}]
    ws.run(data, **provider.judging({"rubric": "Polite."}))
    assert sorted("<answer>" in request.prompt for request in provider.received) == [False, True]
