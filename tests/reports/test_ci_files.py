"""The files that a run writes for continuous integration say all that its verdict does."""

import os
from xml.etree import ElementTree

import pytest
from support.workspace import questions, rows

from evalstack.formats.junit import junit_of
from evalstack.formats.markdown import markdown_of

HALF = [{"metric": "exact_match", "min": 0.5}]


def test_junit_is_not_green_for_a_run_that_was_stopped_after_its_last_score(ws):
    report = ws.run(rows(2), objective=["exact_match"], gates=HALF)
    stopped = report.model_copy(update={"status": "incomplete", "stopped": "A cause that quotes a case."})
    errors = [ElementTree.fromstring(junit_of(each)).find("testsuite").get("errors") for each in (report, stopped)]
    assert errors == ["0", "1"] and "quotes a case" not in junit_of(stopped)


def test_a_summary_does_not_say_that_a_run_without_gates_has_passed(ws):
    assert markdown_of(ws.run(rows(2, wrong=[0, 1]), objective=["exact_match"])).startswith("### ➖ test: ungated\n")


def test_a_summary_and_the_list_of_runs_name_each_target(ws):
    ws.write("tasks/bots.py", "def right(reference):\n    return reference\n\n\ndef wrong():\n    return 'no'\n")
    targets = {name: {"python": f"bots.{name}"} for name in ("right", "wrong")}
    report = ws.run(questions(2), targets=targets, objective=["exact_match"], gates=HALF)
    assert "- **exact\\_match \\[wrong\\]**: 0 is below 0.5." in markdown_of(report)
    assert "exact_match [right] 1.000, exact_match [wrong] 0.000" in ws.cli("runs").out


def test_a_pipe_is_written_to_and_not_replaced(ws):
    ws.spec(rows(1), objective=["exact_match"], gates=HALF)
    os.mkfifo(pipe := ws.folder / "summary")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:  # noqa: PTH123
        ws.cli("run", "spec.yaml", "--markdown", pipe)
        assert pipe.is_fifo() and b"test: passed" in reader.read()


def test_a_private_file_stays_private_when_it_is_written_again(ws):
    ws.run(rows(1), objective=["exact_match"])
    (export := ws.write("scores.csv", "")).chmod(0o600)
    ws.cli("export", "--with-cases", "-o", export)
    assert export.stat().st_mode & 0o777 == 0o600 and "Question 0?" in export.read_text()


def test_a_broken_pipe_within_a_run_is_no_pass(ws, monkeypatch):
    def broken(*_):
        raise BrokenPipeError

    ws.spec(rows(1, wrong=[0]), objective=["exact_match"], gates=HALF)
    monkeypatch.setattr("evalstack.services.runs.run.run", broken)
    ws.cli("run", "spec.yaml", code=3)


def test_a_target_may_give_any_value_under_a_name_that_reports_read(ws):
    def bot(reference):
        return {"output": reference, "simulator_served": 3, "tool_errors": "1e999"}

    assert ws.run(questions(1), {"target": bot}, objective=["exact_match"], gates=HALF).status == "passed"


def test_a_refused_command_leaves_no_earlier_report_to_be_published(ws):
    ws.spec(rows(1), objective=["exact_match"], gates=HALF)
    run = "run", "spec.yaml", "--junit", "out/junit.xml", "--markdown", "out/summary.md"
    ws.cli(*run)
    ws.cli("show", "--html", "out/report.html")
    assert len(list((ws.folder / "out").iterdir())) == 3
    ws.spec(rows(1), objective=["exact_mach"], gates=HALF)
    ws.cli(*run, code=2)
    ws.cli("show", "nothing", "--html", "out/report.html", code=2)
    assert not list((ws.folder / "out").iterdir())


def test_a_private_report_stays_private(ws):
    ws.run(rows(1), objective=["exact_match"])
    (page := ws.write("report.html", "")).chmod(0o600)
    ws.cli("show", "--html", page)
    assert page.stat().st_mode & 0o777 == 0o600 and "exact_match" in page.read_text()


def test_a_failure_within_a_run_is_not_blamed_on_its_report(ws, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    ws.spec(rows(1), objective=["exact_match"], gates=HALF)
    monkeypatch.setattr("evalstack.services.runs.run.run", full)
    said = ws.cli("run", "spec.yaml", "--junit", "junit.xml", code=3).err
    assert "No space left" in said and "junit.xml" not in said


def test_a_run_whose_report_cannot_be_made_does_not_stay_running(ws, monkeypatch):
    def failing(*_):
        raise MemoryError

    monkeypatch.setattr("evalstack.reports.gates.outcomes", failing)
    with pytest.raises(MemoryError):
        ws.run(rows(1), objective=["exact_match"], gates=HALF)
    assert ws.sql("SELECT status FROM runs") == [("crashed",)]
    assert ws.cli("verify", "--json").json["faults"] == []
