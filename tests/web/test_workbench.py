"""The workbench over HTTP: its token, where it may write, and what typing never does."""

import json
import sqlite3
import stat
import time
from contextlib import closing
from functools import partial

import pytest
from playwright.sync_api import expect
from support.web import ServedApp
from support.workspace import rows

import evalstack
from evalstack.core import limits
from evalstack.services.runtime.environment import Environment
from evalstack.services.workbench.files import WorkspaceFiles
from evalstack.services.workbench.try_edit import TryRequest, try_edit

SPEC = "# Ours.\nname: shop\ndataset: data/cases.jsonl  # by hand\nobjective:\n  - exact_match\n"
REVIEW_TOKEN = "a-token-for-raters-only"


@pytest.fixture
def ws(ws):
    ws.write("specs/shop.yaml", SPEC)
    ws.write("specs/data/cases.jsonl", "".join(json.dumps(row) + "\n" for row in rows(6, wrong=[2])))
    return ws


def files_in(ws):
    return {path: path.read_bytes() for path in ws.folder.rglob("*") if path.is_file()}


def checked(app, text, file="specs/shop.yaml"):
    reply = app.editor.post("/workbench/check", data={"file": file, "text": text})
    assert reply.status_code == 200, reply.text
    return reply.text


def version(app, file="specs/shop.yaml"):
    return app.editor.post("/workbench/text", data={"file": file}).json()["version"]


def test_the_review_token_opens_no_address_of_the_workbench(ws):
    before = files_in(ws)
    with ServedApp(ws.store, token=REVIEW_TOKEN) as app:
        paths = app.server.config.app.openapi()["paths"]
        addresses = [(method, path) for path in paths for method in paths[path] if path.startswith("/workbench")]
        app.client.get(f"/?token={REVIEW_TOKEN}")
        assert len(addresses) > 20
        assert {app.client.request(method, path).status_code for method, path in addresses} == {403}
        assert "Workbench" not in app.client.get("/").text
        assert "Workbench" in app.editor.get("/").text
    assert files_in(ws) == before


def test_loopback_needs_the_edit_token_too(app):
    assert app.client.get("/").status_code == 200
    assert app.client.get("/workbench", params={"token": "a guess"}).status_code == 403
    opened = app.client.get("/workbench", params={"token": app.guard.edit_token}, follow_redirects=True)
    assert (opened.url.query, "specs/shop.yaml" in opened.text) == (b"", True)


def test_the_cookies_that_other_ports_are_sent_neither_act_nor_read_a_file(ws, app, editing_page):
    page, before = editing_page, files_in(ws)
    assert page.evaluate("location.href") == f"{app.url}/"
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    app.client.cookies.update(cookies)
    paths = app.server.config.app.openapi()["paths"]
    acts = [(method, path) for path in paths for method in paths[path] if method != "get" and "/review" not in path]
    for value in cookies.values():
        headers = {"X-Edit-Token": value, "Authorization": f"Bearer {value}"}
        assert {app.client.request(*act, headers=headers).status_code for act in acts} == {403}
    shown = app.client.get("/workbench/edit?file=specs/shop.yaml")
    assert (len(acts) > 15, shown.status_code, "by hand" in shown.text, files_in(ws)) == (True, 200, False, before)

    page.goto("/workbench/edit?file=specs/shop.yaml")
    expect(page.locator("textarea")).to_have_value(SPEC)


def test_writes_stay_within_their_folders(ws, app):
    ws.write(".env", "KEY=mine\n")
    ws.write("tasks/own.yaml", "mine\n")
    (ws.folder / "specs/linked.yaml").symlink_to(ws.folder / ".env")
    (ws.folder / "specs/dangling.yaml").symlink_to(ws.folder / "tasks/new.py")
    (ws.folder / "specs/through").symlink_to(ws.folder / "tasks")
    before = files_in(ws)
    for name in (
        *(".env", "specs/.env", "tasks/own.yaml", "specs/../.env", "specs/../tasks/a.yaml", "specs/a.py", "specs", ""),
        *("specs/linked.yaml", "specs/dangling.yaml", "specs/through/a.yaml", f"{ws.folder}/specs/a.yaml"),
        *("specs/a\0.yaml", f"specs/{'a' * 300}.yaml", "specs/shop.yaml/a.yaml"),
    ):
        assert app.editor.post("/workbench/save", data={"file": name, "text": "x"}).status_code == 400, name
        assert "mine" not in app.editor.post("/workbench/text", data={"file": name}).text, name
    for name in ("../a.csv", ".env", "a.py", "..", "a/b.csv", ""):
        assert app.editor.put("/workbench/uploads", params={"name": name}, content=b"x").is_client_error, name
    for folder in ("..", "specs/.."):
        assert app.editor.put("/workbench/uploads", params={"name": "a.md", "folder": folder}).is_client_error
    assert files_in(ws) == before


def test_an_upload_has_a_limit_and_replaces_nothing(ws, app, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 1000)
    before = files_in(ws)
    for content in (b"x" * 1001, iter([b"x" * 600] * 2)):  # the second does not announce its length
        assert app.editor.put("/workbench/uploads?name=big.csv", content=content).status_code == 413
    assert files_in(ws) == before
    assert app.editor.put("/workbench/uploads?name=cases.jsonl", content=b"{}").json() == "specs/data/cases-2.jsonl"
    assert files_in(ws) == before | {ws.folder / "specs/data/cases-2.jsonl": b"{}"}


@pytest.mark.parametrize(
    ("name", "saved"), [("a.csv", ["a.csv", "a-2.csv"]), ("a.md", ["documents/a.md", "documents-2/a.md"])]
)
def test_two_uploads_of_one_name_at_once_are_both_kept(ws, name, saved):
    upload = partial(WorkspaceFiles(ws.folder).uploading, name, "", is_one_of_several=False)
    with upload() as (first, _), upload() as (second, _):
        first.write(b"first")
        second.write(b"second")
    assert [(ws.folder / "specs/data" / each).read_text() for each in saved] == ["first", "second"]


def test_a_save_keeps_every_byte_and_is_refused_over_a_change_on_disk(ws, app):
    path = ws.write("specs/shop.yaml", SPEC.replace("\n", "\r\n").encode())
    path.chmod(0o640)
    form = {"file": "specs/shop.yaml", "version": version(app), "text": SPEC + "  - contains  # é\n"}
    assert app.editor.post("/workbench/save", data=form).status_code == 200
    assert path.read_bytes() == (saved := form["text"].replace("\n", "\r\n").encode())
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    for stale in (form["version"], ""):
        assert app.editor.post("/workbench/save", data=form | {"version": stale, "text": "x"}).status_code == 409
    assert path.read_bytes() == saved


def test_typing_runs_no_code_and_no_query_and_calls_nothing(ws, app, provider, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    own = "def short(output, most=open('ran', 'w').write('') + 9): ...\n\ndef answer(input): ...\n"
    ws.write("tasks/own.py", own)
    with closing(sqlite3.connect(ws.folder / "specs/chats.db")):
        pass  # it has no table, so a query would be a mistake
    before = files_in(ws)
    for addition, reason in (
        ("  - short\n", "run tasks/own.py"),
        ("targets:\n  bot: {python: own.short}\n", "run tasks/own.py"),
        ("  - similarity: {model: nobody/has-this}\n", "download nobody/has-this"),
    ):
        reply = checked(app, SPEC + addition)
        assert "No mistake so far" in reply and (reason in reply or "extra <code>local" in reply), reply
    query = "dataset: {sql: {url: 'sqlite:///chats.db', query: 'SELECT * FROM chats'}}"
    reply = checked(app, SPEC.replace("dataset: data/cases.jsonl", query) + "  - exact_macth\n")
    assert all(
        words in reply for words in ("run the query", "1 mistake", "Line 6", "Did you mean <code>exact_match</code>?")
    )
    judged = SPEC + "".join(f"{key}: {json.dumps(value)}\n" for key, value in provider.judging().items())
    assert "about 6 calls" in checked(app, judged)
    gate = "gates: [{metric: quality, min: 0.9}]\n"
    for text, forecast in (
        (judged.replace("- exact_match", "- short: {most: 3}"), "about 6 calls"),
        (judged + "targets: {bot: {python: own.answer}}\nrepeats: 2\n", "about 12 calls"),
        (judged.replace("dataset: data/cases.jsonl", query).replace('"id"', '"sample": 0.5, "id"'), "about 50 calls"),
    ):
        reply = checked(app, text + gate)
        assert all(words in reply for words in ("A rough forecast", forecast, "Advice: calibration")), reply
    assert (files_in(ws), provider.received) == (before, [])

    form = {"file": "specs/shop.yaml", "text": SPEC + "  - short\n"}
    assert "No mistakes" in app.editor.post("/workbench/check-fully", data=form).text
    assert (ws.folder / "ran").exists()


@pytest.mark.parametrize(("limit", "size", "first"), [("CASES_WHILE_TYPING", 4, 4), ("BYTES_WHILE_TYPING", 1, 1)])
def test_typing_reads_only_the_first_cases_of_large_data(ws, app, monkeypatch, limit, size, first):
    monkeypatch.setattr(limits, limit, size)
    with (ws.folder / "specs/data/cases.jsonl").open("a") as file:
        file.write(json.dumps({"id": "late", "output": "a", "reference": "a", "team": "red"}) + "\n")
    reply = checked(app, SPEC)
    assert all(words in reply for words in ("No mistake so far", "Check fully", f"{first} case")), reply
    sliced = SPEC.replace("data/cases.jsonl", "{path: data/cases.jsonl, slices: team}")
    assert "No mistake so far" in checked(app, sliced)
    assert "1 mistake" in checked(app, SPEC + "  - exact_macth\n")


def test_judges_and_flows_are_checked_at_their_own_lines(ws, app):
    ws.write("registry/judges/tone.yaml", "criteria: Polite.\n")
    for spec in (SPEC, SPEC + "judge_model: openai/gpt-4o-mini\njudge:\n  - use: tone\n"):
        ws.write("specs/shop.yaml", spec)
        reply = checked(app, "criteria: Polite.\nscael: pass_fail\n", "registry/judges/tone.yaml")
        assert "1 mistake" in reply and "Line 2" in reply and "Did you mean <code>scale</code>?" in reply
    assert "about 6 calls" in checked(app, "criteria: Kind.\n", "registry/judges/tone.yaml")
    ws.write("specs/a.yaml", spec + "  - use: correctness\n")
    form = {"file": "registry/judges/tone.yaml", "text": "criteria: Kind.\n", "spec": "specs/shop.yaml"}
    assert "about 6 calls" in app.editor.post("/workbench/check", data=form).text
    ws.write("flows/shop.yaml", "spec: ../specs/shop.yaml\ninterval: 1h\n")
    assert "Line 2" in checked(app, "spec: ../specs/shop.yaml\ncron: 61 * * * *\n", "flows/shop.yaml")


def test_a_schedule_with_a_mistake_is_not_written_and_none_runs_unasked(ws, app):
    form = {"spec": "specs/shop.yaml", "when": "0 2 * * *", "timezone": "Europe/Berlin"}
    for mistake in ({"when": "often"}, {"timezone": "Europe/Bern"}, {"notify": "https://example.com/secret"}):
        assert app.editor.post("/workbench/schedules", data=form | mistake).status_code == 400
    assert not list(ws.folder.glob("flows/*"))
    app.editor.post("/workbench/schedules", data=form)
    written = (ws.folder / "flows/shop.yaml").read_text()
    assert written == "spec: ../specs/shop.yaml\ncron: 0 2 * * *\ntimezone: Europe/Berlin\n"
    listed = app.editor.get("/workbench/schedules/flows").text
    assert "02:00 CE" in listed and "Switch on" in listed


def test_questions_without_answers_get_a_target_and_no_python(ws, app):
    sheet = b"question,expected\nCapital of Peru?,Lima\nCapital of Chad?,N'Djamena\n"
    source = app.editor.put("/workbench/uploads?name=shop.csv", content=sheet).json()
    assert 'name="system"' in app.editor.get("/workbench/new/questions", params={"source": source}).text
    form = {"source": source, "yes-objective": "on"}
    assert "has no answers" in app.editor.post("/workbench/new", data=form).text
    form |= {"system": "openai/gpt-4o-mini"}
    assert "nothing to score" in app.editor.post("/workbench/new", data=form | {"yes-rag": "on"}).text
    assert app.editor.post("/workbench/new", data=form).headers["location"].endswith("shop-2.yaml")
    assert ws.cli("check", "specs/shop-2.yaml", "--json").json["estimate"]["calls"] == 2
    assert sorted(path.name for path in ws.folder.iterdir()) == ["registry", "specs"]


def test_a_kind_of_failure_is_kept_once_it_has_been_grouped(ws, app):
    run, form = evalstack.run("specs/shop.yaml").run, {"target": "recorded", "metric": "exact_match", "kind": "1"}
    assert "1 of 6 score under 1" in (shown := app.client.get(f"/runs/{run}/kinds").text) and "<form" not in shown
    job = app.editor.post(f"/workbench/runs/{run}/group", data=form).headers["location"]
    while "data-again" in app.editor.get(f"{job}/state").text:
        time.sleep(0.1)
    assert "Keep as regression cases" in app.editor.get(f"/runs/{run}/kinds").text
    assert "Added 1 case" in app.editor.post(f"/workbench/runs/{run}/keep-kind", data=form).text
    assert json.loads((ws.folder / "specs/data/regressions.jsonl").read_text())["input"] == "Question 2?"


def test_a_trial_asks_a_target_again_only_where_it_was_edited(ws):
    ws.write("tasks/bot.py", "def old(input):\n    return 'no'\n\ndef new(input):\n    return 'reply-00001'\n")
    spec = ws.write("specs/shop.yaml", text := SPEC + "targets:\n  bot: {python: bot.old}\n")
    run = evalstack.run(spec).run
    ((step,),) = ws.sql("SELECT id FROM steps WHERE metric IS NOT NULL")
    for edited, expected in ((text, (False, "no", 0)), (text.replace("old", "new"), (True, "reply-00001", 1))):
        tried = try_edit(TryRequest(run, step, 1, 0, 2, spec, edited), Environment(ws.store))
        assert (tried.asked_target, tried.cases[0].new.output, tried.cases[0].new.value) == expected
        assert (tried.cases[0].case_id, [case.old.value for case in tried.cases]) == ("c1", [0, 0, 0])
