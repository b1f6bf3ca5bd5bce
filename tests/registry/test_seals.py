"""Seals show each record that was altered, removed or added, and nothing that evalstack does itself breaks them."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support import first_release
from support.claims import judge_claims
from support.provider import KEY, grade
from support.workspace import questions, rows

import evalstack
from evalstack.core.results.calls import Call
from evalstack.core.results.scores import Score
from evalstack.core.results.step_settings import StepSettings
from evalstack.core.versions import Lineage, Version
from evalstack.registry.connection.store import Store
from evalstack.registry.model_calls.calls import SqlCallLog
from evalstack.registry.run_data import results, runs
from evalstack.registry.seals.removal import Removal
from evalstack.registry.seals.verification import verify
from evalstack.registry.tables import scores

LABELLED = [row | {"stars": 5 if i else 1} for i, row in enumerate(rows(3)[:2])] + rows(3)[2:]
ALTERATIONS = {
    "UPDATE scores SET value = 1 WHERE id = 1": ["score 1 was altered"],
    "UPDATE scores SET reason = 'Fine.' WHERE id = 1": ["score 1 was altered"],
    "UPDATE scores SET reason = NULL, details = NULL, salt = NULL WHERE id = 1": ["score 1 was altered"],
    "UPDATE scores SET computed_at = 'never', calls = '[' WHERE id = 1": ["score 1 was altered"],
    "DELETE FROM scores WHERE id = 1": ["score 1 is missing"],
    "INSERT INTO scores (id, step, position, trial, computed_in, computed_at, status, value) "
    "SELECT 99, step, 0, 1, 1, computed_at, status, 1 FROM scores WHERE id = 1": ["score 99 was added"],
    "UPDATE outputs SET fields = replace(fields, 'Hello', 'Bye') WHERE id = 2": ["output 2 was altered"],
    "UPDATE calls SET reply = '{}' WHERE id = 1": ["call 1 was altered"],
    "UPDATE run_cases SET case_id = 'x' WHERE position = 2": ["case at position 2 was altered"],
    "UPDATE cases SET fields = replace(fields, 'Question 1', 'Q')": ["content of the case at position 1 was altered"],
    "UPDATE cases SET fields = NULL WHERE fields LIKE '%Question 1%'": ["content of the case at position 1 is missing"],
    "UPDATE runs SET report = replace(report, '0.75', '0.95')": ["report of run number 1 was altered"],
    "INSERT INTO screened_cases VALUES (2, 0, 0, 'settled', 1, 1, '[]')": ["screened case of step 2 was added"],
    "UPDATE steps SET label = 'bot@2' WHERE id = 1": ["step 1 was altered"],
    "UPDATE seals SET created_at = '2020-01-01 00:00:00.000000'": ["seal 1 was altered"],
}


def faults(url, seal=None):
    with closing(Store.open(url)) as store:
        return [str(fault).replace(f" (run {fault.run})", "") for fault in verify(store, seal).faults]


def judged_answers(ws, provider):
    provider.answer = lambda request: grade(4) if request.body["model"] == "grader" else "Hello"
    sections = provider.judging() | {"targets": {"bot": "bot"}}
    sections["models"]["bot"] = provider.model("openai/bot")
    return ws.run(questions(3), **sections)


def altered_copy(ws, statement):
    with closing(sqlite3.connect(ws.folder / "store.db")) as real, closing(sqlite3.connect("copy.db")) as copy:
        real.backup(copy)
        assert copy.executescript(statement) and copy.total_changes
    return f"sqlite:///{ws.folder}/copy.db"


def test_each_change_is_named(ws, provider):
    judged_answers(ws, provider)
    assert ws.cli("verify", "--json").json["faults"] == []
    assert {statement: faults(altered_copy(ws, statement)) for statement in ALTERATIONS} == ALTERATIONS
    [rubric] = faults(altered_copy(ws, "UPDATE versions SET content = replace(content, 'is right', 'is ${LAWFUL}')"))
    assert rubric.startswith(f"version {ws.last.results[0].judge_version[:12]}")
    assert "seal is missing" in faults(altered_copy(ws, "DELETE FROM seals; DELETE FROM seal_parts"))
    assert "report of run number 1 is missing" in faults(altered_copy(ws, "DELETE FROM runs"))


def test_only_a_seal_kept_elsewhere_shows_a_rewritten_chain(ws):
    ws.run(rows(2), objective=["exact_match"])
    kept = ws.cli("verify", "--json").json["seal"]
    ws.run()
    assert "number 1 of 2" in ws.cli("verify", "--seal", kept.upper()).out
    evalstack.run("spec.yaml", store=(other := f"sqlite:///{ws.folder}/rewritten.db"))
    assert faults(other) == []
    assert f"seal {kept} is missing" in ws.cli("verify", "--store", other, "--seal", kept, code=1).out
    assert "32 hexadecimal digits" in ws.cli("verify", "--seal", "abc", code=2).err


def test_a_receipt_changes_no_figure_and_hides_no_earlier_change(ws, provider):
    judged_answers(ws, provider)
    ws.sql("UPDATE scores SET reason = 'Fine.' WHERE id = 1")
    with closing(Store.open(ws.store)) as store, store.writing(alone=True) as connection:
        removal = Removal(connection)
        removal.rewrite(scores, scores.c.id == 2, lambda _: {"reason": None, "value": 1.0})
        removal.seal("erase", {})
    ws.cli("prune", "--older-than", "0s")
    assert sorted(faults(ws.store)) == ["score 1 was altered", "score 2 was altered"]


@pytest.mark.both_stores
def test_labels_are_sealed_and_their_outputs_outlast_pruning(ws, provider):
    ws.spec(LABELLED, **provider.judging(), objective=["classification"], human={"labels": {"quality": "stars"}})
    ws.run()
    ws.cli("calibrate", "spec.yaml")
    pruned = ws.cli("prune", "--older-than", "0s")
    assert "--with-labelled" in pruned.out and faults(ws.store) == []
    assert [f"reply-0000{i}" in ws.everything_stored() for i in range(3)] == [True, True, False]
    ws.cli("prune", "--older-than", "0s", "--with-labelled")
    assert "reply-0000" not in ws.everything_stored() and faults(ws.store) == []
    ws.sql("UPDATE labels SET value = 0.5 WHERE id = 1")
    ws.sql("DELETE FROM calibrations")
    assert faults(ws.store) == ["label 1 was altered", "calibration 1 is missing"]


def start(store):
    new = runs.NewRun(runs.new_id(), "run", "test", "", "", None, "0", "", 0)
    step = runs.NewStep("recorded", "m", "objective", Lineage(Version("metric", {})), StepSettings("m", [], 1, {}))
    number = runs.start(store, new, [step])
    return number, runs.steps_of(store, number)[0].id


@pytest.mark.both_stores
def test_runs_side_by_side_with_retries_and_late_replies_keep_the_chain_whole(store_url):
    def run(_):
        number, step = start(store)
        odd = [Score(1), Score(-0.0, reason="a\0\ud800"), Score(0.1, details={"k": [1]}), Score.skipped("No.")] * 70
        computed = [((position, 0), None, score) for position, score in enumerate(odd)]
        for attempt in (computed[:100], computed[:100], computed):
            results.add(store, number, step, attempt)
        SqlCallLog(store, number).record([(Call("m", {"messages": []}, {"content": "In time"}), None)])
        assert verify(store).faults == []
        seal = runs.finish(store, number, "passed", {"results": []}, window_closed=False)
        assert runs.finish(store, number, "passed", {"results": []}, window_closed=False) == seal
        SqlCallLog(store, number).record([(Call("m", {"messages": []}, {"content": "Late"}), None)])

    with closing(Store.open(store_url)) as store, ThreadPoolExecutor(4) as threads:
        list(threads.map(run, range(4)))
        found = verify(store)
    assert (found.faults, found.seals, found.sealed_runs) == ([], 8, 4)


def test_what_a_killed_run_stored_is_sealed(ws, monkeypatch):
    with closing(Store.open(ws.store)) as store:
        number, step = start(store)
        results.add(store, number, step, [((0, 0), None, Score(0))])
        assert [run.why for run in verify(store).unsealed] == ["not ended yet"]
        monkeypatch.setattr(runs, "is_dead", lambda _: True)
        runs.mark_crashed(store)
        assert (verify(store).faults, verify(store).sealed_runs) == ([], 1)
    ws.sql("UPDATE scores SET value = 1")
    ws.sql("UPDATE runs SET status = 'passed'")
    assert faults(ws.store) == ["seal is missing", "score 1 was altered"]


def test_nothing_shows_an_altered_score_as_genuine(ws, provider):
    ws.spec(rows(2), **provider.judging())
    seal = ws.cli("run", "spec.yaml", "--json", "--junit", "junit.xml", "--markdown", "summary.md").json["seal"]
    assert all(
        seal in text for text in (ws.cli("show").out, *(Path(f).read_text() for f in ("junit.xml", "summary.md")))
    )
    assert seal in ws.cli("audit", 1).out
    ws.run()  # its scores, 3 and 4, show the reasons of 1 and 2
    ws.sql("UPDATE scores SET reason = 'Flawless.' WHERE id = 1")
    [(edited,)] = ws.sql("SELECT position FROM scores WHERE id = 1")  # replies arrive in any order
    is_of_edited = {score: position == edited for score, position in ws.sql("SELECT id, position FROM scores")}
    assert sorted(is_of_edited.values()) == [False, False, True, True]
    for score, expected in is_of_edited.items():
        assert ws.cli("audit", score, "--json", code=int(expected)).json["altered"] == expected
    assert "not genuine" in ws.cli("show").out and "not genuine" in ws.cli("export").err
    provider.take()
    assert "not replayed" in ws.cli("audit", 1, "--replay", code=1).err and provider.take() == []
    ws.sql("DELETE FROM scores WHERE id = 2")
    assert ws.cli("audit", 2, "--json", code=1).json["faults"][0]["fault"] == "missing"


def test_the_first_releases_runs_are_unsealed_with_their_content_checked(ws):
    first_release.restore(ws.store)
    found = ws.cli("verify", "--json").json
    assert (found["faults"], found["sealed_runs"], len(found["unsealed"])) == (
        [],
        0,
        len(ws.sql("SELECT id FROM runs")),
    )
    ws.cli("prune", "--older-than", "0s")
    assert faults(ws.store) == []
    ws.sql("UPDATE versions SET content = '{}' WHERE hash = (SELECT MIN(hash) FROM versions)")
    [fault] = faults(ws.store)
    assert fault.startswith("version ")


def test_a_replay_needs_only_the_store(ws, provider):
    judges = {"rubric": {"id": "quality", "criteria": "It suits {{ input }}"}}, {"use": "tone"}, "faithfulness"

    def answering(score):
        return lambda request: judge_claims(request) if '"claims"' in request.prompt else grade(score)

    provider.answer = answering(4)
    ws.run([{"id": "a", "input": "Why?", "output": "So.", "contexts": ["So."]}], **provider.judging(*judges))
    sent = provider.take()
    Path("cases.jsonl").unlink()
    provider.answer, provider.served = answering(1), "newer"

    def replayed(metric, *options):
        return ws.cli("audit", ws.scores(metric, "score_id")["a"], "--replay", *options)

    replays = [replayed(metric, "--json").json["replay"] for metric in ("quality", "tone", "faithfulness")]
    assert [(each["value"], each["model_served"]) for each in replays] == [(0, "newer"), (0, "newer"), (1, "newer")]
    assert sorted(repr(sorted(each.body.items())) for each in provider.take()) == sorted(
        repr(sorted(each.body.items())) for each in sent
    )
    Path("spec.yaml").unlink()
    shown = replayed("quality", "--key-variable", "LOOPBACK_KEY").out
    assert "served-2026-01-01" in shown and "newer" in shown
    assert KEY in str(provider.take()[0].headers) and ws.sql("SELECT COUNT(*) FROM calls") == [(len(sent),)]
