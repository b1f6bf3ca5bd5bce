"""The list of a run's cases, its search, and the page of one case."""

import re

import pytest
from PIL import Image
from playwright.sync_api import expect
from support.dialogues import CANCEL, ORDER, SHOP, calling, says, with_bot
from support.provider import grade
from support.web import follow, press, start_rating
from support.workspace import questions, rows

from evalstack.web.rendering import with_code

BOT = {"targets": {"bot": {"python": "bot.answer"}}}


def call(name, **more):
    return {"name": name, "arguments": more.pop("arguments", {}), **more}


@pytest.mark.both_stores
def test_search_reads_text_and_errors_in_any_letter_case_and_no_keys(ws, page):
    ws.write(
        "tasks/bot.py",
        """
        def answer(input):
            if input == "Question 3?":
                raise ValueError("Upstream TIMED out")
            return "Die Straße" if input == "Question 4?" else "fine"
        """,
    )
    data = [row | {"contexts": ["Line one\nand two"]} for row in questions(6)]
    data[0]["input"], data[1]["contexts"], data[2]["order"] = "Где МОСКВА?", ['In "context", Москва'], 90210
    ws.run(data, **BOT, objective=["exact_match"])

    page.goto("/runs/latest/cases")
    for text, found in {
        "москва": ["c0", "c1"],
        "context": ["c1"],
        '"CONTEXT"': ["c1"],
        "timed OUT": ["c3"],
        "STRASSE": ["c4"],
        "90210": ["c2"],
        "C5": ["c5"],
        "latency": [],
        "nand": [],
    }.items():
        page.get_by_label("Search").fill(text)
        press(page, "Enter")
        assert page.locator(".cases td:first-child > a").all_inner_texts() == found, text
        expect(page.get_by_role("status")).to_contain_text(f"{len(found)} of 6 cases")


def test_failures_under_pass_at_are_a_filter_that_the_arrows_keep(ws, page):
    data = [row | {"output": "a b c" if i % 3 else "a x y", "reference": "a b c d"} for i, row in enumerate(rows(9))]
    ws.run(data, objective=[{"token_f1": {"pass_at": 0.5}}])
    page.goto("/runs/latest/cases")
    page.get_by_label("Show").select_option("Failing")
    follow(page.get_by_role("button", name="Apply"))
    expect(page.get_by_role("status")).to_have_text("3 of 9 cases, where token_f1 is under 0.5.")

    follow(page.get_by_role("link", name="c0", exact=True))
    for case in ("c3", "c6"):
        follow(page.get_by_label("Next case"))
        expect(page.locator("h1")).to_have_text(f"Case {case}")
    expect(page.get_by_label("Next case")).to_have_count(0)
    follow(page.get_by_role("link", name="Back to the list"))
    expect(page.locator(".cases tbody tr")).to_have_count(3)


def test_the_arrows_go_through_trials(ws, page):
    ws.run([row | {"trial": trial} for row in rows(2) for trial in (1, 2)], objective=["exact_match"])
    page.goto("/runs/latest/cases/0")
    for heading in ("c0 trial 2", "c1 trial 1", "c1 trial 2"):
        press(page, "ArrowRight")
        expect(page.locator("h1")).to_have_text(f"Case {heading}")
        expect(page.locator(".score")).to_have_count(1)


def test_a_target_is_not_given_the_calls_and_contexts_of_the_data(ws, page):
    ws.write("tasks/bot.py", "def answer(input):\n    return {'output': 'Done.', 'tool_calls': []}\n")
    recorded = {"tool_calls": [call("refund")], "expected_tool_calls": [call("refund")], "contexts": ["The policy."]}
    ws.run([rows(1)[0] | recorded], **BOT, agent=["trajectory"])
    page.goto("/runs/latest/cases/0")

    expect(page.locator(".marks .badge")).to_have_text(["trajectory: not made"])
    expect(page.locator(".side")).not_to_contain_text("The policy.")
    expect(page.locator(".given")).to_contain_text(re.compile(r"Contexts in the data\s*The policy."))


def test_steps_are_marked_by_the_metric_with_their_results(ws, page):
    find, pay = call("find", arguments={"id": 7}), call("pay", arguments={"sum": 5})
    made = [
        [pay, find],
        [call("find", arguments={"id": 7, "at": "noon"}, result="Found."), pay | {"error": "Declined."}],
    ]
    data = [
        row | {"tool_calls": calls, "expected_tool_calls": [find, pay]}
        for row, calls in zip(rows(2), made, strict=True)
    ]
    ws.run(data, agent=[{"trajectory": {"ignore_keys": ["at"]}}, "tool_arguments"])

    page.goto("/runs/latest/cases/0")
    expect(page.locator(".marks .wrong")).to_have_text(["trajectory: out of order"])
    page.goto("/runs/latest/cases/1")
    expect(page.locator(".marks .wrong")).to_have_text(["tool_arguments: other arguments"])
    expect(page.locator(".steps li")).to_contain_text(["Returned Found.", "Failed: Declined."])


def test_tool_arguments_says_when_none_were_expected(ws, page):
    ws.run([rows(1)[0] | {"tool_calls": [call("find")], "expected_tool_calls": ["find"]}], agent=["tool_arguments"])
    page.goto("/runs/latest/cases/0")
    expect(page.locator(".score")).to_contain_text(re.compile("skipped.*No expected call has arguments", re.DOTALL))


def test_a_custom_detail_named_claims_is_a_detail(ws, page):
    ws.write("tasks/own.py", "def counted(output):\n    return {'value': 1, 'claims': 2, 'turns': ['a']}\n")
    ws.run(rows(1), objective=["tasks/own.py:counted"])
    score = ws.scores("counted", "score_id")["c0"]

    assert "claims: 2" in ws.cli("audit", score).out
    for path in (f"/scores/{score}", "/runs/latest/cases/0"):
        page.goto(path)
        expect(page.locator(".details dd")).to_have_text(["2", '["a"]'])


def test_images_are_shown_to_the_reader_and_to_the_rater(ws, provider, page):
    Image.linear_gradient("L").resize((900, 400)).save(ws.folder / "frame.png")
    provider.answer = lambda request: grade(4)
    ws.run([rows(1)[0] | {"images": ["frame.png"]}], **provider.judging(), human={"sample": 1})
    page.set_viewport_size({"width": 390, "height": 800})

    def is_shown():
        expect(page.locator("main img").first).to_have_js_property("naturalWidth", 900)
        assert page.evaluate("document.documentElement.scrollWidth") == 390

    for path in ("/runs/latest/cases", "/runs/latest/cases/0", f"/scores/{ws.scores('quality', 'score_id')['c0']}"):
        page.goto(path)
        page.locator("main img").first.scroll_into_view_if_needed()
        is_shown()
    start_rating(page)
    is_shown()


def test_a_conversation_is_a_dialogue_with_tool_results_its_worst_turn_and_its_end(ws, provider, page):
    def answer(request):
        last = request.body["messages"][-1]
        if request.body["model"] == "customer":
            return says("Then cancel it again.", done=True) if "Cancelled." in request.prompt else says("Cancel A17.")
        if request.body["model"] == "grader":
            return grade(1, "It blames the customer.") if "Your fault." in request.prompt else grade(5, "It is kind.")
        if last["role"] == "user":
            return calling(("cancel_order", {"id": "A17"}))
        return "Your fault." if "not open" in last["content"] else "Cancelled."

    ws.write("tasks/shop.py", SHOP)
    provider.answer = answer
    ws.run(
        [ORDER | {"goal": "Cancel A17 twice."}],
        **with_bot(provider, tools=[CANCEL]),
        conversation={"user": {"model": "customer", "goal": "{{ goal }}"}},
        judge=[{"rubric": {"id": "kind", "criteria": "It is kind.", "over": "turns"}}],
    )
    page.goto("/runs/latest/cases/0")

    expect(page.locator(".said.user")).to_contain_text(["Simulated user · turn 1", "Then cancel it again."])
    expect(page.locator(".said.tool")).to_contain_text(["Result of cancel_order", "It is not open."])
    expect(page.locator(".said:has-text('Your fault.') + .worst")).to_contain_text("It blames the customer.")
    expect(page.locator(".ending")).to_have_text("The conversation was ended by the user as done.")
    expect(page.locator(".score")).to_contain_text("decided by the judge")


def test_backticks_become_code_and_markup_stays_text():
    assert with_code("Raise `a<b` <i>, or `not") == "Raise <code>a&lt;b</code> &lt;i&gt;, or `not"
