"""Two runs, or two targets, side by side."""

from playwright.sync_api import expect
from support.web import follow
from support.workspace import questions, rows

LATEST_TWO = "/compare?a=previous&b=latest"
BOTS = "def old(input):\n    return 'no'\n\ndef new(input):\n    return f'reply-0000{input[9]}'\n"


def test_all_the_cases_that_moved_are_a_filter_of_the_list(ws, page):
    ws.run(rows(90, wrong=range(69)), objective=["exact_match"])
    ws.run(rows(90, wrong=range(80, 86))[::-1], objective=["exact_match"])
    page.goto(LATEST_TWO)
    follow(page.get_by_role("link", name="69 rose"))
    expect(page.get_by_role("status")).to_contain_text("69 of 90 cases, where exact_match rose")
    follow(page.get_by_role("link", name="Next →"))
    expect(page.locator(".cases tbody tr")).to_have_count(19)

    page.get_by_label("Show").select_option("Fell")
    follow(page.get_by_role("button", name="Apply"))
    expect(page.locator(".cases td:first-child > a")).to_have_text([f"c{i}" for i in range(80, 86)])
    expect(page.locator(".scores").first).to_have_text("exact_match 1.00 → 0.00")
    assert "6 cases fell and 69 rose" in ws.cli("compare", "previous", "latest").out


def test_what_was_added_and_a_changed_pass_at_are_said_and_targets_can_be_picked(ws, page):
    ws.write("tasks/bots.py", BOTS)
    old, new = ({name: {"python": f"bots.{name}"}} for name in ("old", "new"))
    ws.run(questions(8), targets=old, objective=[{"token_f1": {"pass_at": 0.5}}])
    run = ws.run(questions(8), targets=old | new, objective=[{"token_f1": {"pass_at": 0.8}}, "exact_match"]).run
    page.goto(LATEST_TWO)

    expect(page.locator(".diff figcaption")).to_contain_text(
        ["target new: added", "metric exact_match@1: added", "token_f1@1: pass_at"]
    )
    expect(page.locator(".compared")).to_contain_text("A's own report gives a rate at pass_at 0.5")
    expect(page.locator(".moved h3")).to_have_text(["token_f1 old → new"])

    page.locator("select[name=a]").select_option(f"{run}:new")
    page.locator("select[name=b]").select_option(f"{run}:old")
    follow(page.get_by_role("button", name="Compare"))
    expect(page.locator(".moved h3")).to_have_text(["token_f1 new → old", "exact_match new → old"])
    follow(page.get_by_role("link", name="Find the kinds that grew"))
    expect(page.get_by_role("link", name="Find the kinds that grew")).to_have_count(0)
    expect(page.get_by_role("link", name="8 fell")).to_have_count(2)
