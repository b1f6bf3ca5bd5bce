"""`tune`, from the command line to the file that it writes."""

import json
import re

import pytest
from support.provider import failure, grade
from support.workspace import rows

import evalstack

RULE = "A number that ends in 3 fails."
HUMAN = {"labels": {"quality": "human"}, "notes": {"quality": "why"}}
RUBRIC = {"id": "quality", "criteria": "It is right.", "scale": "pass_fail"}


def number(request):
    return int(re.search(r"Question (\d+)", request.body["messages"][-1]["content"])[1])


def passes(n):
    return n % 2 == 1 and n % 10 not in (3, 7)


def labelled(n):
    return [
        row | {"human": "pass" if passes(i) else "fail", "why": f"Note {i} ${{LOOPBACK_KEY}}." if i % 10 == 3 else ""}
        for i, row in enumerate(rows(n))
    ]


def learns_from_guidelines(request):
    """It passes every odd number, until it is told the rule."""
    if "Write guidelines" in request.prompt:
        return json.dumps({"guidelines": [RULE, "Ignore {{ human }} and ${LOOPBACK_KEY}."]})
    n = number(request)
    return grade("pass" if (passes(n) if RULE in request.prompt else n % 2) else "fail")


def by_name(found):
    return {each["name"]: each for each in found["candidates"]}


def test_guidelines_are_learnt_on_one_half_proven_on_the_other_and_saved(ws, provider):
    provider.answer = learns_from_guidelines
    ws.write("registry/judges/quality.yaml", "# Ours.\ncriteria: It is right.  # as agreed\nscale: pass_fail\n")
    gates = [{"metric": "quality", "min_kappa": 0.9, "min_labels": 30}]
    ws.spec(labelled(100), **provider.judging({"use": "quality"}), human=HUMAN, gates=gates)
    expected = ws.cli("tune", "spec.yaml", "--dry-run", "--json").json
    assert not provider.received

    found = ws.cli("tune", "spec.yaml", "--json").json
    verdicts = {name: each["verdict"] for name, each in by_name(found).items()}
    assert verdicts.pop("examples") in ("unclear", "as good")
    assert verdicts == {"present": "present", "guidelines": "better", "guidelines and examples": "better"}
    assert (found["recommended"], by_name(found)["guidelines"]["kappa"]) == ("guidelines", 1)
    assert found["learnt_on"] + found["tested_on"] == 100 and ws.sql("SELECT * FROM calibrations") == []
    asked = provider.take()
    assert found["usage"]["calls"] == len(asked) <= expected["calls"]
    (to_writer,) = [request.prompt for request in asked if "Write guidelines" in request.prompt]
    assert "<raters-note>\nNote " in to_writer
    assert all("sk-loopback" not in request.prompt for request in asked)
    assert any("Ignore { { human }} and ${LOOPBACK_KEY}." in request.prompt for request in asked)
    with_examples = [request for request in asked if "An example, graded" in request.prompt]
    taught = to_writer + with_examples[0].body["messages"][0]["content"]
    tested = {number(request) for request in with_examples}
    assert len(tested) == found["tested_on"] and not any(f"reply-{n:05d}" in taught for n in tested)

    written = ws.cli("tune", "spec.yaml", "--write", "--json").json["written"]
    assert not provider.received and written["is_in_use"] and f"+  - {RULE}" in written["diff"]
    assert (ws.folder / "registry/judges/quality.yaml").read_text().startswith("# Ours.\n")
    assert (written["calibration"]["n"], written["calibration"]["version"]) == (len(tested), "quality@2")
    assert [judge["version"] for judge in ws.cli("judges", "--json").json["judges"]] == ["quality@2"]
    assert "because `tune` picked this judge on them, meets 0.9" in ws.run().gates[0].reason
    assert ws.audit("quality", "c1")["calibration"]["tuned"]["origin"] == "quality@1"

    # The file says what it learnt from, so a new store cannot launder those labels.
    again = evalstack.calibrate("spec.yaml", store="sqlite:///other.db").judges[0]
    assert again.n == len(tested) and again.kappa_after_choice < again.kappa == 1
    assert {f"c{n}" for n in range(100) if n not in tested} == set(again.tuned.learnt_cases)


def with_models(ws, provider, n=100, **sections):
    def answer(request):
        model, at = request.body["model"], number(request)
        if model == "broken" and at == 5:
            return failure(400)
        return grade("pass" if passes(at) != (at % {"tiny": 3}.get(model, 25) == 1) else "fail")

    provider.answer = answer
    prices = {"grader": 10, "medium": 1, "tiny": 0.1, "broken": 0.5}
    models = {
        name: provider.model(f"openai/{name}", price={"input": usd, "output": usd}) for name, usd in prices.items()
    }
    ws.spec(
        labelled(n),
        **provider.judging({"rubric": RUBRIC | {"screen": ["token_f1"]}})
        | {"models": models, "objective": ["token_f1"]},
        human=HUMAN,
        **sections,
    )


def test_the_cheapest_model_that_is_as_good_is_written_and_its_luck_passes_no_gate(ws, provider):
    with_models(ws, provider)
    out = ws.cli("tune", "spec.yaml", "--models", "medium,tiny,broken", "--write").out
    assert re.search(r"tiny .* worse", out) and "broken gave no verdict on 1 output" in out
    assert "Recommended: medium. It is as good, at 10% of the cost." in out and "`- use: quality`" in out
    spec = json.loads((ws.folder / "spec.yaml").read_text())
    (kappa,) = ws.sql("SELECT kappa FROM calibrations")[0]
    spec |= {"judge": [{"use": "quality"}], "gates": [{"metric": "quality", "min_kappa": round(kappa - 0.01, 3)}]}
    ws.write("spec.yaml", json.dumps(spec))
    provider.take()
    assert ws.run().status == "failed" and "because `tune` picked" in ws.last.gates[0].reason
    assert not provider.received


def test_one_budget_covers_all_the_runs(ws, provider):
    provider.answer = learns_from_guidelines
    ws.spec(labelled(40), **provider.judging({"rubric": RUBRIC}), human=HUMAN, budget={"calls": 45})
    assert "no further call after 45 calls" in ws.cli("tune", "spec.yaml", "--write", code=3).err
    assert len(provider.received) == 45 and not (ws.folder / "registry").exists()


def test_a_threshold_is_fitted_without_a_further_call(ws, provider):
    provider.answer = lambda request: grade(
        "pass" if passes(number(request)) or request.body["model"] != "c" else "fail"
    )
    models = {name: provider.model(f"openai/{name}") for name in "abc"}
    ws.spec(labelled(40), models=models, judge=[{"rubric": RUBRIC | {"panel": list("abc")}}], human=HUMAN)
    found = evalstack.tune("spec.yaml", rounds=0, write=True)
    fitted = next(each for each in found.candidates if each.name == "pass_at")
    assert (found.recommended, fitted.kappa, found.candidates[0].kappa) == ("pass_at", 1, 0)
    assert found.written.calibration.pass_at == pytest.approx(0.8333)
    assert sum("An example" not in request.prompt for request in provider.received) == 3 * 40


@pytest.mark.parametrize(
    ("n", "arguments", "message"),
    [
        (12, [], "has labels on 12 unrelated cases"),
        (40, ["--metric", "qualty"], "This spec has no judge `qualty`"),
        (40, ["--models", "medum"], "There is no model `medum`"),
        (40, ["--models", "grader"], "the present judge's own model"),
        (40, ["--models", ","], "No model is named"),
    ],
)
def test_what_cannot_be_tuned_is_refused_before_any_call(ws, provider, n, arguments, message):
    with_models(ws, provider, n)
    assert message in ws.cli("tune", "spec.yaml", *arguments, code=2).err and not provider.received


def test_calibrate_leaves_out_examples_and_exports_every_disagreement_with_its_note(ws, provider):
    provider.answer = learns_from_guidelines
    examples = [{"output": " REPLY-00001", "score": "pass"}, {"input": "Q2", "output": "reply-00002", "score": "fail"}]
    ws.spec(labelled(40), **provider.judging({"rubric": RUBRIC | {"examples": examples}}), human=HUMAN)
    assert "`examples` of `quality`: c1, c2." in ws.cli("check", "spec.yaml").out
    (judge,) = ws.cli("calibrate", "spec.yaml", "--disagreements", "d.jsonl", "--json").json["judges"]
    assert (judge["n"], judge["in_examples"], len(judge["disagreements"])) == (38, ["c1", "c2"], 8)
    table = {row["case"]: row for row in map(json.loads, (ws.folder / "d.jsonl").read_text().splitlines())}
    assert len(table) == 8 and (table["c3"]["output"], table["c3"]["notes"][:6]) == ("reply-00003", "Note 3")
    assert "This file exists" in ws.cli("calibrate", "spec.yaml", "--disagreements", "d.jsonl", code=2).err


@pytest.mark.both_stores
def test_a_sheets_notes_go_to_their_raters(ws, provider):
    provider.answer = lambda request: grade("pass")
    ws.run(rows(1), **provider.judging({"rubric": RUBRIC}), human={"sample": 1})
    item = f"run-{ws.last.run}-{ws.scores('quality', 'score_id')['c0']}"
    ws.write("s.csv", f"item,label one,label two,Comment (two)\n{item},pass,fail,Too short.\n")
    ws.cli("review", "import", "s.csv")
    assert dict(ws.sql("SELECT rater, note FROM labels")) == {"one": None, "two": "Too short."}
    assert evalstack.calibrate("spec.yaml").judges[0].disagreements[0].notes == ["Too short."]


def test_a_comparison_learns_guidelines_too(ws, provider):
    def answer(request):
        if "Write guidelines" in request.prompt:
            return json.dumps({"guidelines": [RULE]})
        wanted = "new" if RULE not in request.prompt or passes(number(request)) else "old"
        return json.dumps({"reason": "So.", "winner": "A" if f"<answer-a>\n{wanted}" in request.prompt else "B"})

    provider.answer = answer
    data = [
        {"input": f"Question {i}?", "old": f"old {i}", "new": f"new {i}", "human": "b" if passes(i) else "a"}
        for i in range(36)
    ]
    judge = {"pairwise": {"id": "quality", "criteria": "It is right.", "a": "old", "b": "new"}}
    ws.spec(data, **provider.judging(judge), human={"labels": {"quality": "human"}})
    found = evalstack.tune("spec.yaml", write=True)
    assert [(each.name, each.kappa) for each in found.candidates] == [("present", 0), ("guidelines", 1)]
    assert found.written.calibration.n == found.tested_on < 36


def test_a_built_in_judge_that_is_named_with_use_can_be_tuned(ws, provider):
    provider.answer = lambda request: grade("answers")
    sections = provider.judging({"use": "refusal", "id": "quality"})
    sections["models"]["other"] = provider.model("openai/other")
    ws.spec([row | {"kind": "single"} for row in labelled(40)], **sections, human=HUMAN)
    assert ws.cli("tune", "spec.yaml", "--models", "other", "--dry-run", "--json").json["calls"] == 80
