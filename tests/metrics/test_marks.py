"""A metric's marks on an agent's calls never go against its score."""

import random

import pytest

from evalstack.tasks.metrics.agent import ToolArguments, ToolSelection, Trajectory

METRICS = [
    *(Trajectory(order=order, ignore_keys=["at"]) for order in ("strict", "in_order", "any")),
    Trajectory(arguments="ignore"),
    ToolSelection(),
    ToolSelection(forbidden=["c"]),
    ToolArguments(),
]


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.signature())
def test_a_call_is_marked_wrong_just_where_the_score_is_under_1(metric):
    draw = random.Random(0)

    def calls():
        return [
            {"name": draw.choice("aabc"), "arguments": {"id": draw.randrange(2), "at": draw.randrange(2)}}
            for _ in range(draw.randrange(4))
        ]

    cases = [{"tool_calls": calls(), "expected_tool_calls": calls()} for _ in range(300)]
    for case, score in zip(cases, metric.score_all(cases), strict=True):
        if score.status == "scored":
            assert any(mark.tone == "wrong" for mark in metric.marks(case)) == (score.value < 1), case
