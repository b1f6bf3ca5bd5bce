import csv
import json
import re
from itertools import cycle

import pytest
from openpyxl import load_workbook
from sklearn.metrics import cohen_kappa_score
from support.provider import grade
from support.workspace import questions, rows

import evalstack
from evalstack.stats.correction import FEWEST_IN_A_CLASS


def number_of(request):
    return int(re.search(r"Question (\d+)", request.prompt)[1])


def binary(provider, **options):
    """A judge that passes three cases in four."""
    provider.answer = lambda request: grade("pass" if number_of(request) % 4 else "fail", "The judge's secret reason.")
    return provider.judging(
        {"rubric": {"id": "ok", "criteria": "Right for {{ id }}.", "scale": "pass_fail", **options}}
    )


def labelled(n, every=1):
    """People pass every second case."""
    return [row | {"human": ("Yes" if i % 2 else "FALSE") if i % every == 0 else ""} for i, row in enumerate(rows(n))]


@pytest.mark.both_stores
def test_a_calibration_is_in_force_until_the_judge_changes(ws, provider):
    sections = {"human": {"labels": {"ok": "human"}}, "gates": [{"metric": "ok", "min_kappa": 0.5}]}
    before = ws.run(labelled(80), **binary(provider, sample=0.9), **sections)
    assert (before.status, before.results[0].calibration) == ("failed", "never calibrated")
    old_score = min(ws.scores("ok", "score_id").values())

    provider.take()
    judge = evalstack.calibrate("spec.yaml").judges[0]
    assert len(provider.received) == judge.n == 80
    assert (judge.accuracy, judge.kappa, judge.sensitivity, judge.specificity) == (0.75, 0.5, 1, 0.5)
    assert (judge.confusion, judge.disagreements[0].reason) == ([[20, 20], [0, 40]], "The judge's secret reason.")
    assert judge.kappa_ci[0] < 0.5 < judge.kappa_ci[1]
    assert judge.labels_needed > 80

    after = ws.run().results[0]
    assert (ws.last.status, after.calibration.kappa, after.corrected.method) == ("passed", 0.5, "Rogan-Gladen")
    assert "kappa 0.50 on 80 labels" in ws.cli("audit", min(ws.scores("ok", "score_id").values())).out
    assert evalstack.audit(old_score)["calibration"] == "never calibrated"
    assert "This calibration is now in force" in ws.cli("calibrate", "spec.yaml").out
    assert ws.sql("SELECT (SELECT count(*) FROM calibrations), (SELECT count(*) FROM labels)") == [(2, 80)]
    assert ws.run(labelled(80), **binary(provider, criteria="Edited."), **sections).status == "failed"


def test_a_scale_with_several_raters(ws, provider):
    provider.answer = lambda request: grade(number_of(request) % 5 + 1)
    judge, ada, bo = ([min(5, i % 5 + 1 + (i % step == 0)) for i in range(60)] for step in (10**6, 3, 4))
    judge[0] = 1
    data = [row | {"Ada": str(a), "others": [b, None]} for row, a, b in zip(rows(60), ada, bo, strict=True)]
    ws.spec(data, **provider.judging(), human={"labels": {"quality": ["ada", "others"]}})
    found = evalstack.calibrate("spec.yaml").judges[0]
    assert found.kappa == pytest.approx(cohen_kappa_score(ada + bo, judge * 2, weights="quadratic"))
    assert found.raters.between == {"Ada and others[0]": pytest.approx(cohen_kappa_score(ada, bo, weights="quadratic"))}
    assert 0.9 < found.spearman < 1


def test_what_cannot_calibrate(ws, provider):
    sections = binary(provider)
    assert "label of case c0 is not on the judge's scale" in ws.refusal(
        [rows(1)[0] | {"h": 7}], **sections, human={"labels": {"ok": "h"}}
    )
    ws.spec(labelled(9), **sections, human={"labels": {"ok": "human"}, "made_by": "model"})
    assert "Labels by a model do not count" in ws.cli("calibrate", "spec.yaml", code=2).err
    ws.spec(labelled(9), **sections, human={"labels": {"ok": "human"}})
    provider.answer = lambda request: "?" if number_of(request) == 3 else grade("pass")
    assert ws.cli("calibrate", "spec.yaml", "--json", code=3).json["judges"][0]["errors"] == 1
    assert ws.sql("SELECT count(*) FROM calibrations") == [(0,)]


def test_probes_find_a_liking_for_length_and_for_first_place(ws, provider):
    wobble = cycle([0, 0, 0, 0, 1])

    def answer(request):
        return json.dumps({"winner": "A", "score": 5 if "once more" in request.prompt else 2 + next(wobble)})

    provider.answer = answer
    metrics = [{"rubric": "Good."}, {"pairwise": {"criteria": "Better.", "a": "input", "b": "output"}}]
    ws.spec(
        [row | {"best": "OUTPUT"} for row in rows(20)],
        **provider.judging(*metrics),
        human={"labels": {"pairwise": "best"}},
    )
    rubric, pairwise = evalstack.calibrate("spec.yaml", probe=True).judges
    assert rubric.probes["verbosity"]["difference"] > 0.6
    assert rubric.probes["verbosity"]["p_value"] < 0.001
    assert 0 < rubric.probes["self_consistency"]["unanimous"] < 1
    assert (pairwise.accuracy, pairwise.consistency, pairwise.probes["position"]["first_won_twice"]) == (0.5, 0, 20)
    assert "it rewards padding" in ws.cli("calibrate", "spec.yaml", "--probe").out


def test_labels_correct_the_rate_only_when_they_are_random(ws, provider):
    data, labels = labelled(400, every=5), {"ok": "human"}
    assert ws.run(data, **binary(provider), human={"labels": labels}).results[0].corrected is None
    result = ws.run(data, **binary(provider), human={"labels": labels, "random": True}).results[0]
    assert (result.value, result.corrected.value, result.corrected.labels) == (0.75, pytest.approx(0.5), 80)
    assert "corrected for the judge's errors 0.500" in ws.cli("show").out


def fill(ws, name, label_of):
    with (ws.folder / name).open(encoding="utf-8-sig") as file:
        sheet = [row | {"label": label_of(int(row["case"][1:]))} for row in csv.DictReader(file)]
    with (ws.folder / name).open("w") as file:
        writer = csv.DictWriter(file, list(sheet[0])[::-1], delimiter=";")
        writer.writeheader()
        writer.writerows(sheet[::-1])
    return sheet


@pytest.mark.both_stores
def test_from_queue_to_correction_calibration_and_drift(ws, provider):
    sections = binary(provider, sample=0.01) | {"human": {"sample": 0.4}}
    scored = ws.run(rows(200), **sections).results[0].scored
    queued = ws.cli("review", "export", "-o", "ada.csv", "--json").json["items"]
    assert 60 < queued <= scored < queued + 6
    text = (ws.folder / "ada.csv").read_text()
    assert "secret reason" not in text

    spellings = cycle([("Yes", "no"), ("y", "N"), ("TRUE", "false"), (" pass ", "Fail"), ("1", "0")])
    sheet = fill(ws, "ada.csv", lambda i: "" if i < 10 else next(spellings)[i % 4 == 0])
    assert sheet[0]["rubric"] == f"Right for {sheet[0]['case']}."
    given = sum(bool(row["label"]) for row in sheet)
    imported = ws.cli("review", "import", "ada.csv", "--json").json
    assert (imported["added"], imported["raters"], imported["judges"][0]["agreement"][0]["accuracy"]) == (
        given,
        ["ada"],
        1,
    )
    assert ws.cli("review", "import", "ada.csv", "--json").json["added"] == 0
    corrected = evalstack.load_run().results[0].corrected
    assert (corrected.method, corrected.labels) == ("PPI++", given)
    [calibration] = evalstack.calibrate("spec.yaml").judges
    assert calibration.kappa == 1

    ws.run([row | {"output": "a new answer"} for row in rows(200)], **sections)
    # The same cases with other outputs: no label carries over, and the calibration has too few fails to correct by.
    assert sum(calibration.confusion[0]) < FEWEST_IN_A_CLASS
    assert (ws.last.results[0].calibration.n, ws.last.results[0].corrected) == (given, None)
    ws.cli("review", "export", "-o", "later.csv")
    fill(ws, "later.csv", lambda i: "pass" if i % 2 else "fail")
    assert (
        ws.cli("review", "import", "later.csv", "--by-model", "some-model", "--json").json["judges"][0]["drift"] is None
    )
    assert "Drift: agreement with people fell from 100%" in ws.cli("review", "import", "later.csv").out
    assert "has drifted" in ws.run().notes[0]


def test_a_workbook_with_two_raters_and_a_slip(ws, provider):
    sections = binary(provider)
    provider.answer = lambda request: grade("pass") if request.body["model"] == "grader" else "=SUM(A1)"
    sections["models"]["bot"] = provider.model("openai/bot")
    ws.run(questions(4), **sections, targets={"bot": "bot"}, human={"sample": 1})
    ws.cli("review", "export")
    book = load_workbook("review.xlsx")
    page = book.active
    columns = {cell.value: cell.column for cell in page[1]}
    assert (page.cell(2, columns["output"]).value, page.cell(2, columns["output"]).data_type) == ("=SUM(A1)", "s")
    for column, cells in (
        (columns["label"], ["Label (Ada)", True, "no", "maybe"]),
        (columns["rater"], ["Bo's label", 1, "yes"]),
    ):
        for line, cell in enumerate(cells, 1):
            page.cell(line, column).value = cell
    book.save("review.xlsx")
    assert (
        'review.xlsx:4: In the column `Label (Ada)`: `maybe` is not "fail" or "pass".'
        in ws.cli("review", "import", "review.xlsx", code=2).err
    )
    assert ws.sql("SELECT count(*) FROM labels") == [(0,)]
    assert "may hold someone's labels" in ws.cli("review", "export", code=2).err

    page.cell(4, columns["label"]).value = "n/a"
    book.save("review.xlsx")
    assert ws.cli("review", "import", "review.xlsx", "--json").json["raters"] == ["Ada", "Bo"]
    found = evalstack.calibrate("spec.yaml").judges[0]
    assert (found.n, found.accuracy, found.raters.n) == (2, 0.75, 2)


def test_whole_clusters_are_queued(ws, provider):
    ws.run(
        {"rows": [row | {"chat": i // 5} for i, row in enumerate(rows(100))], "cluster": "chat"},
        **binary(provider, sample=0.0001),
        human={"sample": 0.3},
    )
    chats = [int(case[1:]) // 5 for case, value in ws.scores("ok").items() if value is not None]
    assert len(chats) == 5 * len(set(chats)) == ws.cli("review", "export", "--json").json["items"]


def test_a_calibration_at_another_threshold_passes_no_gate(ws, provider):
    provider.answer = lambda request: grade(5 if number_of(request) % 2 else 1)
    data = [row | {"human": 3 if i % 2 else 1} for i, row in enumerate(rows(20))]

    gates = [{"metric": "rubric", "min_kappa": 0.6, "min_labels": 20}]

    def write(pass_at):
        judge = provider.judging({"rubric": {"criteria": "Right.", "pass_at": pass_at}})
        ws.spec(data, **judge, human={"labels": {"rubric": "human"}}, gates=gates)

    write(0.5)
    [judge] = evalstack.calibrate("spec.yaml").judges
    assert (judge.kappa, judge.kappa_ci[1], ws.run().status) == (1, 1, "passed")
    write(0.75)
    assert (ws.run().status, ws.last.gates[0].reason[:34]) == ("failed", "It was calibrated at `pass_at: 0.5")


def test_a_column_about_the_label_is_no_rater(ws, provider):
    ws.run(rows(1), **binary(provider), human={"sample": 1})
    item = f"run-{ws.last.run}-{ws.scores('ok', 'score_id')['c0']}"
    ws.write("sheet.csv", f"item,label,label confidence,Label notes,label Ada\n{item},no,1,looks fine,yes")
    assert ws.cli("review", "import", "sheet.csv", "--json").json["raters"] == ["Ada", "sheet"]
