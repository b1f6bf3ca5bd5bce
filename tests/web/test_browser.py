"""The main paths, in a real browser, with markup in the cases."""

import pytest
from playwright.sync_api import expect
from support import showcase
from support.web import follow, press
from support.workspace import rows


def test_from_run_to_audit_compare_and_review(ws, provider, app, page):
    showcase.fill(ws, provider)
    faults = []
    page.on("request", lambda request: request.url.startswith((app.url, "file:")) or faults.append(request.url))
    page.goto(app.edit_url)
    for path in (to_an_audit, comparing, reviewing):
        path(page)
        assert page.locator("main img, main script").count() == 0
    ws.cli("show", "--html", "report.html")
    page.goto((ws.folder / "report.html").as_uri())
    expect(page.get_by_title(ws.last.gates[0].reason)).to_be_visible()
    assert page.locator("a[href^='/'], script, img").count() == 0
    assert faults == []


def to_an_audit(page):
    follow(page.get_by_role("link", name="support"))
    expect(page.locator(".change").first).to_contain_text("judge: tone@1 → tone@2")
    follow(page.locator("tbody a.mono").first)
    expect(page.locator(".matrix")).to_contain_text("warranty")
    follow(page.get_by_role("link", name="Cases", exact=True))
    page.keyboard.press("/")
    page.keyboard.type("FREE BELL")
    press(page, "Enter")
    expect(page.locator(".cases tbody tr")).to_have_count(24)
    follow(page.get_by_role("link", name="ticket-004"))
    expect(page.locator(".claims .unsupported")).to_have_count(1)
    expect(page.locator("mark.supported")).to_have_text("Shipping is free on orders over 80 euros.")
    expect(page.get_by_text("as expected")).to_be_visible()
    follow(page.get_by_role("link", name="Audit tone"))
    for text in ("tone@2", "never calibrated", "{{ criteria | trim }}", showcase.MARKUP):
        expect(page.locator("main")).to_contain_text(text)


def comparing(page):
    follow(page.get_by_role("link", name="Compare"))
    follow(page.get_by_role("button", name="Compare"))
    expect(page.get_by_role("row").filter(has_text="faithfulness")).to_contain_text("B is worse")
    expect(page.locator(".diff")).to_contain_text("`output` differs in")


def reviewing(page):
    follow(page.get_by_role("link", name="Review"))
    follow(page.get_by_role("link", name="Open the queue").first)
    follow(page.get_by_role("link", name="Start labelling"))
    page.get_by_label("Name").fill(showcase.MARKUP[:40])
    press(page, "Enter")
    expect(page.locator(".reviewing")).to_contain_text(showcase.MARKUP)
    assert "is courteous" not in page.content()  # the judge's reason
    press(page, "2")
    follow(page.get_by_role("link", name="queue", exact=True))
    follow(page.locator(".agreement").filter(has_text="tone@2").get_by_role("link", name="History"))
    expect(page.locator(".diff .added")).to_contain_text("never blames")


@pytest.mark.both_stores
def test_pages_on_an_empty_store_and_after_a_run(ws, app):
    client = app.client
    hints = {
        "/": "Nothing has been run",
        "/judges": "No judge",
        "/compare": "It takes two",
        "/review": "Nothing is queued",
    }
    assert [path for path, hint in hints.items() if hint not in client.get(path).text] == []
    data = [row | {"team": f"{i % 2}%"} for i, row in enumerate(rows(120, wrong=[7, 110]))]
    ws.run({"rows": data, "slices": "team"}, objective=["exact_match"])

    def listed(**query):
        return client.get("/runs/latest/cases", params=query).text.count('href="/runs/' + ws.last.run + "/cases/")

    assert [
        listed(),
        listed(page=3),
        listed(show="imperfect"),
        listed(show="imperfect", slice="team=1%"),
        listed(q="%"),
    ] == [50, 20, 2, 1, 50]
    assert [listed(q="QUESTION 11"), listed(q="_"), listed(q="\0")] == [11, 0, 0]
    for path in (
        "/runs/nope",
        "/scores/999",
        "/runs/latest/cases/999",
        "/spec?name=%00",
        "/runs/%00",
        "/runs/latest/cases?page=x",
        "/docs",
    ):
        assert (client.get(path).status_code, "not available" in client.get(path).text) == (404, True), path
