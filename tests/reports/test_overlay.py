"""Nothing of a recorded answer counts as a target's."""

import pytest

import evalstack
from evalstack.core.overlay import with_output

CALL = {"name": "refund", "arguments": {}}
LOGGED = [{"role": "user", "content": "Refund it."}, {"role": "assistant", "tool_calls": [CALL]}]


def test_the_recorded_answer_goes_and_the_given_contexts_stay():
    case = {"input": "q", "contexts": ["c"], "output": "old", "tool_calls": [CALL], "latency_ms": 1, "trial": 0}
    assert with_output(case, {"output": "new"}, 2) == {"input": "q", "contexts": ["c"], "output": "new", "trial": 2}


@pytest.mark.parametrize("recorded", [{"tool_calls": [CALL]}, {"messages": LOGGED}])
def test_rescoring_credits_no_recorded_call_to_a_target(ws, recorded):
    ws.write("tasks/bot.py", "def bot(input):\n    return 'No.'\n")
    data = [{"id": "a", "input": "Refund it.", "expected_tool_calls": [CALL]} | recorded]
    first, second = (
        ws.run(data, targets={"bot": {"python": "bot"}}, agent=[{"trajectory": {"order": order}}])
        for order in ("strict", "any")
    )
    [result] = evalstack.compare(first, second, rescore=True).results
    assert (result.a, result.b, result.split.judge) == (0, 0, 0)
