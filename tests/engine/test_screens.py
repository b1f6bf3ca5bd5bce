"""`screen`: cheap signals settle the clear cases, and the figure, its gates and its lineage stay the judge's."""

import json
import random
import re
from statistics import fmean

import pytest
from pytest import approx
from support.batches import quick_batches
from support.provider import failure, grade

import evalstack
from evalstack.engine.screening import rounds
from evalstack.formats.junit import junit_of
from evalstack.formats.markdown import markdown_of
from evalstack.formats.notebook import html_of

SIZE = 700


def cases(size=SIZE, rate=0.5, noise=0.2, seed=1, fooled=()):
    """`good` is what the judge will say, and `hint` a signal of that, which is wrong about the `fooled`."""
    draw = random.Random(seed)
    truth = [draw.random() < rate for _ in range(size)]
    return [
        {"id": f"c{i}", "input": f"Question {i}?", "output": f"{'right' if good else 'wrong'}-{i}-{seed}", "good": good}
        | {"hint": (good != (i in fooled)) + draw.gauss(0, noise)}
        for i, good in enumerate(truth)
    ]


def rate_of(rows):
    return fmean(row["good"] for row in rows)


@pytest.fixture
def judge(ws):
    """A costly metric that needs no server, and so is quick. It has two verdicts by its `pass_at`."""
    ws.write("tasks/costly.py", "def quality(output):\n    return 0.8 if output.startswith('right') else 0.3\n")
    return lambda **options: [
        {"tasks/costly.py:quality": {"id": "quality", "pass_at": 0.5, "screen": ["hint"]} | options}
    ]


@pytest.fixture
def small(monkeypatch):
    """A pilot and an audit that take a third of the calls."""
    for name, size in (("_PILOT", 130), ("_OF_EACH_VERDICT", 45), ("_FEWEST_AUDITED", 30)):
        monkeypatch.setattr(rounds, name, size)


def rubric(provider, **options):
    provider.answer = lambda request: grade("pass" if re.search(r"right-\d", request.prompt) else "fail")
    asked = {"id": "quality", "criteria": "It is right.", "scale": "pass_fail", "screen": ["hint"]}
    return provider.judging({"rubric": asked | options})


def settled(ws, metric="quality"):
    return {case for case, by in ws.scores(metric, "decided_by").items() if by == "screen"}


@pytest.mark.both_stores
def test_each_score_says_who_decided_it_and_a_settled_one_is_never_reused(ws, judge):
    rows = cases()
    result = ws.run(rows, objective=judge()).result("quality")
    by_screen, first = settled(ws), ws.last.run
    assert (result.scored, result.value) == (SIZE, approx(rate_of(rows), abs=0.02))
    assert result.screen.settled == len(by_screen) > 150 and result.screen.audited == 100
    assert "mean" not in result.details and not result.histogram  # the screen gave no grades

    audit = ws.audit("quality", case := min(by_screen))
    (signal,) = audit["screen"]["signals"]
    assert (audit["decided_by"], audit["screen"]["version"]) == ("screen", result.screen.version)
    assert (signal["name"], signal["value"]) == ("hint", approx(rows[int(case[1:])]["hint"])) and signal["weight"] > 0
    assert f"hint = {signal['value']:.4g}" in ws.cli("audit", audit["score_id"]).out

    again = ws.run().result("quality")
    assert (again.value, again.screen, again.reused) == (result.value, result.screen, SIZE - len(by_screen))
    whole = ws.run(rows, objective=judge(screen=[])).result("quality")
    assert whole.value == approx(rate_of(rows)) and whole.reused == SIZE - len(by_screen)
    assert whole.ci[1] - whole.ci[0] < result.ci[1] - result.ci[0]
    assert "allows for a screen's error" in evalstack.compare(first, ws.last).results[0].summary
    assert "stored already" in ws.run(rows, objective=judge()).notes[0] and not settled(ws)


def test_every_view_says_that_the_figure_is_screened(ws, judge):
    report = ws.run(cases(), objective=judge())
    terminal = [ws.cli(*command).out for command in (["show", report.run], ["runs"])]
    for view in (*terminal, markdown_of(report), junit_of(report), html_of(report)):
        assert "screened" in view
    assert "of 100 audited" in " ".join(terminal[0].split())
    assert (report.to_frame()["decided_by"] == "screen").sum() == report.result("quality").screen.settled


def test_a_limit_within_the_screens_error_is_the_judges_to_decide(ws, judge):
    rows = cases(fooled=range(0, SIZE, 70))
    report = ws.run(rows, objective=judge(), gates=[{"metric": "quality", "min": 0.3, "max": 0.7}])
    assert report.status == "passed" and settled(ws)
    for rule, limit in (("min", rate_of(rows) + 0.001), ("max", rate_of(rows) - 0.001)):
        report = ws.run(rows, {"fresh": True}, objective=judge(), gates=[{"metric": "quality", rule: limit}])
        assert (report.status, report.result("quality").value) == ("failed", approx(rate_of(rows)))
        assert "lay within its error" in report.notes[0] and not settled(ws)


@pytest.mark.parametrize(("margin", "status"), [(0.001, "passed"), (-0.001, "failed")])
def test_a_drop_within_the_error_of_a_screened_baseline_has_both_runs_judged(ws, judge, margin, status):
    before, after = cases(rate=0.6, fooled=range(0, SIZE, 70)), cases(seed=2)
    baseline, drop = ws.run(before, objective=judge()), rate_of(before) - rate_of(after)
    assert settled(ws)
    ws.cli("export", baseline.run, "--baseline", "-o", "baseline.csv")
    ws.cli("export", baseline.run, "-o", "plain.csv")
    gates = [{"metric": "quality", "max_drop": drop + margin}]
    report = ws.run(after, {"baseline": baseline}, objective=judge(), gates=gates)
    assert (report.status, report.against_baseline[0].difference) == (status, approx(-drop))

    from_file = ws.run(options={"baseline": "baseline.csv"})  # which has no outputs to judge
    assert from_file.status == "failed" and "for the baseline's screen" in from_file.gates[0].reason
    assert from_file.against_baseline[0].a == approx(baseline.result("quality").value)
    assert "does not hold the screen's error" in ws.cli("run", "spec.yaml", "--baseline", "plain.csv", code=2).err


def test_a_drop_far_from_its_limit_is_screened(ws, judge):
    sections = {"objective": judge(), "gates": [{"metric": "quality", "max_drop": 0.2}]}
    baseline = ws.run(cases(), {"baseline": "none"}, **sections)
    assert not settled(ws)
    assert ws.run(cases(seed=2), {"baseline": baseline}, **sections).status == "passed" and settled(ws)


@pytest.mark.parametrize(
    ("sections", "reason"),
    [
        ({"composite": {"overall": {"quality": 1}}}, "`overall` reads its verdict"),
        ({"judge": [{"contains": {"value": "x", "when": "quality < 1"}}]}, "`contains` reads its verdict"),
        ({"gates": [{"metric": "quality", "min_trials": 1}]}, "`min_trials`"),
    ],
)
def test_what_reads_each_verdict_gets_the_judges_own(ws, judge, sections, reason):
    report = ws.run(cases(20), objective=judge(), **sections)
    assert reason in " ".join(report.notes) and not settled(ws)
    assert reason in " ".join(ws.cli("check", "spec.yaml").out.split())


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (cases(600, noise=50), "sure of too few"),
        (cases(600, rate=0.97), "too few failures"),
        (cases(30), "over 500 cases"),
        ([row | {"hint": "high"} for row in cases(510)], "only 0 cases have a number"),
    ],
)
def test_with_nothing_to_learn_from_every_case_is_judged(ws, judge, rows, reason):
    report = ws.run(rows, objective=judge())
    assert report.result("quality").value == approx(rate_of(rows)) and reason in report.notes[0] and not settled(ws)


def test_queued_cases_and_those_without_a_signal_are_judged(ws, provider, small):
    rows = [row | {"hint": None} if i % 10 == 0 else row for i, row in enumerate(cases(300))]
    result = ws.run(rows, **rubric(provider), human={"sample": 0.2}).result("quality")
    assert len(provider.take()) == 300 - result.screen.calls_spared < 250
    ws.cli("review", "export", "latest", "-o", "queue.jsonl")
    queued = {json.loads(line)["case"] for line in (ws.folder / "queue.jsonl").read_text().splitlines()}
    assert len(queued) > 40 and settled(ws).isdisjoint({*queued, *(row["id"] for row in rows[::10])})
    assert ws.run().usage.calls == 0


def test_a_calibration_is_of_the_judge_alone(ws, provider, small):
    rows = [row | {"human": "pass" if row["good"] else "fail"} for row in cases(260, fooled=range(0, 260, 130))]
    ws.run(rows, **rubric(provider), human={"labels": {"quality": "human"}})
    assert settled(ws) and len(provider.take()) < 260
    (calibration,) = evalstack.calibrate("spec.yaml").judges
    assert (calibration.n, calibration.kappa, len(provider.received)) == (260, 1, 260)


def test_the_judges_errors_are_not_hidden_by_a_screen(ws, provider, small):
    sections, answer = rubric(provider), provider.answer
    provider.answer = lambda request: failure(400) if re.search(r"-\d*[05]-1", request.prompt) else answer(request)
    report = ws.run(cases(300), **sections, max_error_rate=0.15)
    assert (report.status, report.result("quality").errors) == ("incomplete", 60)


def test_a_run_that_its_budget_stops_settles_nothing(ws, provider, small):
    report = ws.run(cases(300), **rubric(provider), budget={"calls": 140})
    assert report.status == "incomplete" and not settled(ws)


def test_a_cheaper_judge_screens_a_comparison_in_batches(ws, monkeypatch, small):
    def answer(request):
        first = re.search(r"(right|wrong|old)-\d", request.prompt)[1]
        is_good = "right-" in request.prompt
        return json.dumps({"reason": "r", "winner": "A" if (first != "old") == is_good else "B"})

    rows = [row | {"old": row["output"] if i < 5 else f"old-{i}"} for i, row in enumerate(cases(200))]
    with quick_batches(monkeypatch) as provider:
        provider.answer = answer
        pair = {"criteria": "Which is better?", "a": "old", "b": "output"}
        sections = provider.judging(
            {"pairwise": pair | {"screen": "quick"}}, {"pairwise": pair | {"id": "quick", "model": "cheap"}}
        )
        sections["models"]["cheap"] = provider.model("openai/cheap")
        report = ws.run(rows, {"batch": True}, **sections)
    screen = report.result("pairwise").screen
    assert report.result("pairwise").value == approx(report.result("quick").value)
    assert screen.calls_spared == 2 * screen.settled == 4 * 195 - report.usage.calls > 0 and len(provider.sizes) >= 3


def test_mistakes_in_a_screen_are_named(ws, provider, judge):
    assert "Did you mean `hint`" in ws.refusal(cases(3), objective=judge(screen=["hnit"]))
    assert "its own screen" in ws.refusal(cases(3), objective=judge(screen=["quality"]))
    assert "Give it a `pass_at`" in ws.refusal(cases(3), **rubric(provider, scale=[1, 5]))
    assert "text" in ws.refusal(cases(3), objective=judge(screen=["output"]))


def test_check_suggests_a_screen_where_it_would_pay(ws, provider):
    for size, is_suggested in ((1000, True), (600, False)):
        rows = [row | {"reference": "right"} for row in cases(size)]
        ws.spec(rows, **rubric(provider, screen=[]), objective=["token_f1"])
        assert ("screen: [token_f1]" in ws.cli("check", "spec.yaml").out) == is_suggested


def test_slices_and_the_corrected_rate_are_of_the_judge_and_its_use_is_counted_alone(ws, provider, small):
    rows = [row | {"desk": "ab"[i % 2]} for i, row in enumerate(cases(300, fooled=range(7, 300, 60)))]
    rows = [row | {"human": ("pass" if row["good"] else "fail") if i % 3 == 0 else None} for i, row in enumerate(rows)]
    human = {"labels": {"quality": "human"}, "random": True}
    result = ws.run({"rows": rows, "slices": ["desk"]}, **rubric(provider), human=human).result("quality")
    assert settled(ws) and result.corrected.ci[0] < rate_of(rows) < result.corrected.ci[1]
    for part in result.slices:
        assert part.ci[0] < rate_of([row for row in rows if row["desk"] == part.label]) < part.ci[1]
    assert ws.cli("judges", "--json").json["judges"][0]["scores"] == len(provider.received) == 300 - len(settled(ws))


def test_a_live_target_answers_once_and_a_screened_baseline_is_judged_on_its_own_answers(ws, judge, small):
    ws.write(
        "tasks/bot.py",
        """
        def answer(input, said, clue):
            with open("asked.txt", "a") as asked:
                asked.write(input + "\\n")
            return {"output": said, "hint": clue}
        """,
    )
    before, after = cases(300, rate=0.6, fooled=range(0, 300, 70)), cases(300, seed=2)
    sections = {"objective": judge(), "targets": {"bot": {"python": "bot.answer", "returns": ["hint"]}}}

    def asked(rows):
        return [{"id": row["id"], "input": row["input"], "said": row["output"], "clue": row["hint"]} for row in rows]

    baseline, drop = ws.run(asked(before), **sections), rate_of(before) - rate_of(after)
    assert settled(ws) and len((ws.folder / "asked.txt").read_text().splitlines()) == 300
    gates = [{"metric": "quality", "max_drop": drop - 0.001}]
    report = ws.run(asked(after), {"baseline": baseline}, **sections, gates=gates)
    assert (report.status, report.against_baseline[0].difference) == ("failed", approx(-drop))


def test_an_early_stop_rests_on_the_judges_own_verdicts(ws, provider, small):
    report = ws.run(cases(300), {"stop_early": True}, **rubric(provider), gates=[{"metric": "quality", "min": 0.95}])
    assert report.status == "failed" and "--stop-early needs" in " ".join(report.notes) and not settled(ws)
