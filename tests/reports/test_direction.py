"""Metrics on which lower is better."""

import pytest
from support.workspace import rows

from evalstack.core.direction import Direction

SAYS_NO = {"id": "says_no", "value": "no"}


@pytest.mark.parametrize(
    ("direction", "failing"),
    [
        (Direction(), [0, 0.5]),
        (Direction(pass_at=0.5), [0]),
        (Direction(lower_is_better=True), [0.5, 1]),
        (Direction(lower_is_better=True, pass_at=1), [1]),
    ],
)
def test_which_values_fail(direction, failing):
    assert [value for value in (0, 0.5, 1) if direction.fails(value)] == failing


def test_a_rise_of_a_capped_metric_is_worse_everywhere(ws):
    spec = {"objective": [{"contains": SAYS_NO}], "gates": [{"metric": "says_no", "max": 0.9, "max_drop": 0.05}]}
    few = ws.run(rows(20, [3]), {"baseline": "none"}, **spec).run
    many = ws.run(rows(20, range(3, 15)), {"baseline": few}, **spec).run
    shown = ws.cli("show", "--json").json
    assert [gate["passed"] for gate in shown["gates"]] == [True, False]
    assert [row["case_id"] for row in shown["worst"]] == ["c3", "c4", "c5"]
    assert ws.cli("compare", few, many, "--json").json["results"][0]["verdict"] == "worse"
    assert ws.cli("compare", many, few, "--json").json["results"][0]["verdict"] == "better"
    assert ws.run(rows(20), {"baseline": many}, **spec).status == "passed"


def test_the_option_outranks_the_gates(ws):
    ws.run(rows(4, [2]), objective=[{"contains": SAYS_NO | {"lower_is_better": True}}])
    assert [row["case_id"] for row in ws.cli("show", "--json").json["worst"]] == ["c2"]
    ws.run(
        rows(2, [1]),
        objective=[{"contains": SAYS_NO | {"lower_is_better": False}}],
        gates=[{"metric": "says_no", "max": 1}],
    )
    assert [row["case_id"] for row in ws.cli("show", "--json").json["worst"]] == ["c0"]
