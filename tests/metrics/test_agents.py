from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.claims import between, judge_claims
from support.provider import grade
from support.scoring import score

from evalstack.tasks.agents.trajectories import calls_made
from evalstack.tasks.text.values import within


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def scored(name, made, expected, extra=None, **options):
    return score(name, None, case={"tool_calls": made, "expected_tool_calls": expected, **(extra or {})}, **options)


def sent(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


OPENAI = [
    {"role": "user", "content": "Book it."},
    {"role": "assistant", "content": None, "tool_calls": [sent("1", "find", '{"q": 1}'), sent("2", "ping", "")]},
    {"role": "tool", "tool_call_id": "1", "content": "Seat 4 is free."},
    {"role": "tool", "tool_call_id": "2", "content": "pong"},
    {"role": "assistant", "tool_calls": [sent("1", "book", '{"seat": 4}')]},
    {"role": "tool", "tool_call_id": "1", "content": "Not: It is booked", "status": "error"},
    {"role": "assistant", "content": "Seat 4 is free. It is booked."},
]
ANTHROPIC = [
    {"role": "user", "content": [{"type": "text", "text": "Book it."}]},
    {
        "role": "assistant",
        "content": [
            {"type": "tool_use", "id": "1", "name": "find", "input": {"q": 1}},
            {"type": "tool_use", "id": "2", "name": "ping", "input": {}},
        ],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "Seat 4 is free."}]},
            {"type": "tool_result", "tool_use_id": "2", "content": "pong"},
        ],
    },
    {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "book", "input": {"seat": 4}}]},
    {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Not: It is booked", "is_error": True}],
    },
    {"role": "assistant", "content": [{"type": "text", "text": "Seat 4 is free. It is booked."}]},
]
A, B, C = call("a"), call("b"), call("c")


@pytest.mark.parametrize("messages", [OPENAI, ANTHROPIC], ids=["openai", "anthropic"])
def test_a_log_gives_its_calls_and_grounds_the_answer(ws, provider, messages):
    assert list(map(str, calls_made({"messages": messages}))) == ['find({"q":1})', "ping({})", 'book({"seat":4})']
    provider.answer = judge_claims
    assert (
        ws.run([{"messages": messages}], **provider.judging("tool_groundedness", layer="agent")).results[0].value == 0.5
    )
    sources = between("sources", provider.received[-1].prompt)
    assert sources.startswith("The user said: Book it.")
    assert sources.endswith('The tool call book({"seat":4}) failed with: Not: It is booked')


@pytest.mark.parametrize(
    ("made", "expected", "values"),
    [
        ([A, B], [A, B], "111"),
        ([A, C, B], [A, B], "011"),
        ([B, A], [A, B], "001"),
        ([A], [A, A], "000"),
        ([A], [], "011"),
        ([], [], "111"),
        (None, [A], "000"),
    ],
)
def test_orders(made, expected, values):
    assert (
        "".join(
            f"{scored('trajectory', made, expected, order=order).value:g}" for order in ("strict", "In order", "any")
        )
        == values
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('{"l": [1, 2], "n": 1.0}', 1),
        ({"n": True, "l": [1, 2]}, 0),
        ({"n": "1", "l": [1, 2]}, 0),
        ({"n": 1, "l": [2, 1]}, 0),
        ({"n": 1, "l": [1, 2], "x": None}, 0),
        ('{"n": ', 0),
    ],
)
def test_arguments_match_as_json(arguments, expected):
    assert scored("trajectory", [{"name": "f", "arguments": arguments}], [call("f", n=1, l=[1, 2])]).value == expected


def test_the_reason_names_the_first_fault():
    assert scored("trajectory", [A, C], [A, B], order="strict").reason == "Call 2 is c({}), where b({}) was expected."
    assert scored("trajectory", [B, A], [A, B]).reason == "Expected call 2, b({}), came before a."
    assert (
        scored("trajectory", [call("f", n=2)], [call("f", n=1)], order="any").reason
        == "Expected call 1, f, was made with other arguments: `n` is 2, not 1."
    )


CALLS = st.lists(st.dictionaries(st.sampled_from("xy"), st.integers(0, 1)).map(lambda a: call("f", **a)), max_size=4)


@given(CALLS, CALLS)
def test_partial_arguments_find_a_matching_wherever_there_is_one(made, expected):
    exists = any(all(map(within, expected, chosen)) for chosen in permutations(made, len(expected)))
    assert scored("trajectory", made, expected, order="any", arguments="subset").value == exists


def test_tool_selection():
    result = scored("tool_selection", [A, A, C], [A, "b"])
    assert (result.value, result.counts) == (pytest.approx(0.4), {"precision": 1 / 3, "recall": 0.5})
    assert scored("tool_selection", [], []).value == 1
    assert [scored("tool_selection", made, None, forbidden="c").value for made in ([A], [A, C])] == [1, 0]


def test_tool_arguments():
    made, expected = [call("f", a=2, b=2, at="now"), call("f", a=1, b=0), B], [call("f", a=1, b=1), call("f", a=2, b=2)]
    assert scored("tool_arguments", made, expected).value == pytest.approx((1 / 2 + 2 / 3) / 2)
    assert (
        scored("tool_arguments", made, expected, match="subset").value
        == scored("tool_arguments", made, expected, ignore_keys="at").value
        == 0.75
    )
    assert scored("tool_arguments", [B], expected).status == "skipped"


def test_efficiency():
    looping = scored("efficiency", [C, A, B, A, B, A, B, C], [A, B])
    assert looping.value == 0.25
    assert "It went 3 times round the loop a -> b. c was called 2 times" in looping.reason
    assert scored("efficiency", [], [A]).status == "skipped"
    assert scored("efficiency", [], [A], {"done": "TRUE"}, completed="done").value == 1


def test_efficiency_counts_no_failed_task_where_the_completion_has_an_id_of_its_own(ws):
    data = [{"id": won, "messages": OPENAI, "expected_tool_calls": ["find"], "won": won} for won in ("yes", "no")]
    ws.run(data, agent=["efficiency", {"task_completion": {"id": "done", "field": "won"}}])
    assert ws.scores("efficiency") == {"yes": pytest.approx(1 / 3), "no": None}


def test_completion_by_outcome_verifier_and_judge(ws, provider):
    ws.write("tasks/verify.py", "def booked(messages):\n    return len(messages) > 6, 'counted'")
    provider.answer = lambda request: grade("fail" if "[result of book, an error]" in request.prompt else "pass")
    data = [{"id": "a", "messages": OPENAI, "won": "Success"}, {"id": "b", "messages": OPENAI[:4], "won": "0"}]
    metrics = [
        {"task_completion": options}
        for options in ({"field": "won"}, {"id": "verified", "verifier": "booked"}, {"id": "judged"})
    ]
    ws.run(
        [row | {"expected_tool_calls": ["find"]} for row in data],
        **provider.judging(*metrics, "efficiency", layer="agent"),
    )
    assert ws.scores("task_completion") == ws.scores("verified") == {"a": 1, "b": 0}
    assert ws.scores("judged") == {"a": 0, "b": 1}
    assert ws.scores("efficiency") == {"a": pytest.approx(1 / 3), "b": None}
    assert ws.audit("judged", "a")["judge_version"]


def test_pass_rates_over_trials_within_a_cluster(ws):
    data = [
        {"id": f"{task}-{n}", "task": task, "trial": n, "won": n < wins}
        for task, wins in (("x", 4), ("y", 2), ("z", 0))
        for n in range(4)
    ]
    result = ws.run({"rows": data, "cluster": "task"}, agent=[{"task_completion": {"field": "won"}}]).results[0]
    assert [result.details[name] for name in ("pass^1", "pass^2", "pass^4", "pass@2")] == pytest.approx(
        [1 / 2, 7 / 18, 1 / 3, 11 / 18]
    )
    assert result.details_ci["pass^2"][0] < 7 / 18 < result.details_ci["pass^2"][1]


@pytest.mark.parametrize(("key", "outcome"), [("params", ("scored", 0)), ("with", ("error", None))])
def test_expected_arguments_under_another_key_do_not_match_everything(key, outcome):
    case = {"tool_calls": [{"name": "f", "arguments": {"x": 2}}], "expected_tool_calls": [{"name": "f", key: {"x": 1}}]}
    found = score("trajectory", "", case=case)
    assert (found.status, found.value) == outcome


def test_a_log_that_changes_in_place_is_read_again():
    log = [{"role": "assistant", "tool_calls": [{"name": "look_up"}]}]
    calls_made({"messages": log}).clear()
    log.append({"role": "assistant", "tool_calls": [{"name": "delete_all"}]})
    assert [call.name for call in calls_made({"messages": log})] == ["look_up", "delete_all"]
    assert [call.name for call in calls_made({"messages": log[:1]})] == ["look_up"]
