"""What the pages make of a case that was erased, and of a run that was altered."""

import pytest
from support.workspace import rows

import evalstack
from evalstack.core.errors import InvalidInput
from evalstack.services.runtime.environment import Environment
from evalstack.services.workbench.try_edit import TryRequest, try_edit


def test_an_erased_case_says_so_and_is_not_tried(ws, app):
    run = ws.run(rows(3, wrong=[1]), objective=["exact_match"]).run
    ws.cli("erase", "--where", "id == 'c1'", "--yes")
    for page in ("", "/cases", "/cases/1"):
        assert "The text was erased." in app.client.get(f"/runs/{run}{page}").text
    assert [len(evalstack.audit(score)["receipts"]) for score in (1, 2, 3)] == [0, 1, 0]

    def tried(position):
        spec = ws.folder / "spec.yaml"
        return try_edit(TryRequest(run, 1, position, 0, 5, spec, spec.read_text()), Environment(ws.store))

    assert [case.case_id for case in tried(0).cases] == ["c0", "c2"]
    with pytest.raises(InvalidInput, match="was erased"):
        tried(1)


def test_an_altered_run_has_no_green_badge(ws, app):
    ws.run(rows(2), objective=["exact_match"], gates=[{"metric": "exact_match", "min": 0.5}])
    assert "badge passed" in app.client.get("/").text
    ws.sql("UPDATE scores SET value = 0")
    assert "badge passed" not in app.client.get("/runs/latest").text
    assert '<span class="badge failed">not genuine</span></h1>' in app.client.get("/runs/latest").text
    ws.sql("UPDATE runs SET cases = 3")
    assert "not genuine" in app.client.get("/").text


def test_an_altered_run_is_a_gap_in_the_trend(ws, app):
    first, *_ = (
        ws.run(rows(2), objective=["exact_match"], gates=[{"metric": "exact_match", "min": 0.5}]) for _ in "abc"
    )
    assert "not genuine" not in app.client.get("/spec?name=test").text
    ws.sql("UPDATE runs SET cases = 3 WHERE id = :id", id=first.run)
    page = app.client.get("/spec?name=test").text
    assert [page.count(part) for part in ("<circle", '<path class="gap"', "badge passed")] == [2, 1, 2]
    assert "no value not genuine" in page
