"""What a user's function returns counts as it was then, whatever the function does with it later."""

import pytest


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_an_agent_may_clear_the_calls_and_the_state_that_it_returned(ws, kind):
    code = f"""
        CALLS, ORDERS = [], {{}}
        {kind} agent(input):
            CALLS.clear()
            ORDERS.clear()
            CALLS.append({{"name": "look_up" if input == "19" else "delete_order"}})
            ORDERS["last"] = input
            return {{"output": "Done.", "tool_calls": CALLS, "state": ORDERS}}
        """
    ws.write("tasks/bot.py", code)
    run = ws.run(
        [{"input": str(number), "expected_state": {"last": str(number)}} for number in range(20)],
        targets={"bot": {"python": "agent", "returns": ["state"], "concurrency": 1}},
        agent=[{"tool_selection": {"forbidden": ["delete_order"]}}, {"task_completion": {"state": "state"}}],
    )
    assert [result.value for result in run.results] == [0.05, 1]


def test_a_metric_may_clear_the_list_in_its_details(ws):
    ws.write(
        "tasks/own.py",
        "FOUND = []\ndef words(output):\n    FOUND[:] = output.split()\n    return {'value': 1, 'found': FOUND}\n",
    )
    ws.run([{"id": "first", "output": "a b"}, {"id": "second", "output": "c"}], objective=["words"])
    assert ws.audit("words", "first")["details"] == {"found": ["a", "b"]}
