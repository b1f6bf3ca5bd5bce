"""Which cases a metric scores, and what its gates make of that."""

import pytest
from support.workspace import rows


def gate(ws, data, metric=None, **rule):
    run = ws.run(data, objective=[{"exact_match": metric}], gates=[{"metric": "exact_match", **rule}])
    return run.status, run.gates[0].reason


@pytest.mark.parametrize(
    ("rule", "status"), [({"min": 0.9}, "passed"), ({"min": 0.91}, "failed"), ({"max": 0.89}, "failed")]
)
def test_thresholds_include_their_value(ws, rule, status):
    assert gate(ws, rows(10, wrong=[0]), **rule)[0] == status


@pytest.mark.parametrize("rule", [{"min": 0}, {"max": 1}])
def test_a_gate_never_passes_on_nothing(ws, rule):
    assert gate(ws, rows(3), {"when": "false"}, **rule) == ("failed", "Nothing was scored.")


def test_gaps_in_the_data_fail_a_gate_but_chosen_skips_do_not(ws):
    data = [row | {"reference": None} if i < 2 else row for i, row in enumerate(rows(10))]
    assert gate(ws, data, min=0.5) == (
        "failed",
        "2 of 10 cases have no score, over `max_skipped` (10%): 2 with nothing to score.",
    )
    assert gate(ws, data, min=0.5, max_skipped=0.2)[0] == "passed"
    assert gate(ws, rows(100), {"sample": 0.2}, min=0.5)[0] == "passed"


def test_a_blank_answer_is_scored_and_a_blank_reference_is_not(ws):
    data = [
        {"id": "none", "output": None, "reference": "a"},
        {"id": "absent", "reference": "a"},
        {"id": "gap", "output": "a", "reference": " "},
    ]
    ws.run(data, objective=["exact_match"])
    assert ws.scores("exact_match") == {"none": 0, "absent": 0, "gap": None}


def test_a_sample_is_the_same_in_any_order(ws):
    def sampled(data):
        ws.run(data, objective=[{"exact_match": {"sample": 0.3}}])
        return {case for case, value in ws.scores("exact_match").items() if value is not None}

    assert sampled(rows(100)) == sampled(rows(100)[::-1])
    assert 15 < ws.last.results[0].scored < 45


def test_fields_and_templated_options(ws):
    data = [{"id": how, "how": how, "Answer A": "The cat!", "gold": "cat"} for how in ("squad", "none", "odd")]
    options = {"normalize": "{{ how }}", "fields": {"output": "Answer A"}}
    ws.run({"rows": data, "fields": {"reference": "gold"}}, objective=[{"exact_match": options}])
    assert ws.scores("exact_match") == {"squad": 1, "none": 0, "odd": None}
    assert "the option `normalize`" in ws.scores("exact_match", "reason")["odd"]


def test_trials_are_averaged_within_a_case(ws):
    data = [{"id": "a", "trial": t, "output": "x", "reference": "x"} for t in range(3)] + rows(1, wrong=[0])
    assert ws.run(data, objective=["exact_match"]).results[0].value == 0.5
