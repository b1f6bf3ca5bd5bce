"""No run, comparison or calibration rests on a record that was changed in the database."""

import pytest
from support import first_release
from support.provider import grade
from support.sheets import label_all
from support.workspace import questions, rows

import evalstack

EXACT = {"objective": ["exact_match"], "gates": [{"metric": "exact_match", "min": 1}]}
GOOD = [{"metric": "quality", "min": 0.9}]
LABELLED = [row | {"stars": 5 if i % 2 else 1} for i, row in enumerate(rows(6))]


def faults(ws):
    return [f"{each['record']}: {each['fault']}" for each in ws.cli("verify", "--json", code=1).json["faults"]]


@pytest.mark.both_stores
def test_an_edited_score_is_computed_again_and_the_others_are_reused(ws):
    ws.run(rows(5, wrong=[2]), **EXACT)
    ws.sql("UPDATE scores SET value = 1 WHERE position = 2")
    assert ws.run().status == "failed"
    assert ws.sql("SELECT position FROM scores WHERE computed_in = 2") == [(2,)]
    assert not ws.cli("show", "--json").json["altered"]


@pytest.mark.parametrize(
    "statements",
    [
        ["UPDATE scores SET key = (SELECT key FROM scores WHERE value = 0) WHERE position = 2"],
        ["UPDATE scores SET value = 1, computed_at = 'never', counts = '[', computed_in = 'x', step = 9"],
        ["UPDATE scores SET value = 1", "DELETE FROM seal_parts"],
        ["UPDATE scores SET value = 1", "UPDATE seal_parts SET low = 'x', figures = 1"],
        [
            "INSERT INTO scores (step, position, trial, key, computed_in, computed_at, status, value) "
            "SELECT step, 9, 0, key, 1, computed_at, status, 1 FROM scores WHERE value = 0"
        ],
    ],
)
def test_no_other_change_to_the_cache_passes_a_gate(ws, statements):
    ws.run(rows(3, wrong=[1]), **EXACT)
    for statement in statements:
        ws.sql(statement)
    assert ws.run().result("exact_match").value == pytest.approx(2 / 3)
    assert faults(ws)


@pytest.mark.both_stores
def test_an_edited_output_or_verdict_comes_from_its_reply_and_an_edited_reply_is_asked_for_again(ws, provider):
    provider.answer = lambda request: grade(2) if request.body["model"] == "grader" else "Hello"
    sections = provider.judging() | {"targets": {"bot": "bot"}, "gates": GOOD}
    sections["models"]["bot"] = provider.model("openai/bot")
    ws.run(questions(2), **sections)
    provider.take()
    ws.sql("UPDATE outputs SET fields = replace(fields, 'Hello', 'Perfect')")
    ws.sql("UPDATE scores SET value = 1")
    assert (ws.run().result("quality").value, provider.take()) == (0.25, [])
    assert ws.audit("quality", "c0")["produced"]["fields"]["output"] == "Hello"
    ws.sql("UPDATE scores SET value = 1")
    ws.sql("UPDATE calls SET reply = replace(reply, '2', '5') WHERE reply LIKE '%score%'")
    assert (ws.run().result("quality").value, len(provider.take())) == (0.25, 2)


def test_a_row_cannot_pass_for_one_of_the_first_release(ws):
    first_release.restore(ws.store)
    ws.run(rows(1, wrong=[0]), **EXACT)
    ws.sql(
        "INSERT INTO scores (step, position, trial, key, computed_in, computed_at, status, value) "
        "SELECT (SELECT min(step) FROM scores), 99, 0, key, 1, computed_at, status, 1 FROM scores "
        "ORDER BY id DESC LIMIT 1"
    )
    assert ws.run().status == "failed"
    assert [fault.rpartition(": ")[2] for fault in faults(ws)] == ["added"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE calibrations SET report = json_set(report, '$.kappa', 1)",
        "DELETE FROM calibrations WHERE id = 2",
        "UPDATE calibrations SET judge_version = (SELECT hash FROM versions WHERE kind = 'model') WHERE id = 2",
        "UPDATE scores SET model_served = 'newer'",
    ],
)
def test_a_run_refuses_an_altered_calibration_until_there_is_a_new_one(ws, provider, statement):
    gates = [{"metric": "quality", "min_kappa": 0.9, "min_labels": 6}]
    ws.spec(LABELLED, **provider.judging(), human={"labels": {"quality": "stars"}}, gates=gates)
    for _ in range(2):
        ws.cli("calibrate", "spec.yaml")
    ws.sql(statement)
    assert "Its calibration cannot be trusted" in ws.refusal()
    ws.cli("calibrate", "spec.yaml")
    assert ws.run().gates[0].reason == "Kappa 0.000 on 6 labels is below 0.9."


def test_an_altered_label_gives_no_calibration_and_no_corrected_rate(ws, provider):
    ws.run(rows(50), **provider.judging(), human={"sample": 1})
    label_all(ws, lambda row: {"label": "4"})
    assert evalstack.load_run().results[0].corrected.labels == 50
    ws.sql("UPDATE labels SET value = 1 WHERE id = 7")
    assert "were altered" in evalstack.load_run().results[0].not_corrected
    assert "label 7 was altered" in ws.cli("calibrate", "spec.yaml", code=2).err


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE runs SET pruned_at = started_at WHERE number = 2",
        "UPDATE runs SET pruned_at = started_at WHERE number = 1",
        "UPDATE runs SET pruned_at = NULL",
    ],
)
def test_the_date_of_pruning_is_that_of_its_receipt(ws, statement):
    ws.run(rows(2), **EXACT)
    ws.cli("prune", "--older-than", "0s")
    ws.run()
    ws.cli("verify")
    ws.sql(statement)
    assert faults(ws) == ["date of pruning: altered"]


@pytest.mark.parametrize(
    "statement", ["UPDATE scores SET value = 0", "UPDATE run_cases SET case_id = 'x' WHERE position = 0"]
)
def test_an_altered_run_is_no_baseline_and_a_comparison_says_so(ws, statement):
    sections = {"objective": ["exact_match"], "gates": [{"metric": "exact_match", "max_drop": 0.1}]}
    first = ws.run(rows(4), {"baseline": "none"}, **sections).run
    ws.sql(statement)
    ws.spec(rows(4, wrong=[0]), **sections)
    assert "not genuine, so it cannot be a baseline" in ws.cli("run", "spec.yaml", "--baseline", first, code=2).err
    assert "not genuine" in ws.cli("export", "--baseline", "-o", "baseline.csv", code=2).err
    compared = evalstack.compare(first, ws.run(options={"baseline": "none"}).run)
    assert compared.altered and [note[:26] for note in compared.notes] == ["A: This run is not genuine"]


def test_an_altered_output_is_not_scored_again(ws):
    first = ws.run(rows(2), objective=["exact_match"]).run
    ws.sql("UPDATE cases SET fields = replace(fields, 'reply', 'answer')")
    ws.run(rows(3)[2:], objective=[{"exact_match": {"extract": "reply"}}])
    assert "cannot be scored again" in ws.cli("compare", first, "latest", "--rescore", code=2).err


def test_an_export_does_not_trust_the_view(ws):
    ws.run(rows(1, wrong=[0]), **EXACT)
    [(view,)] = ws.sql("SELECT sql FROM sqlite_master WHERE name = 'score_lineage'")
    ws.sql("DROP VIEW score_lineage")
    ws.sql(view.replace("s.value", "1.0 AS value"))
    assert list(ws.last.to_frame()["value"]) == [0]
