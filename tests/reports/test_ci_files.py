"""The files that a run writes for continuous integration say all that its verdict does."""

import os
from xml.etree import ElementTree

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
