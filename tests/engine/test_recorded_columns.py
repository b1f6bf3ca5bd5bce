"""A column of the data gives no figure under a target's name, with or without a gate."""

import evalstack

CASE = {"id": "c", "input": "Capital?", "output": "Paris", "reference": "Paris", "prediction": "Paris"}
OWN = """
def same(prediction, reference): return prediction == reference
def hard(level): return level > 1
def silent(): return "Rome"
def predicts(): return {"output": "Rome", "prediction": "Rome"}
"""
SILENT, PREDICTS = {"python": "silent"}, {"python": "predicts", "returns": "prediction"}


def figures(run, metric):
    return {result.target: result.value for result in run.results if result.metric == metric}


def test_only_a_target_that_gave_the_field_has_a_figure(ws):
    ws.write("tasks/own.py", OWN)
    run = ws.run(
        [CASE],
        targets={"recorded": None, "silent": SILENT, "predicts": PREDICTS},
        objective=["same", "exact_match"],
        composite={"overall": {"same": 1, "exact_match": 1}},
        gates=[{"metric": "same", "target": "recorded", "min": 1}],
    )
    assert run.status == "passed"
    assert figures(run, "same") == figures(run, "overall") == {"recorded": 1, "silent": None, "predicts": 0}
    compared = evalstack.compare("latest:predicts", "latest:silent").results
    assert {each.metric: each.difference for each in compared} == {"same": None, "exact_match": 0, "overall": None}


def test_a_metric_of_the_data_may_choose_the_cases_of_another(ws):
    ws.write("tasks/own.py", OWN)
    objective = ["hard", {"exact_match": {"when": "hard == 1"}}]
    run = ws.run([CASE | {"level": 2}], targets={"silent": SILENT}, objective=objective)
    assert [result.value for result in run.results] == [1, 0]


def test_the_passages_that_a_target_is_given_have_a_figure(ws):
    case = {"id": "c", "contexts": ["Paris"], "retrieved_ids": ["d1"], "relevance": ["d1"]}
    assert ws.run([case], {"target": lambda contexts: contexts[0]}, rag=["retrieval"]).results[0].value == 1
    assert ws.run(options={"target": lambda: "Rome"}).results[0].value is None
    assert "gave no `retrieved_ids`" in ws.scores("retrieval", "reason")["c"]


def test_rescoring_credits_no_target_with_a_recorded_column(ws):
    ws.write("tasks/own.py", OWN)
    ws.run([CASE], targets={"silent": SILENT, "predicts": PREDICTS}, objective=[{"exact_match": {"id": "same"}}])
    ws.run([CASE], targets={"silent": PREDICTS, "predicts": PREDICTS}, objective=["same"])
    compared = evalstack.compare("previous", "latest", rescore=True).results
    assert {each.target: each.difference for each in compared} == {"silent": None, "predicts": 0}
