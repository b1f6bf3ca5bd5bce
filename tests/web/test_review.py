"""Labelling a queue, and reading about judges, in a real browser."""

import csv
import re
import threading

import httpx
import pytest
from playwright.sync_api import expect
from support.nginx import proxy_to
from support.provider import grade
from support.web import ServedApp, follow, press, start_rating
from support.workspace import questions, rows

import evalstack

QUEUE = "/runs/latest/review"
EVERY_CASE = {"sample": 1}


def judged(ws, provider, data, name="test", **rubric):
    """A run in which every case is queued, and whose judge gives three in four the best of two levels."""
    rubric = {"id": "ok", "criteria": "Right.", "scale": "pass_fail"} | rubric
    if rubric["scale"] == "pass_fail":
        provider.answer = lambda request: grade(
            "pass" if int(re.search(r"reply-(\d+)", request.prompt)[1]) % 4 else "fail", "The judge's own reason."
        )
    return ws.run(data, name=name, **provider.judging({"rubric": rubric}), human=EVERY_CASE)


def case_on(page):
    return page.locator("h1").inner_text().split()[0]


def import_labels(ws, rater, label_of, first=None):
    """Fill in the top of a sheet of the whole queue."""
    file = ws.folder / f"{rater}.csv"
    ws.cli("review", "export", "--all", "-o", file)
    with file.open(encoding="utf-8-sig") as written:
        items = list(csv.DictReader(written))[:first]
    file.write_text("item,label\n" + "".join(f"{row['item']},{label_of(int(row['case'][1:]))}\n" for row in items))
    return ws.cli("review", "import", file).out


def test_a_slip_is_corrected_undone_and_listed(ws, provider, page):
    judged(ws, provider, rows(4))
    start_rating(page)
    first, address = case_on(page), page.url
    assert "own reason" not in page.content()
    press(page, "1")
    second = case_on(page)
    page.go_back()
    expect(page.get_by_text("Your label: fail")).to_be_visible()
    assert page.url == address
    page.get_by_label("Note").fill("On second thought")
    follow(page.get_by_role("button", name="pass"))
    expect(page.get_by_role("status")).to_have_text(f"You labelled {first} as pass.")
    assert case_on(page) == second

    # The second click of a double click, once the next case has loaded and before it has.
    page.get_by_role("button", name="fail").dblclick()
    expect(page.get_by_role("status")).to_have_text(f"You labelled {second} as fail.")
    page.get_by_role("button", name="fail").dispatch_event("click", {"detail": 2})
    press(page, "u")
    assert (case_on(page), page.get_by_text("Your label:").count()) == (second, 0)
    expect(page.locator("#progress")).to_contain_text("1 of 4 labelled by Ada")
    assert ws.sql("SELECT value, origin FROM labels ORDER BY id") == [
        (0, "review"),
        (1, "review"),
        (0, "review"),
        (0, "withdrawn"),
    ]
    assert evalstack.calibrate("spec.yaml").judges[0].n == 1

    follow(page.get_by_role("link", name="Your labels"))
    expect(page.locator("tbody tr")).to_have_text([re.compile(rf"{first}.*pass\s*On second thought", re.DOTALL)])
    follow(page.get_by_role("button", name="Undo"))
    expect(page.locator("#progress")).to_contain_text("0 of 4")
    assert ws.cli("judges", "--json").json["judges"][0]["agreement"][-1]["source"] == "calibration"


@pytest.mark.both_stores
def test_one_name_one_scale_and_old_queues(ws, provider, page):
    first = judged(ws, provider, rows(2)).run
    import_labels(ws, "Ada", lambda i: "pass", first=1)
    start_rating(page, " ada ")
    expect(page.locator("#progress")).to_contain_text("1 of 2 labelled by Ada")
    press(page, "2")
    assert "by Ada;" in import_labels(ws, "ADA", lambda i: "pass")
    assert ws.sql("SELECT rater FROM labels") == [("Ada",)] * 2
    ws.sql("UPDATE labels SET rater = 'ada' WHERE id = (SELECT max(id) FROM labels)")  # as release 0.1 stored it

    provider.answer = lambda request: grade(4)
    rescaled = judged(ws, provider, rows(2), scale=[1, 5]).run
    assert ws.cli("review", "export", "-o", "rescaled.csv", "--json").json["items"] == 2
    page.goto(QUEUE)
    expect(page.locator("#progress")).to_contain_text("0 of 2 labelled")
    follow(page.get_by_role("link", name="Start labelling"))  # the name is not asked again
    press(page, "4")

    ws.run(rows(1), name="other", objective=["exact_match"])
    columns = "kind, spec, spec_path, spec_text, evalstack_version, dataset_hash, cases, status, started_at, alive_at"
    for doubling in range(6):
        copy = f"SELECT id || '{doubling}', process, {columns} FROM runs WHERE spec = 'other'"
        ws.sql(f"INSERT INTO runs (id, process, {columns}) {copy}")
    page.goto("/review")
    expect(page.locator("tbody tr")).to_have_text([re.compile(rf"{rescaled}.*1 of 2 labelled\s+Ada \(1\)", re.DOTALL)])
    follow(page.get_by_role("link", name="Fully labelled"))
    expect(page.locator("tbody tr")).to_have_text([re.compile(rf"{first}.*2 of 2 labelled\s+Ada \(2\)", re.DOTALL)])


def test_queues_come_in_pages(ws, provider, page, monkeypatch):
    monkeypatch.setattr("evalstack.services.judges.queues.QUEUES_AT_ONCE", 2)
    runs = [judged(ws, provider, rows(1), name=name).run for name in "abcd"]
    page.goto("/review")
    expect(page.locator("tbody a.mono")).to_have_text([runs[3], runs[2]])
    follow(page.get_by_role("link", name="Older queues"))
    expect(page.locator("tbody a.mono")).to_have_text([runs[1], runs[0]])
    expect(page.get_by_role("link", name="Older queues")).to_have_count(0)


def test_equal_outputs_of_trials_count_once(ws, provider, page):
    provider.answer = lambda request: grade(4) if request.body["model"] == "grader" else "The same."
    sections = provider.judging()
    sections["models"]["bot"] = provider.model("openai/bot")
    ws.run(questions(12), **sections, targets={"bot": "bot"}, repeats=3, human=EVERY_CASE)
    start_rating(page)
    expect(page.locator("#progress")).to_contain_text("0 of 12 labelled")
    assert ws.cli("review", "export", "--all", "--json").json["items"] == 12


@pytest.mark.parametrize(
    "rubric",
    [
        {"criteria": None, "prompt": "Mind the law. Does {{ output }} follow {{ policy }}? {{ label }}"},
        {"criteria": None, "prompt": "Mind the law. Does {{ judge.answer }} follow {{ policy }}? {{ label }}"},
        {"prompt": "Mind the law. {{ criteria }} {{ output }} {{ policy }} {{ label }}"},
    ],
)
def test_the_rater_sees_what_the_judge_saw(ws, provider, page, rubric):
    provider.answer = lambda request: grade(4) if "My own musing" in str(request.body) else "My own musing"
    judged(ws, provider, [rows(1)[0] | {"policy": "No refunds.", "label": "5"}], scale=[1, 5], **rubric)
    start_rating(page)
    ws.cli("review", "export", "-o", "sheet.csv")
    for shown in (page.locator("main").inner_text(), (ws.folder / "sheet.csv").read_text()):
        assert [text in shown for text in ("No refunds.", "Mind the law.", "{{", "musing")] == [
            True,
            True,
            False,
            False,
        ]
    assert ws.cli("review", "import", "sheet.csv", "--json").json["added"] == 0


def test_ten_on_a_scale_to_ten(ws, provider, page):
    judged(ws, provider, rows(3), scale=[0, 10])
    start_rating(page)
    field = page.get_by_label("Label, 0 to 10")
    expect(field).to_be_focused()
    field.blur()  # as it is for an instant after a page has loaded
    page.keyboard.type("10")
    press(page, "Enter")
    follow(page.get_by_role("button", name="1", exact=True))
    expect(page.get_by_role("status")).to_contain_text("as 1.")
    assert ws.sql("SELECT value FROM labels ORDER BY id") == [(1,), (0.1,)]
    expect(field).to_be_focused()
    press(page, "u")
    expect(page.locator("#progress")).to_contain_text("1 of 3")
    press(page, "p")
    page.keyboard.type("7")
    expect(field).to_have_value("7")


def test_an_erased_case_leaves_the_queue(ws, provider, app):
    judged(ws, provider, rows(3))
    assert "0 of 3 labelled" in app.client.get("/review").text
    ws.cli("erase", "--text", "reply-00001", "--yes")
    assert "0 of 2 labelled" in app.client.get("/review").text


def test_a_label_serves_every_target_with_that_output(ws, provider):
    provider.answer = lambda request: grade(4) if request.body["model"] == "grader" else "The same."
    sections = provider.judging()
    sections["models"] |= {name: provider.model(f"openai/{name}") for name in ("one", "two")}
    ws.run(questions(50), **sections, targets={"one": "one", "two": "two"}, human=EVERY_CASE)
    import_labels(ws, "Ada", lambda i: 3)
    assert [result["corrected"]["value"] for result in ws.cli("show", "--json").json["results"]] == [0.5, 0.5]


def test_either_answer_of_a_comparison_may_come_first(ws, provider, page):
    provider.answer = lambda request: '{"reason": "", "winner": "tie"}'
    data = [{"id": f"c{i}", "input": f"Question {i}?", "old": "Worse.", "new": "Better."} for i in range(6)]
    compared = {"criteria": "Good.", "a": "old", "b": "new", "prompt": "{{ criteria }} Is {{ a }} above {{ b }}"}
    ws.run(data, **provider.judging({"pairwise": compared}), human=EVERY_CASE)
    start_rating(page)
    firsts = []
    for _ in data:
        firsts.append(page.locator(".two-answers .answer").first.inner_text())
        expect(page.locator("details")).to_contain_text(f"Is {firsts[-1]} above")
        press(page, "1" if firsts[-1] == "Better." else "3")
    assert set(firsts) == {"Worse.", "Better."}

    ws.cli("review", "export", "--all", "-o", "sheet.csv")
    with (ws.folder / "sheet.csv").open(encoding="utf-8-sig") as file:
        sheet = list(csv.DictReader(file))
    assert [row["a"] for row in sheet] == firsts
    lines = "".join(f"{row['item']},{'A' if row['a'] == 'Better.' else 'b'},new\n" for row in sheet)
    ws.cli("review", "import", ws.write("filled.csv", f"item,label by side,label by name\n{lines}"))
    assert ws.sql("SELECT value, count(*) FROM labels GROUP BY value") == [(1, 18)]


def test_a_queue_in_part_gives_agreement_and_a_corrected_rate(ws, provider, page):
    judged(ws, provider, rows(85))
    provider.take()
    why_not = "It is not corrected: that takes 50 labelled outputs, and 20 outputs of this queue are labelled."
    assert why_not in " ".join(import_labels(ws, "Bo", lambda i: "pass" if i % 2 else "fail", first=20).split())
    page.goto(QUEUE)
    expect(page.locator(".agreement")).to_contain_text(why_not)

    said = import_labels(ws, "Ada", lambda i: "pass" if i % 2 else "fail", first=60)
    corrected = ws.cli("show", "--json").json["results"][0]["corrected"]["value"]
    labelled = ws.sql("SELECT s.value = l.value FROM labels l JOIN scores s ON s.id = l.score WHERE rater = 'Ada'")
    page.reload()
    for shown in (said, page.locator(".agreement").inner_text()):
        text = " ".join(shown.split())
        assert "60 of 85 labelled" in text
        assert f"accuracy {sum(agreed for (agreed,) in labelled) / 60:.3f}" in text
        assert f"The judge's rate is 0.741. Corrected by 60 random labels, it is {corrected:.3f}" in text
        assert "Kappa between raters: Ada and Bo 1.00." in text
    assert (abs(corrected - 0.5) < 0.1, provider.take()) == (True, [])


@pytest.mark.parametrize(("limit", "is_doubted"), [(0.7, True), (0.2, False)])
def test_a_gate_that_the_corrected_rate_would_fail_is_pointed_out(ws, provider, app, limit, is_doubted):
    provider.answer = lambda request: grade("pass")
    judge = provider.judging({"rubric": {"id": "ok", "criteria": "Right.", "scale": "pass_fail"}})
    ws.run(rows(50), **judge, human=EVERY_CASE, gates=[{"metric": "ok", "min": limit}])
    import_labels(ws, "Ada", lambda i: "pass" if i % 2 else "fail")
    for shown in (ws.cli("show").out, app.client.get("/runs/latest").text):
        assert ("it is 0.500, which would not meet it." in " ".join(shown.split())) == is_doubted


def test_a_judge_that_drifted_is_not_corrected_from_its_calibration(ws, provider):
    def run(output):
        return judged(ws, provider, [row | {"output": f"{row['output']} {output}"} for row in rows(100)]).results[0]

    run("first")
    import_labels(ws, "Ada", lambda i: "pass" if i % 4 else "fail")
    evalstack.calibrate("spec.yaml")
    assert run("second").corrected.method == "Rogan-Gladen"
    import_labels(ws, "Bo", lambda i: "fail" if i % 4 else "pass")
    drifted = run("third")
    assert (drifted.corrected, "has drifted" in drifted.not_corrected) == (None, True)


def test_calibrate_pressed_twice_pays_once(ws, provider, app, editing_page):
    page = editing_page
    judged(ws, provider, rows(3))
    import_labels(ws, "Ada", lambda i: "pass")
    provider.take()
    may_answer, answer = threading.Event(), provider.answer
    provider.answer = lambda request: ("reply-00002" not in request.prompt or may_answer.wait()) and answer(request)
    assert app.client.post("/runs/latest/calibrate").status_code == 403
    page.goto(QUEUE)
    follow(page.get_by_role("button", name="Calibrate"))
    app.editor.post("/runs/latest/calibrate")
    expect(page.locator("#calibration")).to_contain_text("of 3 done")
    assert "being calibrated already" in ws.cli("calibrate", "spec.yaml", code=3).err
    may_answer.set()
    expect(page.locator("#calibration")).to_contain_text("Calibrated on these labels")
    app.editor.post("/runs/latest/calibrate")  # from a page that was opened before
    assert ("Calibrated on these" in app.client.get(QUEUE).text, len(provider.take())) == (True, 3)
    follow(page.locator("#calibration").get_by_role("link", name="ok"))
    expect(page.get_by_text("Calibration in force")).to_be_visible()


def test_judges_of_one_name_in_two_specs(ws, provider, page):
    for spec, criteria in (("sales", "Polite."), ("support", "Brief."), ("sales", "Polite and warm.")):
        judged(ws, provider, rows(1), name=spec, id="tone", criteria=criteria)
    listed = [(each["spec"], each["version"], each["changed"]) for each in ws.cli("judges", "--json").json["judges"]]
    assert listed == [("sales", "tone@1", []), ("sales", "tone@3", ["criteria"]), ("support", "tone@2", [])]
    page.goto("/judge?name=tone")
    follow(page.get_by_role("link", name="tone@1"))
    expect(page.locator(".version h2")).to_contain_text(["tone@3", "tone@1"])
    expect(page.locator(".diff div")).to_have_text(["-Polite.", "+Polite and warm."])
    follow(page.get_by_role("button", name="Compare"))
    page.locator("select[name=b]").select_option(label="tone@2 in support")
    follow(page.get_by_role("button", name="Compare"))
    expect(page.locator(".diff div")).to_have_text(["-Polite.", "+Brief."])
    expect(page.locator("h2")).to_have_text("From tone@1 to tone@2")


def test_a_review_through_a_reverse_proxy(ws, provider, page):
    judged(ws, provider, rows(1))
    token = "pasted+token/with+signs="
    with ServedApp(ws.store, token=token) as app:
        with proxy_to(app.url, ws.folder) as proxy:
            assert page.goto(f"{proxy}/review").status == 401
            page.goto(f"{proxy}/review?token={token}")
            start_rating(page, "Zoë 李", at=f"{proxy}{QUEUE}")
            press(page, "2")
            expect(page.get_by_text("Zoë 李, you have labelled the whole queue")).to_be_visible()
            assert page.url.startswith(proxy)
            assert page.get_by_role("button", name="Calibrate").count() == 0
        with proxy_to(app.url, ws.folder, without="Host") as proxy:
            refused = httpx.post(f"{proxy}{QUEUE}/rater", headers={"Origin": proxy})
            assert (refused.status_code, "pass on the header `Host`" in refused.text) == (403, True)
    assert ws.sql("SELECT rater, value FROM labels") == [("Zoë 李", 1)]
