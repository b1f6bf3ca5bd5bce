"""The workbench in a real browser. Its work is done in real processes, and its schedules are Prefect's."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect
from support.provider import failure, grade
from support.web import ServedApp, follow, press
from support.workspace import rows

import evalstack

RULE = "A number that ends in 3 fails."


@pytest.fixture
def ws(ws, provider):
    ws.write("registry/models/grader.yaml", json.dumps(provider.model()))
    return ws


def number(request):
    return int(re.search(r"Question (\d+)", request.body["messages"][-1]["content"])[1])


def click(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def upload(page, **files):
    follow(page.get_by_role("link", name="New spec").first)
    given = [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files.items()]
    page.locator("input[type=file]").set_input_files(given)
    page.wait_for_url("**/workbench/new/questions?*")


def test_a_spreadsheet_becomes_a_scheduled_gated_reviewed_evaluation(ws, provider, app, editing_page):
    page, may_answer, refused = editing_page, threading.Event(), {3}

    def answer(request):
        may_answer.wait()
        return failure(400) if number(request) in refused else grade("fail" if number(request) < 2 else "pass", "Off.")

    provider.answer = answer
    lines = [f"Question {n}?,{'no' if n < 2 else f'reply {n}'},reply {n}\n" for n in range(8)]
    upload(page, **{"Shop answers.csv": "Frage,Bot,Richtig\n" + "".join(lines)})
    for meaning, column in (("The question", "Frage"), ("The answer to score", "Bot"), ("The right answer", "Richtig")):
        with page.expect_navigation():
            page.get_by_label(meaning).select_option(column)
    page.get_by_label("free text").check()
    page.get_by_label("production traffic").check()
    page.get_by_label("The judge").fill("grader")
    click(page, "Write the spec")

    expect(page.locator("#checked")).to_contain_text("about 8 calls")
    editor = page.locator("textarea")
    text = editor.input_value().replace("sample: 0.02", "sample: 0.5") + "gates:\n  - {metric: corectness, min: 0.9}\n"
    editor.fill(text)
    expect(page.locator(".gutter .wrong")).to_have_attribute("data-number", str(text.count("\n")))
    editor.fill(text := text.replace("corectness", "correctness"))
    expect(page.locator(".gutter .wrong")).to_have_count(0)
    click(page, "Save and run")

    expect(page.get_by_role("heading", name="Running", exact=True)).to_be_visible()
    expect(page.locator(".steps")).to_contain_text("0 of 8")
    assert (ws.folder / "specs/shop-answers.yaml").read_text() == text
    may_answer.set()
    expect(page.get_by_role("button", name="Run only the 1 error again")).to_be_visible()
    provider.take()
    refused.clear()
    with_error = page.url
    click(page, "Run only the 1 error again")
    page.wait_for_url(lambda url: "/runs/" in url and url != with_error)  # the job's page may show only for an instant
    expect(page.locator("main")).to_contain_text("Failed 1 of 1 gate.")
    expect(page.locator(".kind").first).to_be_visible()
    assert [number(request) for request in provider.take()] == [3]

    follow(page.get_by_role("link", name="Review", exact=True).last)
    follow(page.get_by_role("link", name="Start labelling"))
    page.get_by_label("Name").fill("first rater")
    press(page, "Enter")
    follow(page.locator("button[name=label]:visible").first)
    assert ws.sql("SELECT count(*) FROM labels") == [(1,)]

    follow(page.get_by_role("link", name="Workbench"))
    follow(page.get_by_role("link", name="Schedule", exact=True))
    page.get_by_label("When").fill("10s")
    click(page, "Write the schedule")
    expect(page.get_by_role("button", name="Switch off")).to_be_visible()

    app.stop()
    before = ws.sql("SELECT id FROM runs")
    with ServedApp(ws.store) as restarted:
        page.goto(restarted.edit_url)
        page.goto(f"{restarted.url}/workbench/schedules")
        since = "".join(f":not(:has([href='/runs/{run}']))" for (run,) in before)
        expect(page.locator(f".flow li{since}").last).to_contain_text("failed")
        click(page, "Switch off")
        expect(page.locator(".flow h2")).to_contain_text("off")
    assert ws.sql("SELECT DISTINCT flow FROM runs WHERE flow IS NOT NULL") == [("shop-answers (shop-answers)",)]


@pytest.mark.on_prefect
def test_a_run_outlives_its_app_and_is_cancelled_from_another(ws, provider, editing_page):
    page, may_answer = editing_page, threading.Event()
    provider.answer = lambda _: may_answer.wait() and grade("pass")
    spec = {"name": "slow", "dataset": rows(3), "judge_model": "grader", "judge": [{"use": "correctness"}]}
    ws.write("specs/slow.yaml", json.dumps(spec))
    with ServedApp(ws.store) as first:
        jobs = {first.editor.post("/workbench/run", data={"file": "specs/slow.yaml"}).headers["location"] for _ in "ab"}
    (job,) = jobs
    page.goto(job)
    expect(page.get_by_role("heading", name="Running", exact=True)).to_be_visible()
    click(page, "Cancel")
    expect(page.get_by_role("button", name="Run what is left")).to_be_visible()
    may_answer.set()
    assert ws.sql("SELECT status FROM runs") == [("incomplete",)]


def test_an_edited_rubric_is_tried_beside_labels_then_saved_and_tuned(ws, provider, editing_page):
    def answer(request):
        if "Write guidelines" in request.prompt:
            return json.dumps({"guidelines": [RULE]})
        return grade(
            "pass" if number(request) % 2 and not (RULE in request.prompt and is_missed(number(request))) else "fail"
        )

    def is_missed(n):
        return n % 10 in (3, 7)

    page, provider.answer = editing_page, answer
    data = [row | {"human": "pass" if n % 2 and not is_missed(n) else "fail"} for n, row in enumerate(rows(100))]
    ws.write("specs/data/cases.jsonl", "".join(json.dumps(row) + "\n" for row in data))
    judge = ws.write("registry/judges/quality.yaml", "criteria: It is right.  # as agreed\nscale: pass_fail\n")
    spec = "name: shop\ndataset: data/cases.jsonl\njudge_model: grader\njudge: [use: quality]\n"
    run = evalstack.run(ws.write("specs/shop.yaml", spec + "human: {labels: {quality: human}}\n")).run
    provider.take()

    page.goto(f"/runs/{run}/cases/3")
    click(page, "Keep as a regression case")
    expect(page.get_by_text("Added 1 case")).to_be_visible()
    assert json.loads((ws.folder / "specs/data/regressions.jsonl").read_text())["input"] == "Question 3?"
    follow(page.get_by_role("link", name="Try an edit"))
    expect(page.locator("#checked")).to_contain_text("No mistakes")
    page.locator("textarea").fill(edited := judge.read_text().replace("right.", f"right. {RULE}"))
    click(page, "Try it")
    expect(page.locator("#tried h2")).to_have_text("1 of 5 verdicts changed")
    expect(page.locator(".tried").first.locator(".chip")).to_have_text(["1.00", "0.00", "0.00"])
    assert (len(provider.take()), RULE in judge.read_text(), ws.sql("SELECT count(*) FROM runs")) == (5, False, [(1,)])

    judge.write_text(theirs := "criteria: It is correct.\nscale: pass_fail\n")
    click(page, "Save")
    expect(page.locator(".diff .removed")).to_contain_text("It is correct.")
    assert judge.read_text() == theirs
    click(page, "Replace the file with my text")
    expect(page.get_by_text("Saved registry/judges/quality.yaml")).to_be_visible()
    assert judge.read_text() == edited

    judge.write_text(edited.replace(f" {RULE}", ""))
    page.goto("/judge?name=quality")
    provider.take()
    click(page, "What would it cost?")
    expect(page.locator(".reply .done")).to_contain_text(re.compile(r"It would take .* \d+ calls"))
    assert provider.take() == []
    click(page, "Tune")
    expect(page.get_by_role("heading", name="Recommended: guidelines")).to_be_visible()
    assert RULE not in judge.read_text()
    click(page, "Save this judge")
    expect(page.get_by_text("Saved in registry/judges/quality.yaml")).to_be_visible()
    assert RULE in judge.read_text()


def test_a_gate_on_a_drop_is_run_against_the_baseline_that_is_picked(ws, editing_page):
    page, spec = editing_page, f"name: shop\ndataset: {json.dumps(rows(3))}\nobjective: [exact_match]\n"
    older, _ = (evalstack.run(ws.write("specs/shop.yaml", spec)).run for _ in "ab")
    page.goto("/workbench/edit?file=specs/shop.yaml")
    expect(page.locator("#checked")).to_contain_text("No mistakes")
    expect(page.get_by_label("Baseline")).to_be_hidden()
    page.locator("textarea").fill(spec + "gates:\n  - {metric: exact_match, max_drop: 0.1}\n")
    page.get_by_label("Baseline").select_option(older)
    click(page, "Save and run")
    expect(page.get_by_role("link", name="Edit the spec")).to_be_visible()
    assert ws.cli("show", "--json").json["baseline"] == older


def test_documents_become_cases_and_a_spec(ws, provider, editing_page):
    def answer(request):
        if "valid" in request.body["response_format"]["json_schema"]["schema"]["properties"]:
            return json.dumps({"reason": "Fine.", "valid": True})
        fact = re.search(r"Bike \d .*? years\.", request.prompt)[0]
        return json.dumps({"question": f"How long is {fact[:6]} covered?", "answer": "Years.", "quotes": [fact]})

    page, provider.answer = editing_page, answer
    upload(
        page, **{f"{n}.md": f"# Series {n}\n\nBike {n} has a frame that is covered for {n} years.\n" for n in (2, 3)}
    )
    expect(page.locator("main")).to_contain_text("Read 2 documents.")
    for label, value in (("writes the cases", "grader"), ("The system", "grader"), ("The judge", "grader")):
        page.get_by_label(label).fill(value)
    page.get_by_label("Cases", exact=True).fill("1")
    click(page, "Write the spec and its cases")
    expect(page.get_by_role("heading", name="1 case written by a model")).to_be_visible()
    follow(page.get_by_role("link", name="Open the spec"))
    expect(page.locator("#checked")).to_contain_text("No mistakes")
    assert not (ws.folder / "tasks").exists()
