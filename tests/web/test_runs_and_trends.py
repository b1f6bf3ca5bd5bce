"""Home, a spec's trends, a run's page and `show --html` say what the terminal says."""

import random
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from playwright.sync_api import expect
from support.provider import grade
from support.web import follow
from support.workspace import rows, wait_for

from evalstack.registry.connection.store import Store
from evalstack.registry.pruning import prune
from evalstack.registry.types import now
from evalstack.services.browsing import specs

EXACT = {"objective": ["exact_match"]}


def card(page, heading):
    return page.locator("section.card").filter(has=page.get_by_role("heading", name=heading, exact=True))


def test_home_tells_an_early_stop_a_spec_without_gates_and_a_failed_gate(ws, page):
    ws.write("tasks/costly.py", "def quality(output):\n    return 1\n")
    costly = {"judge": ["tasks/costly.py:quality"], "gates": [{"metric": "quality", "min": 0.5}]}
    early = ws.run(rows(400), {"stop_early": True}, name="early", **costly).result("quality")
    ws.run(rows(4, wrong=range(4)), name="ungated", **EXACT)
    seven = [{"exact_match": {"id": f"match_{n}"}} for n in range(7)]
    ws.run(rows(4, wrong=[0]), name="failing", objective=seven, gates=[{"metric": "match_6", "min": 0.9}])
    page.goto("/")

    assert early.scored < 400
    expect(card(page, "early")).to_contain_text(re.compile(f"on {early.scored} of 400 cases.*partial", re.DOTALL))
    expect(card(page, "ungated").locator(".badge")).to_have_text("no gates")
    expect(card(page, "failing")).to_contain_text("✗ match_6: 0.75 is below 0.9.")
    expect(card(page, "failing").get_by_role("row").first).to_contain_text("match_6")
    listed = ws.cli("runs").out
    assert "ungated" in listed.partition("failing")[2] and f"{early.scored} of 400" in listed


def test_a_trend_leaves_a_partial_run_off_the_line(ws, provider, page):
    provider.answer = lambda request: grade(3)
    sections = provider.judging()
    ws.run(rows(2), **sections)
    ws.run(rows(8)[2:], **sections, budget={"calls": 2})
    ws.run(rows(2), **sections)
    page.goto("/spec?name=test")

    expect(page.locator(".trend circle")).to_have_class(["", "partial", ""])
    assert [len(line.get_attribute("points").split()) for line in page.locator(".trend polyline").all()] == [1, 1]
    expect(page.locator(".runs tbody tr").nth(1)).to_contain_text("2 of 6 cases")


def test_a_trend_shows_limits_failures_changes_of_meaning_and_gaps(ws, page):
    def run(wrong, **options):
        data = [row | {"topic": "a"} for row in rows(40, wrong=range(wrong))]
        ws.run(data, objective=[{"token_f1": options}], gates=[{"metric": "token_f1", "min": 0.8}])

    run(2)
    run(12)
    run(4, pass_at=0.5)
    run(4, pass_at=0.5, sample=0.9)
    run(4, pass_at=0.5, sample=0.9, when="topic == 'b'")
    page.goto("/spec?name=test")

    expect(page.locator(".headline .figure")).to_have_text("no value")
    expect(page.locator(".trend .gap")).to_have_count(1)
    expect(page.locator(".trend circle")).to_have_class(["", "failed", "", ""])
    expect(page.locator(".trend .mark")).to_have_count(3)
    changes = ["pass_at: not set → 0.5", "sample: not set → 0.9", "when: not set → topic == 'b'"]
    expect(page.locator(".change")).to_contain_text(changes)
    assert page.locator(".trend .limit").get_attribute("d").count("M") == 5


def test_older_runs_are_offered_only_where_there_are_some(ws, page, monkeypatch):
    monkeypatch.setattr(specs, "RUNS_AT_ONCE", 2)
    first = ws.run(rows(1), **EXACT).run
    ws.run()
    page.goto("/spec?name=test")
    expect(page.get_by_role("link", name="Older runs")).to_have_count(0)
    ws.run()
    page.reload()
    follow(page.get_by_role("link", name="Older runs"))
    expect(page.locator(".runs a.mono")).to_have_text([first])


def test_a_run_shows_all_its_slices_and_reuse_apart_from_outcomes(ws, page):
    data = [row | {"team": f"team {i % 20}"} for i, row in enumerate(rows(40, wrong=[19]))]
    ws.run({"rows": data, "slices": "team"}, **EXACT)
    ws.run()
    page.goto("/runs/latest")

    expect(page.locator(".results")).to_contain_text("40 scored(of these, 40 reused)")
    slices = card(page, "exact_match").filter(has=page.locator(".slices"))
    expect(slices).to_contain_text("The worst 12 of 20")
    expect(slices.locator("thead").first.locator("th")).to_have_text(["team", "Scored", "Value", "95% interval"])
    slices.get_by_text("The other 8").click()
    expect(slices.get_by_role("link")).to_have_count(20)


def test_a_running_runs_page_follows_it_to_its_end(ws, provider, page):
    may_answer = {"first": threading.Event(), "second": threading.Event()}
    provider.answer = lambda request: (
        may_answer["first" if "Is first" in request.prompt else "second"].wait() and grade(5)
    )
    judges = provider.judging(*({"rubric": {"id": name, "criteria": f"Is {name}."}} for name in may_answer))
    with ThreadPoolExecutor() as background:
        background.submit(ws.run, rows(1), **judges, gates=[{"metric": "second", "min": 0.5}])
        try:
            wait_for(lambda: provider.in_flight, 240)
            page.goto("/runs/latest")
            expect(page.locator(".steps tr")).to_contain_text(["0 of 1", "0 of 1"])
            expect(page.locator(".tiles")).not_to_contain_text("Cost")
            may_answer["first"].set()
            expect(page.locator(".steps tr")).to_contain_text(["1 of 1", "0 of 1"])
        finally:
            for each in may_answer.values():
                each.set()
    expect(page.locator("h1 .badge")).to_have_text("passed")
    expect(page.locator(".results")).not_to_contain_text("not reached")


def test_a_run_of_a_query_shows_its_window_with_the_time_zone(ws, page):
    with closing(sqlite3.connect(ws.folder / "logs.db")) as logs:
        logs.execute("CREATE TABLE log (output, reference, at)")
    query = "SELECT output, reference FROM log WHERE at >= :start AND at < :end"
    start, end = ws.run({"sql": {"url": "sqlite:///logs.db", "query": query}}, **EXACT).window
    page.goto("/runs/latest")
    told = f"Rows from {start.astimezone():%Y-%m-%d %H:%M %Z} to {end.astimezone():%Y-%m-%d %H:%M %Z}"
    expect(page.locator(".tiles")).to_contain_text(told)


def test_every_view_of_a_pruned_run_says_so(ws, page):
    ws.run(rows(3, wrong=[1]), **EXACT)
    score = ws.scores("exact_match", "score_id")["c1"]
    with closing(Store.read(ws.store)) as store:
        prune(store, now())

    assert "text was pruned" in ws.cli("show").out and "text was pruned" in ws.cli("audit", score).out
    for path in (f"/scores/{score}", "/runs/latest", "/runs/latest/cases/1", "/runs/latest/cases"):
        page.goto(path)
        expect(page.locator(".notice").filter(has_text="text was pruned")).to_have_count(1)
    expect(page.locator(".cases").get_by_text("The text was pruned.")).to_have_count(6)


def test_a_screened_figure_and_who_decided_each_score(ws, page):
    ws.write("tasks/costly.py", "def quality(output):\n    return int(output != 'no')\n")
    draw = random.Random(1)
    data = [row | {"hint": i % 2 + draw.gauss(0, 0.2)} for i, row in enumerate(rows(700, wrong=range(0, 700, 2)))]
    ws.run(data, objective=[{"tasks/costly.py:quality": {"pass_at": 0.5, "screen": ["hint"]}}])
    settled = next(case for case, by in ws.scores("quality", "decided_by").items() if by == "screen")

    for path, told in {
        "/": "screened",
        "/spec?name=test": "screened",
        f"/runs/latest/cases/{settled[1:]}": "decided by the screen",
        "/runs/latest": "the screen settled",
    }.items():
        page.goto(path)
        expect(page.locator("main")).to_contain_text(told)
    kinds = ws.cli("failures", "latest", "--embeddings", "none", "--json").json["kinds"]
    assert [(kind["name"], kind["count"]) for kind in kinds] == [("No reason was given", 350)]


def test_the_page_to_send_has_the_worst_cases_asked_for_and_fits_a_phone(ws, page):
    data = [row | {"output": f"wrong-{'x' * 90}"} for row in rows(12)]
    ws.run(data, **EXACT, gates=[{"metric": "exact_match", "min": 0.9}])
    ws.cli("show", "--worst", 10, "--html", "report.html")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((ws.folder / "report.html").as_uri())

    expect(page.locator(".worst-cases article")).to_have_count(10)
    expect(page.locator(".worst-cases article").first.locator("dd")).to_have_text(
        ["Question 0?", data[0]["output"], "reply-00000"]
    )
    widest = "parts => Math.max(...parts.map(part => part.getBoundingClientRect().right))"
    assert page.locator(".worst-cases *, .results *, .notice").evaluate_all(widest) <= 390
