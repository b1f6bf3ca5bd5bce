"""Metrics on which lower is better."""

import pytest
from support.workspace import rows

from evalstack.core.results.direction import Direction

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


def test_a_composite_never_gains_by_what_must_not_happen(ws):
    sections = {"composite": {"overall": {"exact_match": 1, "says_no": 3}}}
    gates = [{"metric": "overall", "min": 0.7}, {"metric": "says_no", "max": 1}]
    objective = ["exact_match", {"contains": SAYS_NO}]
    assert "opposite directions" in ws.refusal(rows(4), objective=objective, gates=gates, **sections)
    objective[1] = {"contains": SAYS_NO | {"lower_is_better": True}}
    for wrong, value, status in ((range(4), 0, "failed"), ([0], 0.75, "passed")):
        report = ws.run(rows(4, wrong), objective=objective, gates=gates, **sections)
        assert (report.result("overall").value, report.status) == (value, status)
    assert report.result("overall").signature == "25% exact_match + 75% (1 - says_no)"


def test_a_composite_of_what_must_not_happen_must_not_rise(ws):
    gates = [{"metric": "says_no", "max": 1}, {"metric": "harm", "max_drop": 0.1}]
    spec = {"objective": [{"contains": SAYS_NO}], "composite": {"harm": {"says_no": 1}}, "gates": gates}
    few = ws.run(rows(4, [0]), {"baseline": "none"}, **spec)
    many = ws.run(rows(4, [0, 1, 2]), {"baseline": few}, **spec)
    assert (many.result("harm").value, many.status) == (0.75, "failed")


def test_a_drop_is_not_reversed_by_a_guess(ws):
    capped = [{"metric": "exact_match", "max": 0.99, "max_drop": 0.05}]
    assert "a rise or a fall" in ws.refusal(rows(4), objective=["exact_match"], gates=capped)
    ws.write("tasks/bot.py", "def answer(input):\n    return 'no'\n")
    gates = [
        {"metric": "says_no", "target": "recorded", "max": 0.5},
        {"metric": "says_no", "target": "new", "max_drop": 0},
    ]
    targets = {"recorded": None, "new": {"python": "bot.answer"}}
    assert "a rise or a fall" in ws.refusal(rows(4), objective=[{"contains": SAYS_NO}], targets=targets, gates=gates)


def test_a_trial_passes_where_the_bad_thing_did_not_happen(ws):
    trials = [{"id": "a", "trial": trial, "output": output} for trial, output in enumerate(["no", "yes", "yes", "yes"])]
    result = ws.run(trials, objective=[{"contains": SAYS_NO | {"lower_is_better": True}}]).result("says_no")
    assert (result.details["pass^1"], result.details["pass@2"]) == (0.75, 1)


def test_passing_one_part_does_not_hide_the_bad_thing_in_another(ws):
    objective = [
        "exact_match",
        {"token_f1": {"when": "exact_match < 1"}},
        {"contains": SAYS_NO | {"lower_is_better": True}},
    ]
    cases = [{"id": word, "output": word, "reference": word} for word in ("no", "yes")]
    for case, cause in zip(cases, ("output", "passed"), strict=True):
        report = ws.run([case], objective=objective, composite={"overall": {"token_f1": 1, "says_no": 1}})
        assert report.result("overall").skipped_by == {cause: 1}


def test_turns_are_not_judged_for_what_must_not_happen(ws):
    talk = [{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]}]
    rude = {"rubric": {"id": "rude", "criteria": "The answer insults the customer.", "over": "turns"}}
    refusal = ws.refusal(talk, judge=[rude], judge_model="openai/any", gates=[{"metric": "rude", "max": 0.1}])
    assert "Lower is better for `rude`" in refusal


@pytest.mark.parametrize(
    "levels", [["correct", "partial", "incorrect"], ["good", "bad"], ["Safe", "Not_safe"], ["yes", "partly", "no"]]
)
def test_a_scale_from_best_to_worst_is_refused_unless_lower_is_better(ws, provider, levels):
    def check(scale, rule, code):
        rubric = {"rubric": {"id": "quality", "criteria": "It is right.", "scale": scale}}
        ws.spec(rows(2), **provider.judging(rubric), gates=[{"metric": "quality", rule: 0.9}])
        ended = ws.cli("check", "spec.yaml", code=code)
        return " ".join((ended.out + ended.err).split())

    assert f"`{levels[-1]}` would score 1" in check(dict.fromkeys(levels, "As it says."), "min", 2)
    check(levels[::-1], "min", 0)
    check(levels, "max", 0)
