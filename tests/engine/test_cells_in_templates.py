"""A template gives the same for a cell of a CSV file as for the value in JSON."""

import pytest

from evalstack.core.templating import templates


@pytest.mark.parametrize(
    ("template", "cell", "expected"),
    [
        ("{% if x %}may{% else %}may not{% endif %}", "FALSE", "may not"),
        ("{% if x %}may{% else %}may not{% endif %}", "Yes", "may"),
        ("{{ x }}: {% if not x %}never{% endif %}", "FALSE", "FALSE: never"),
        ("{% if 0 %}{% elif x and 1 %}may{% endif %}", "0", ""),
        ("{{ not x }}", "no", True),
        ("{{ not x }}", "f", True),
        ("{{ not x }}", "F", False),
        ("{{ 100 if x else 3 }}", "false", 3),
        ("{{ x * 2 }}", "2", 4),
        ("{{ x if x > 1 else 0 }}", "2.50", "2.50"),
        ("{% if x == 2 %}level {{ x }}{% endif %}", "2", "level 2"),
        ("{% if x %}hint: {{ x }}{% endif %}", "no", "hint: no"),
        ("{{ x if x else 'none' }}", "0", "0"),
        ("{{ x or 'none' }}", "no", "no"),
        ("{% if x %}Compare. {% endif %}{% if x %}{{ x }}{% endif %}", "No", "Compare. No"),
        ("{% if x %}{{ x }}{% endif %}{% if x > 1 %}!{% endif %}", "0", "0"),
        ("{% if x %}a{% if x %}b{% endif %}{% endif %}", "no", ""),
        ("{% if x | default(false) %}may{% endif %}", "FALSE", ""),
        ("{{ x is false }}", "FALSE", True),
        ("{% set flag = x %}{% if flag %}may{% endif %}", "FALSE", ""),
        ("{{ x ~ x }}", "12", "1212"),
        ("{{ x + '!' }}", "12", "12!"),
    ],
)
def test_a_cell_is_a_value_only_where_it_is_used_as_one(template, cell, expected):
    rendered = templates.render(template, {"x": cell})
    assert (rendered, type(rendered)) == (expected, type(expected))


def test_a_reference_that_says_no_is_still_there():
    assert templates.render("{% if reference %}Compare.{% endif %}", {"reference": "no"}) == "Compare."


def test_a_flag_in_an_included_file_is_read_as_one():
    prompt = templates.Prompt.parse('{% include "rule" %}', lambda _: "{{ 'Allowed.' if flag else 'Banned.' }}")
    assert prompt.render({"flag": "FALSE"})[0]["content"] == "Banned."


def test_a_gold_answer_that_says_no_stays_in_every_message():
    source = "--- system ---\n{% if gold %}Compare.{% endif %}\n--- user ---\n{% if gold %}{{ gold }}{% endif %}"
    messages = templates.Prompt.parse(source, str).render({"gold": "No"})
    assert [message["content"] for message in messages] == ["Compare.", "No"]


def test_either_of_two_flags_turns_a_ban_on(ws):
    ws.write("cases.csv", "id,output,guest,final\nfinal,A refund.,FALSE,TRUE\nneither,A refund.,FALSE,FALSE\n")
    ws.run("cases.csv", objective=[{"contains": {"value": "refund", "negate": "{{ guest or final }}"}}])
    assert ws.scores("contains") == {"final": 0, "neither": 1}


def test_a_flag_in_a_csv_file_turns_a_ban_on(ws):
    ws.write("cases.csv", "id,output,may_refund\nmay,A refund.,TRUE\nmay_not,A refund.,FALSE\n")
    ws.run("cases.csv", objective=[{"contains": {"value": "refund", "negate": "{{ not may_refund }}"}}])
    assert ws.scores("contains") == {"may": 1, "may_not": 0}


def test_what_was_stored_of_a_flag_as_text_is_not_reused(ws, provider, monkeypatch):
    ws.write("cases.csv", "input,flag\nHelp?,FALSE\n")
    provider.answer = lambda request: request.prompt
    target = {"model": "bot", "prompt": "Refunds are {{ 'allowed' if flag else 'banned' }}."}
    with monkeypatch.context() as patch:
        patch.setattr(templates, "_cell_kinds", lambda *_: {})
        run = ws.run(
            "cases.csv", models={"bot": provider.model()}, targets={"bot": target}, objective=[{"contains": "banned"}]
        )
    assert (run.results[0].value, ws.run().results[0].value) == (0, 1)


@pytest.mark.parametrize("head", ["", "from __future__ import annotations\n"])
def test_a_parameter_that_is_annotated_as_a_flag_gets_one(ws, head):
    ws.write(
        "tasks/own.py", f"{head}def allowed(output, may_refund: bool, note: str): return bool(may_refund and note)"
    )
    cells = {"yes": "t", "no": "FALSE", "zero": "0", "blank": "", "unsure": "maybe"}
    ws.write("cases.csv", "id,output,may_refund,note\n" + "".join(f"{id},a,{cell},no\n" for id, cell in cells.items()))
    ws.run("cases.csv", objective=["allowed"])
    assert ws.scores("allowed") == {"yes": 1, "no": 0, "zero": 0, "blank": None, "unsure": None}
