"""A gate forgives a choice among the data and a case that passed, and never the system's own failure."""

import pytest
from support.workspace import questions, rows

from evalstack.core.templating.conditions import can_hold

VALID = {"regex": {"id": "valid", "pattern": "^reply", "lower_is_better": False}}


def gated(metric, **rule):
    return [{"metric": metric, "min": 0.95} | rule]


def second(when, **options):
    return {"exact_match": {"id": "second", "when": when} | options}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("language == 'de' and valid == 1", False),
        ("valid == 1 and language == 'de'", False),
        ("language == 'de' or valid == 1", True),
        ("not (language == 'en' or valid)", False),
        ("{{ turns > 3 and valid }}", False),
        ("valid if language == 'de' else false", True),
        ("absent > 1 and valid", True),
    ],
)
def test_a_condition_with_an_open_name(condition, expected):
    assert can_hold(condition, {"language": "en", "turns": "2", "valid": 0}, ["valid"]) is expected


def test_each_way_to_leave_a_case_out_has_its_cause(ws):
    data = [row | {"language": "de" if i % 2 else "en"} for i, row in enumerate(rows(20, wrong=range(12)))]
    conditions = {
        "language == 'de'": {"when": 10},
        "valid == 1": {"output": 12},
        "output != 'no'": {"output": 12},
        "valid == 0": {"passed": 8},
        "0.2 < valid < 0.8": {"output": 12, "passed": 8},
        "language == 'de' and valid == 1": {"when": 10, "output": 6},
        "language == 'de' or valid == 1": {"output": 6},
        "language == 'de' and valid == 0": {"when": 10, "passed": 4},
        "m1 == 1": {"output": 12},
        "language == 'de' and m1 == 1": {"when": 10, "output": 6},
        "m3 == 0": {"passed": 8},
        "asks == 1": {"when": 9},
        "refused == 0": {"output": 12},
    }
    asks = {"contains": {"id": "asks", "value": "Question 1", "fields": {"output": "input"}}}
    refused = {"regex": {"id": "refused", "pattern": "^no"}}
    metrics = [second(when, id=f"m{at}") for at, when in enumerate(conditions)]
    run = ws.run(data, objective=[VALID, asks, refused, *metrics], gates=[{"metric": "refused", "max": 1}])
    assert {result.when: result.skipped_by for result in run.results if result.when} == conditions


def test_broken_outputs_do_not_leave_a_gate_one_case(ws):
    sections = {"objective": [VALID, second("valid == 1")], "composite": {"overall": {"valid": 1, "second": 1}}}
    gates = [
        *gated("second"),
        *gated("overall"),
        {"metric": "second", "min_trials": 1},
        *gated("second", max_skipped=1),
    ]
    run = ws.run(rows(200, wrong=range(199)), **sections, gates=gates)
    assert [gate.passed for gate in run.gates] == [False, False, False, True]
    assert run.gates[0].reason == (
        "199 of 200 cases have no score, over `max_skipped` (10%): 199 left out by the system's own output."
    )


def test_a_field_is_the_systems_only_on_the_target_that_gave_it(ws):
    ws.write(
        "tasks/bots.py",
        """
        def sure(input):
            return {"output": "x", "state": "done"}

        def unsure(input):
            return {"output": "x", "state": "stuck" if "3" not in input else "done"}
        """,
    )
    data = [row | {"reference": "x", "contexts": ["a"] * (i < 5)} for i, row in enumerate(questions(10))]
    targets = {name: {"python": f"bots.{name}", "returns": "state"} for name in ("sure", "unsure")}
    run = ws.run(data, targets=targets, objective=[second("contexts and state == 'done'")], gates=gated("second"))
    assert [result.skipped_by for result in run.results] == [{"when": 5}, {"when": 5, "output": 4}]
    assert [gate.passed for gate in run.gates] == [True, False]


def test_a_system_that_passes_the_cheap_check_everywhere_passes(ws):
    objective = [VALID, second("valid == 0"), {"contains": {"id": "polite", "value": "please"}}]
    composite = {"fine": {"valid": 1, "second": 1}, "rude": {"polite": 1, "second": 1}}
    gates = [*gated("second", max_drop=0), *gated("fine"), *gated("rude"), *gated("valid")]
    for baseline in ("none", "previous.csv"):
        run = ws.run(rows(20), {"baseline": baseline}, objective=objective, composite=composite, gates=gates)
        assert [gate.passed for gate in run.gates] == [True, True, True, False, True]
        ws.cli("export", "--baseline", "-o", "previous.csv")


def test_matching_a_pattern_everywhere_is_not_sure_to_be_good(ws):
    objective = [{"contains": {"id": "crashed", "value": "no"}}, second("crashed == 0")]
    objective += ["exact_match", second("exact_match == 0", id="third")]
    run = ws.run(rows(5, wrong=range(5)), objective=objective, gates=gated("second"))
    assert (run.status, run.gates[0].reason[:19]) == ("failed", "Nothing was scored.")
    assert ws.run(rows(5), objective=objective, gates=gated("third")).status == "passed"


def test_a_metric_of_unknown_direction_excuses_no_case(ws):
    ws.write("tasks/checks.py", "def wrong(output, reference):\n    return output != reference\n")
    deciders = [{"regex": {"id": "refused", "pattern": "^no"}}, "wrong", "exact_match"]
    conditions = {
        "not refused": {"output": 19},
        "not wrong": {"output": 19},
        "exact_match == 0": {"passed": 1},
        "exact_match == 0 and refused": {"passed": 1},
    }
    metrics = [second(when, id=f"m{at}") for at, when in enumerate(conditions)]
    run = ws.run(rows(20, wrong=range(19)), objective=[*deciders, *metrics], gates=gated("m0"))
    assert {result.when: result.skipped_by for result in run.results if result.when} == conditions
    assert (run.status, "`lower_is_better` on `refused`" in run.gates[0].reason) == ("failed", True)


def test_stopping_early_is_refused_on_uneven_trials(ws, provider):
    ws.spec([*rows(3), rows(1)[0] | {"trial": 1}], **provider.judging(), gates=gated("quality"))
    assert "more trials than others" in ws.cli("run", "spec.yaml", "--stop-early", code=2).err


def test_efficiency_is_exempt_but_hides_no_failure_from_a_composite(ws):
    calls = [{"name": "look", "arguments": {}}]
    data = [{"id": i, "tool_calls": calls, "expected_tool_calls": calls, "won": i == 0} for i in range(20)]
    run = ws.run(
        data,
        agent=[{"task_completion": {"field": "won"}}, "efficiency"],
        composite={"overall": {"task_completion": 3, "efficiency": 1}},
        gates=[*gated("efficiency"), *gated("overall")],
    )
    assert [gate.passed for gate in run.gates] == [True, False]


def test_a_gated_sample_is_filled_up(ws):
    data = [row | {"language": "de" if i % 3 else "en"} for i, row in enumerate(rows(150))]
    samples = {"gated": None, "free": None, "part": None, "english": "language == 'en'", "few": "id in ['c1', 'c2']"}
    run = ws.run(
        data,
        objective=[second(when, id=name, sample=0.02) for name, when in samples.items()],
        composite={"overall": {"part": 1}},
        gates=[gate for name in ("gated", "overall", "english", "few") for gate in gated(name)],
    )
    scored = {result.metric: result.scored for result in run.results}
    assert scored.pop("free") < 10
    assert scored == {"gated": 30, "part": 30, "overall": 30, "english": 30, "few": 2}
    assert "filled up for its gate" in ws.cli("show").out


def test_a_gate_on_a_comparison_cannot_name_the_other_target(ws, provider):
    targets = {name: {"model": "bot", "prompt": name + "{{ input }}"} for name in ("old", "new")}
    refusal = ws.refusal(
        questions(3),
        models={"bot": provider.model()},
        judge_model="bot",
        targets=targets,
        judge=[{"pairwise": {"criteria": "Kind.", "a": "old", "b": "new"}}],
        gates=gated("pairwise", target="old"),
    )
    assert "has one result, under `new`" in refusal


def test_a_challenger_does_not_win_where_the_data_has_no_answer_to_beat(ws, provider):
    provider.answer = lambda request: '{"winner": "tie"}'
    data = [{"id": "both", "old": "x", "new": "y"}, {"id": "gap", "new": "y"}, {"id": "silent", "old": "x"}]
    judged = provider.judging({"pairwise": {"criteria": "Kind.", "a": "old", "b": "new"}})
    assert ws.run(data, **judged, gates=gated("pairwise", min=0.5)).status == "failed"
    assert ws.scores("pairwise") == {"both": 0.5, "gap": None, "silent": 0.5}


def test_a_comparison_does_not_take_the_recorded_output_for_a_targets(ws, provider):
    provider.answer = lambda request: '{"winner": "tie"}'
    ws.write("tasks/bot.py", "def answer(input):\n    return 'z'\n")
    data, bot = [{"input": "q", "output": "x", "old": "y"}], {"bot": {"python": "answer"}}

    def comparing(a, b):
        return provider.judging({"pairwise": {"criteria": "Kind.", "a": a, "b": b}})

    assert "Name the target `bot`" in ws.refusal(data, targets=bot, **comparing("old", "output"))
    assert ws.run(data, targets=bot, **comparing("output", "bot")).status == "passed"
    assert ws.run(data, targets=bot | {"recorded": None}, **comparing("old", "output")).status == "passed"


def test_stopping_early_waits_until_the_share_of_skips_is_known(ws, provider):
    sections = provider.judging({"rubric": {"id": "quality", "criteria": "Kind.", "when": "valid == 1"}})
    for broken, status in ((5, "passed"), (150, "failed")):
        data = rows(600, wrong=range(broken))
        run = ws.run(data, {"stop_early": True}, **sections, objective=[VALID], gates=gated("quality", min=0.3))
        assert run.status == status
    assert "`max_skipped`" in run.gates[0].reason


def test_a_gate_needs_a_targets_own_field_only_where_its_metric_applies(ws):
    ws.write(
        "tasks/own.py",
        """
        def bot(input):
            return {"output": "Done."} | ({"sql": "SELECT 1"} if input == "query" else {})

        def selects(sql):
            return sql.startswith("SELECT")
        """,
    )
    run = ws.run(
        [{"input": "query"}, {"input": "greeting"}],
        targets={"bot": {"python": "bot", "returns": ["sql"]}},
        objective=[{"selects": {"when": "input == 'query'"}}],
        gates=gated("selects"),
    )
    assert (run.status, run.results[0].skipped_by) == ("passed", {"when": 1})
