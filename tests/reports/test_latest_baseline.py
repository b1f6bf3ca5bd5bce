"""As a baseline, `latest` is never a run that passed only for want of the gate."""

import pytest
from support.workspace import rows

from evalstack import InvalidInput

OBJECTIVE = ["exact_match", "contains"]
NO_DROP = [{"metric": "exact_match", "max_drop": 0.02}]
LATEST = {"baseline": "latest"}


@pytest.mark.parametrize("first", [[], NO_DROP])
@pytest.mark.parametrize("other", [[], [{"metric": "exact_match", "min": 0}], [{"metric": "contains", "max_drop": 1}]])
def test_a_run_without_the_gate_hides_no_drop(ws, first, other):
    good, bad = rows(20), rows(20, wrong=range(10))
    ws.run(good, {"baseline": "none"}, objective=OBJECTIVE, gates=first)
    for gates, status in ((NO_DROP, "failed"), (other, "passed"), (NO_DROP, "failed")):
        assert ws.run(bad, LATEST, objective=OBJECTIVE, gates=gates).status == status
    assert ws.run(good, LATEST, objective=OBJECTIVE, gates=NO_DROP).status == "passed"


def test_the_newest_run_before_the_gate_counts_and_so_does_a_new_baseline(ws):
    for wrong in (0, 5):
        ws.run(rows(20, range(wrong)), objective=OBJECTIVE)
    for wrong, options in ((5, LATEST), (10, {"baseline": "none"}), (10, LATEST)):
        assert ws.run(rows(20, range(wrong)), options, objective=OBJECTIVE, gates=NO_DROP).status == "passed"


def test_a_run_without_a_target_hides_no_drop_of_that_target(ws):
    ws.write("tasks/bots.py", "def right(input): return 'yes'\ndef wrong(input): return 'no'")
    right, wrong = {"python": "bots.right"}, {"python": "bots.wrong"}
    cases = [{"input": f"q{number}", "reference": "yes"} for number in range(20)]

    def run(baseline, **targets):
        return ws.run(cases, {"baseline": baseline}, targets=targets, objective=["exact_match"], gates=NO_DROP)

    run("none", weak=wrong)
    both = run("latest", weak=wrong, strong=right)
    assert both.status == run("latest", weak=wrong).status == "passed"
    with pytest.raises(InvalidInput, match=f"only the target `weak`.*{both.run} has `strong`"):
        run("latest", weak=wrong, strong=wrong)
    assert run(both.run, weak=wrong, strong=wrong).status == "failed"
    assert run("latest:weak", weak=wrong, strong=wrong).status == "passed"
