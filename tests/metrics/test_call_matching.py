"""The pairing of tool calls equals a search of all pairings, and serves thousands of calls."""

from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.scoring import score

from evalstack.core.messages import ToolCall
from evalstack.tasks.agents.call_matching import Matching
from evalstack.tasks.text.values import same, within

KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.sampled_from([1, 1.0, True, "1", None, 2]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=3,
)
ARGUMENTS = st.dictionaries(KEYS, st.sampled_from([1, 2]) | VALUES)
CALLS = st.lists(ARGUMENTS, min_size=3, max_size=3)


def plain_worth(wanted, made, arguments, by_share):
    compare = same if arguments == "exact" else within
    if not by_share:
        return float(compare(wanted, made))
    keys = wanted | made if arguments == "exact" else wanted
    right = sum(key in wanted and key in made and compare(wanted[key], made[key]) for key in keys)
    return right / len(keys) if keys else 1


@given(CALLS, CALLS, st.sampled_from(["exact", "subset"]), st.booleans())
def test_no_other_pairing_is_worth_more(expected, made, arguments, by_share):
    calls = ([ToolCall("find", each) for each in side] for side in (expected, made))
    pairs = Matching(arguments, by_share=by_share).pairs(*calls)
    for pair in pairs:
        assert pair.worth == pytest.approx(plain_worth(expected[pair.expected], made[pair.made], arguments, by_share))
    best = max(
        sum(plain_worth(*pair, arguments, by_share) for pair in zip(expected, order, strict=True))
        for order in permutations(made)
    )
    assert sum(pair.worth for pair in pairs) == pytest.approx(best)
    assert sorted(pair.made for pair in pairs) == [0, 1, 2]


def scored(name, count, further, **options):
    expected = [{"name": "get", "arguments": {"id": at, "where": {"shelf": at % 7}}} for at in range(count)]
    made = [{"name": "get", "arguments": call["arguments"] | further} for call in reversed(expected)]
    return score(name, None, case={"tool_calls": made, "expected_tool_calls": expected}, **options)


def test_thousands_of_calls():
    assert scored("trajectory", 2000, {"page": 1}, order="any", arguments="subset").value == 1
    assert scored("tool_arguments", 2000, {"page": 1}).value == pytest.approx(2 / 3)
    assert scored("trajectory", 6000, {}, order="any").value == 1


def test_too_many_unequal_calls_are_refused():
    assert "5,000 of each can be paired" in scored("tool_arguments", 5001, {"page": 1}).reason
