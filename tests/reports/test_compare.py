import time
from xml.etree import ElementTree

import pytest
from sacrebleu import BLEU
from support.provider import grade
from support.workspace import questions, rows

import evalstack

EXACT = {"objective": ["exact_match"]}


@pytest.mark.both_stores
def test_pairing_sees_a_small_drop_and_names_what_changed(ws):
    ws.run(rows(200, wrong=range(100)), **EXACT)
    ws.run(rows(203, wrong=range(110))[::-1], **EXACT)
    result = evalstack.compare("previous", "latest").results[0]
    assert (result.difference, result.p_value) == pytest.approx((-0.05, 2 / 2**10))
    assert (result.verdict, result.pairs, result.unpaired, result.moved[0].case_id) == ("worse", 200, 3, "c100")
    assert evalstack.audit(result.moved[0].score_b)["reason"].startswith('Got "no"')
    out = ws.cli("compare", "previous", "latest").out
    for line in ("B is worse by 0.050", "3 cases added", "`output` differs in 10"):
        assert line in out


def test_noise_is_unclear_and_says_what_would_settle_it(ws):
    for wrong in (range(100), range(20, 123)):
        ws.run(rows(200, wrong), objective=["exact_match", "token_f1"])
    result = evalstack.compare("previous", "latest").results[0]
    assert (result.verdict, result.p_adjusted) == ("unclear", 1)
    assert f"About {result.pairs_needed:,} would settle" in result.summary


def translations(spoiled):
    return [
        {
            "id": i,
            "output": f"the cat {i} sat on {'a' if i < spoiled else 'the'} mat",
            "reference": f"the cat {i} sat on the mat",
        }
        for i in range(60)
    ]


def test_a_corpus_metric_is_compared_as_one_also_against_a_file(ws):
    def bleu(data):
        return BLEU().corpus_score([row["output"] for row in data], [[row["reference"] for row in data]]).score / 100

    ws.run(translations(5), objective=["bleu"])
    ws.cli("export", "--baseline", "-o", "base.csv")
    ws.cli("export", "-o", "plain.csv")
    run = ws.run(translations(30)[::-1], {"baseline": "base.csv"}, objective=["bleu"])
    for result in (evalstack.compare("previous", "latest").results[0], run.against_baseline[0]):
        assert (result.difference, result.verdict) == (
            pytest.approx(bleu(translations(30)) - bleu(translations(5))),
            "worse",
        )
    assert "cat" not in (ws.folder / "base.csv").read_text()
    assert "export --baseline" in ws.run(options={"baseline": "plain.csv"}).against_baseline[0].summary


def test_two_targets_of_one_run(ws, provider):
    provider.answer = lambda request: f"reply-{request.prompt[-2]:0>5}" if "Think" in request.prompt else "no"
    targets = {name: {"model": "bot", "prompt": f"{name} {{{{ input }}}}"} for name in ("Guess", "Think")}
    ws.run(questions(8), models={"bot": provider.model()}, targets=targets, **EXACT)
    found = evalstack.compare("latest")
    assert (found.results[0].difference, found.results[0].verdict) == (1, "better")
    assert [(change.of, change.part) for change in found.changes] == [("target Guess@1 -> Think@1", "prompt")]
    assert evalstack.compare("latest:Think", "latest:Guess").results[0].verdict == "worse"


@pytest.mark.both_stores
def test_rescoring_splits_the_move_between_system_and_judge(ws, provider):
    provider.answer = lambda request: grade(5 - ("Harsh" in request.prompt) - 2 * ("<answer>\nno" in request.prompt))
    ws.run(rows(40), **provider.judging({"rubric": "Kind."}))
    provider.served = "served-later"
    latest = ws.run(rows(40, wrong=range(10)), **provider.judging({"rubric": "Harsh."})).run
    found = evalstack.compare("previous", "latest")
    assert (found.results[0].verdict, found.results[0].difference) == ("incomparable", None)
    assert [change.part for change in found.changes] == ["cases", "criteria", "served model"]

    provider.take()
    result = ws.cli("compare", "previous", "latest", "--rescore", "--json").json["results"][0]
    assert [result["split"][part] for part in ("total", "system", "judge")] == [-0.375, -0.125, -0.25]
    assert (result["verdict"], len(provider.received), evalstack.load_run().run) == ("worse", 10, latest)

    ws.spec(rows(40), **provider.judging({"rubric": "Third."}))
    assert "no longer has rubric@2" in ws.cli("compare", "previous", "latest", "--rescore", code=2).err


@pytest.mark.parametrize("baseline", ["latest", "base.jsonl", "all.json"])
def test_a_drop_fails_its_gate(ws, baseline):
    ws.run(rows(20), **EXACT)
    ws.cli("export", "--baseline", "-o", "base.jsonl")
    ws.write("all.json", ws.cli("export", "--json").out)
    gates = [
        {"metric": "exact_match", "max_drop": 0.02, **more} for more in ({}, {"significant": True}, {"max_drop": 0.1})
    ]
    run = ws.run(rows(20, wrong=[0, 1]), {"baseline": baseline}, **EXACT, gates=gates)
    assert [gate.passed for gate in run.gates] == [False, True, True]
    assert "Noise could explain that (p = 0.25)" in run.gates[0].reason
    assert "needs a baseline" in ws.refusal()


def test_a_drop_gate_never_passes_without_pairs_or_across_versions(ws):
    first, gates = ws.run(rows(5), **EXACT).run, [{"metric": "exact_match", "max_drop": 1}]
    renamed = [row | {"id": f"other-{row['id']}"} for row in rows(5)]
    assert ws.run(renamed, {"baseline": first}, **EXACT, gates=gates).status == "failed"
    assert (
        ws.run(rows(5), {"baseline": first}, objective=[{"exact_match": {"normalize": "squad"}}], gates=gates).status
        == "failed"
    )


def test_files_for_continuous_integration(ws):
    ws.spec(
        [{"output": "private words", "reference": "b"}],
        name="a|b <i> @team",
        **EXACT,
        gates=[{"metric": "exact_match", "min": 0.5}],
    )
    ws.cli("run", "spec.yaml", "--junit", "out/junit.xml", "--markdown", "summary.md", code=1)
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.find("*/failure").get("message")) == (
        "2",
        "1",
        "0 is below 0.5.",
    )
    summary = (ws.folder / "summary.md").read_text()
    assert summary.startswith("### ❌ a\\|b \\<i\\> @\u200bteam: failed")
    assert "| exact\\_match | 0.000 | 0.000 to 0.793 | 1 scored | ✗ min 0.5 |" in summary
    assert "private" not in summary + (ws.folder / "out/junit.xml").read_text()
    assert "cannot be written" in ws.cli("run", "spec.yaml", "--junit", "summary.md/x", code=2).err


@pytest.mark.both_stores
def test_stopping_early(ws, provider):
    provider.answer = lambda request: grade(1 if "<answer>\nno" in request.prompt else 5)
    gates = [{"metric": "quality", "min": 0.8}, {"metric": "exact_match", "min": 0.9}]
    run = ws.run(
        rows(3000, wrong=range(60)),
        {"stop_early": True},
        **provider.judging(),
        **EXACT,
        gates=gates,
        human={"sample": 0.01},
    )
    judged = run.result("quality")
    assert (run.status, judged.partial, judged.ci, judged.scored + judged.skipped) == ("passed", True, None, 3000)
    assert judged.scored == len(provider.received) < 500
    assert run.result("exact_match").scored == 3000
    assert f"scored {judged.scored} of 3,000" in run.notes[0]
    assert 12 < ws.cli("review", "export", "--json").json["items"] < 50
    assert "stopped early" in ws.cli("run", "spec.yaml", "--baseline", "latest", code=2).err

    assert (
        ws.run(rows(3000, wrong=range(1500, 3000)), {"stop_early": True}, **provider.judging(), gates=gates[:1]).status
        == "failed"
    )
    ws.spec(rows(5), **EXACT, gates=gates[1:])
    assert "nothing to decide" in ws.cli("run", "spec.yaml", "--stop-early", code=2).err


def test_slow_failures_do_not_pass_a_gate(ws, provider):
    def answer(request):
        time.sleep(0.5 * (failed := "<answer>\nno" in request.prompt))
        return grade(1 if failed else 5)

    provider.answer = answer
    sections = provider.judging(model=provider.model(concurrency=64)) | {"gates": [{"metric": "quality", "min": 0.9}]}
    assert ws.run(rows(1000, wrong=range(0, 1000, 4)), {"stop_early": True}, **sections).status == "failed"


@pytest.mark.parametrize(
    "metric", [{"task_completion": {"field": "got"}}, {"exact_match": {"fields": {"output": "got"}}}]
)
def test_an_outcome_is_no_part_of_a_derived_id(ws, metric):
    def data(passing):
        return [{"task": n, "got": int(n < passing), "reference": 1} for n in range(20)]

    ws.run(data(20), objective=[metric])
    gates = [{"metric": next(iter(metric)), "max_drop": 0.02}]
    run = ws.run({"rows": data(4), "slices": "reference"}, {"baseline": "latest"}, objective=[metric], gates=gates)
    assert (run.status, run.against_baseline[0].pairs) == ("failed", 20)


def test_trials_without_ids_belong_to_their_cluster(ws):
    data = [{"task": n // 2, "trial": n % 2, "took": n, "won": n > 0} for n in range(4)]
    [result] = ws.run({"rows": data, "cluster": "task"}, agent=[{"task_completion": {"field": "won"}}]).results
    assert (result.value, result.details["pass^2"]) == (0.75, 0.5)


def test_a_drop_gate_fails_where_the_cases_were_replaced(ws):
    ws.run(rows(10), **EXACT)
    ws.run(rows(3), name="another", **EXACT)
    gates = [{"metric": "exact_match", "max_drop": 0.02}]
    run = ws.run(rows(16, wrong=range(10, 16))[6:], {"baseline": "latest"}, **EXACT, gates=gates)
    assert run.status == "failed"
    assert "6 of 10 cases of the baseline" in run.gates[0].reason


def test_another_column_is_named_as_a_change(ws):
    data = [row | {"gold": "other"} for row in rows(3)]
    ws.run(data, **EXACT)
    ws.run(data, objective=[{"exact_match": {"fields": {"reference": "gold"}}}])
    [change] = ws.cli("compare", "previous", "latest", "--json").json["changes"]
    assert (change["part"], change["diff"]) == ("column of reference", "-reference\n+gold")


def test_the_first_baseline_is_made_with_its_gate_in_place(ws):
    ws.spec(rows(20), **EXACT, gates=[{"metric": "exact_match", "max_drop": 0.02}])
    assert "--baseline none" in ws.cli("run", "spec.yaml", "--baseline", "latest", code=2).err
    assert ws.run(options={"baseline": "none"}).status == "passed"
    ws.spec(rows(20, wrong=[0]), **EXACT, gates=[{"metric": "exact_match", "max_drop": 0.02}])
    assert ws.run(options={"baseline": "latest"}).status == "failed"


def test_a_pruned_case_is_not_said_to_differ_in_every_field(ws):
    ws.run(rows(3), **EXACT)
    ws.cli("prune", "--older-than", "0s")
    ws.run(rows(3, wrong=[1]), **EXACT)
    assert [change.diff for change in evalstack.compare("previous", "latest").changes] == ["1 case changed: c1"]


def test_one_case_that_when_skips_excuses_only_itself(ws):
    metric = {"objective": [{"exact_match": {"when": "id != 'c29'"}}]}
    baseline = ws.run(rows(20), **metric)
    data = rows(30, wrong=range(20, 30))[18:]
    assert (
        ws.run(data, {"baseline": baseline}, **metric, gates=[{"metric": "exact_match", "max_drop": 0.02}]).status
        == "failed"
    )


@pytest.mark.parametrize(("cells", "message"), [("5,", "`value` is not a score"), ("1,[1]", "`counts` is not")])
def test_a_damaged_baseline_is_refused(ws, cells, message):
    ws.spec(rows(1), **EXACT)
    ws.write("base.csv", f"metric,case_id,metric_version,value,counts\nexact_match,c0,v,{cells}")
    assert message in ws.cli("run", "spec.yaml", "--baseline", "base.csv", code=2).err
