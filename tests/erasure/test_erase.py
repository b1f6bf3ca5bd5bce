"""Whom `erase` finds, whom it spares, and what later commands make of an erased case."""

import html
import json
import sys
import unicodedata
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import first_release
from support.provider import grade
from support.workspace import rows

from evalstack.core.phrases import ERASED, Phrases

ADA = "ada@example.org"
SPELLINGS = [
    str,
    str.upper,
    html.escape,
    quote,
    quote_plus,
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: text.replace(" ", "\n "),
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
]


@given(st.from_regex(r"[a-cëß李😀][a-cëßÉ李😀'\"/@.+& ]{0,8}[a-cë李]", fullmatch=True), st.sampled_from(SPELLINGS))
def test_a_text_is_found_however_it_was_written(text, spelling):
    phrases, written = Phrases([text]), spelling(text)
    assert phrases.removed_from({"to": [f"Dear\\n{written}, hello"]}) == {"to": [f"Dear\\n{ERASED}, hello"]}
    assert phrases.clues[0] in written.lower()


@pytest.mark.parametrize(
    ("text", "value", "stands"),
    [
        (ADA, "nada@example.org", False),
        ("customer-1", "customer-10", False),
        (ADA, f"发给{ADA}了", True),
        ("12345", {"latency_ms": 0.12345}, False),
        ("12345", {"customer": 12345.0}, True),
    ],
)
def test_a_part_of_a_longer_word_is_someone_else(text, value, stands):
    assert Phrases([text]).stand_in(value) is stands


def test_a_text_is_found_in_markdown():
    said = r"Write to **Ada** **Quill** at ada\_q@example.org."
    assert Phrases(["Ada Quill", "ada_q@example.org"]).removed_from(said) == "Write to **[erased]** at [erased]."


def customers(n=4):
    return [row | {"customer": ADA if i == 1 else f"other-{i}"} for i, row in enumerate(rows(n))]


def erase(ws, *arguments):
    return ws.cli("erase", *arguments, "--yes", "--json").json


def test_it_shows_what_would_go_and_asks_first(ws, monkeypatch):
    ws.run(customers(), objective=["exact_match"])
    before = ws.everything_stored()
    shown = ws.cli("erase", "--text", ADA, "--dry-run").out
    assert "This would erase 1 case in 1 run" in shown
    assert all(word in shown for word in ("c1", "spec.yaml", "Exports", "examples", "Backups", "providers"))
    assert "Add --yes" in ws.cli("erase", "--text", ADA, code=2).err
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)
    assert "Nothing was erased" in ws.cli("erase", "--text", ADA).out
    assert ws.everything_stored() == before
    monkeypatch.setattr("typer.confirm", lambda *_, **__: True)
    assert "Receipt" in ws.cli("erase", "--text", ADA).out
    assert (erase(ws, "--text", ADA)["receipt"], ADA in ws.everything_stored()) == (None, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --where or --text"),
        (["--text", " "], "2 to 500 characters"),
        (["--where", "customer =="], "--where"),
        (["--where", "custmer == 'ada'"], "Did you mean `customer`?"),
    ],
)
def test_a_bad_request_is_refused(ws, arguments, message):
    ws.run(customers(), objective=["exact_match"])
    assert message in ws.cli("erase", *arguments, "--yes", code=2).err


@pytest.mark.parametrize("typed", ["DEM\u0130R", "Demir"])
def test_a_name_with_a_turkish_capital_is_found(ws, typed):
    ws.run([rows(1)[0] | {"customer": "DEM\u0130R"}], objective=["exact_match"])
    assert erase(ws, "--text", typed)["cases"] == 1


def test_it_is_refused_beside_a_run(ws):
    ws.run(customers(), objective=["exact_match"])
    ws.sql("UPDATE runs SET status = 'running'")
    assert "is at work" in ws.cli("erase", "--text", ADA, "--yes", code=2).err


def test_an_expression_takes_no_case_of_a_spec_without_its_column(ws):
    ws.run(customers(), objective=["exact_match"])
    ws.run([{"input": "Hello?", "output": "Hi.", "reference": "Hi."}], objective=["exact_match"])
    assert erase(ws, "--where", f"customer != '{ADA}'")["cases"] == 3
    assert "Hello?" in ws.everything_stored()


def test_what_another_case_shares_with_hers_stays(ws, provider):
    same = {"input": "Where is it?", "output": "It has shipped.", "region": "north"}
    ws.run({"rows": [same | {"id": ADA}], "cluster": "region"}, **provider.judging())
    ws.run({"rows": [same | {"id": "bob"}], "cluster": "region"}, **provider.judging())
    before = ws.audit("quality", "bob")
    assert erase(ws, "--where", f"id == '{ADA}'")["shared"] == 2
    assert (ws.audit("quality", "bob"), ADA in ws.everything_stored()) == (before, False)
    assert ws.sql("SELECT DISTINCT cluster FROM run_cases") == [("north",)]


def test_mentions_in_other_peoples_records_are_named_by_where_and_removed_by_text(ws, provider):
    provider.answer = lambda request: grade(4, f"Unlike the answer to {ADA}.")
    ws.run(customers(), **provider.judging({"rubric": {"id": "quality", "criteria": f"As we wrote to {ADA}."}}))
    assert erase(ws, "--where", f"customer == '{ADA}'")["left"]["scores"] == 3
    erased = erase(ws, "--text", ADA)
    assert erased["left"].keys() <= {"versions", "steps"}
    assert "evalstack judges" in erased["out_of_reach"][2]
    audit = ws.audit("quality", "c2")
    assert (audit["reason"], audit["case"]["output"]) == (f"Unlike the answer to {ERASED}.", "reply-00002")
    assert ws.cli("verify", "--json").json["faults"] == []


def test_her_cluster_goes_from_a_pruned_run(ws):
    data = [row | {"language": "de"} for row in customers()]
    ws.run({"rows": data, "cluster": "customer", "slices": ["language"]}, objective=["exact_match"])
    ws.cli("prune", "--older-than", "0s")
    assert erase(ws, "--where", f"customer == '{ADA}' and language == 'de'")["cases"] == 1
    assert ADA not in ws.everything_stored()
    assert ws.cli("verify", "--json").json["faults"] == []


def test_nothing_erased_is_reused_or_scored_as_blank(ws, provider):
    provider.answer = lambda request: grade(5) if "response_format" in request.body else f"Sent. {request.prompt}"
    sections = provider.judging() | {"targets": {"bot": {"model": "grader", "prompt": "{{ customer }}"}}}
    first = ws.run(customers(), **sections).run
    erase(ws, "--text", ADA)
    provider.take()
    assert ws.run().result("quality").scored == 4
    assert [ADA in request.prompt for request in provider.take()] == [True, True]  # the target, then the judge

    erase(ws, "--text", ADA)
    ws.run(customers()[2:], **sections | {"judge": [{"rubric": {"id": "quality", "criteria": "Kind."}}]})
    provider.take()
    ws.cli("compare", first, "latest", "--rescore")
    assert ["other-0" in request.prompt for request in provider.take()] == [True]
    assert ws.sql("SELECT cases FROM runs WHERE kind = 'rescore'") == [(3,)]
    assert (
        len(ws.cli("cases", "add", first, "--where", "quality == 1", "--to", "kept.jsonl", "--json").json["added"]) == 3
    )


@pytest.mark.both_stores
def test_she_is_erased_from_the_runs_of_the_first_release(ws):
    first_release.restore(ws.store)
    assert erase(ws, "--where", f"customer == '{first_release.CUSTOMER}'")["left"] == {}
    assert "quill" not in ws.everything_stored().lower()
    assert ws.cli("verify", "--json").json["faults"] == []
