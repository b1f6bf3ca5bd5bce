"""pytest on a `*.eval.yaml`."""

import json
import os
import sys

import pytest
from support.provider import Http
from support.workspace import ROOT, rows

PLUGIN = ["-p", "evalstack.pytest_plugin", "-p", "no:cacheprovider", "--disable-plugin-autoload"]
GATES = [{"metric": "exact_match", "min": 0.9}, {"metric": "length", "min": 1, "max": 1}]


class Outcomes:
    """A plugin that notes how each test ended, and with which message."""

    def __init__(self):
        self.of, self.text = {}, ""

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            is_error = report.failed and report.when != "call"
            self.of[report.nodeid.partition("::")[2]] = "error" if is_error else report.outcome
            self.text += report.longreprtext


def session(*arguments):
    pytest.main([*PLUGIN, *arguments], plugins=[outcomes := Outcomes()])
    return outcomes


def write(ws, name="answers", wrong=(0,), **sections):
    spec = {
        "name": name,
        "dataset": rows(4, wrong),
        "objective": ["exact_match", {"length": {"min": 1}}],
        "gates": GATES,
    }
    ws.write(f"{name}.eval.yaml", json.dumps(spec | sections))


def test_a_file_is_one_run_and_a_test_for_each_gate(ws):
    write(ws)
    ws.write(".env", "FROM_THE_WORKSPACE=1")
    ended = session("-W", "error")
    assert ended.of == {"exact_match[min=0.9]": "failed", "length[min=1,max=1]": "passed"}
    assert "0.75 is below 0.9" in ended.text and "case c0" in ended.text
    assert ws.sql("SELECT spec, status FROM runs") == [("answers", "failed")]
    assert "FROM_THE_WORKSPACE" not in os.environ


def test_a_gate_fails_on_any_of_its_targets(ws):
    ws.write("tasks/bots.py", "def right(reference): return reference\ndef wrong(): return 'no'")
    gates = [{"metric": "exact_match", "min": 1}, {"metric": "exact_match", "min": 1, "target": "right"}]
    write(ws, targets={"right": {"python": "right"}, "wrong": {"python": "wrong"}}, gates=[*gates, gates[1]])
    assert list(session().of.values()) == ["failed", "passed", "passed"]


def test_only_the_specs_of_selected_tests_are_run(ws):
    write(ws)
    write(ws, "other", gates=None)
    assert session("--collect-only").of == session("-m", "not evalstack").of == {}
    assert session("-k", "length").of == {"length[min=1,max=1]": "passed"}
    assert ws.sql("SELECT spec FROM runs") == [("answers",)]
    assert session("other.eval.yaml").of == {"runs_without_errors": "passed"}


def test_a_judges_outage_is_an_error(ws, provider):
    provider.answer = lambda request: Http(400, {"error": {"message": "The model is down."}})
    gates = [*GATES, {"metric": "correctness", "min": 0.5}]
    write(ws, models={"judge": provider.model()}, judge_model="judge", judge=[{"use": "correctness"}], gates=gates)
    ended = session()
    assert list(ended.of.values()) == ["error"] * 3
    assert "Incomplete" in ended.text and "The model is down." in ended.text


def test_a_tolerated_outage_is_an_error_of_its_gate_and_a_targets_crash_a_failure(ws, provider):
    provider.answer = lambda request: Http(400, {"error": {"message": "The model is down."}})
    judged = {"models": {"judge": provider.model()}, "judge_model": "judge", "judge": [{"use": "correctness"}]}
    write(ws, **judged, gates=[*GATES, {"metric": "correctness", "min": 0.5}], max_error_rate=1)
    ended = session()
    assert list(ended.of.values()) == ["failed", "passed", "error"] and "The model is down." in ended.text
    ws.write("tasks/bots.py", "def crash(): raise ValueError")
    write(ws, targets={"bot": {"python": "crash"}}, max_error_rate=1)
    assert list(session().of.values()) == ["failed", "failed"]


def test_a_bad_spec_is_an_error_that_stops_no_other_test(ws):
    write(ws, judge_model="${NOT_SET_ANYWHERE}")
    ws.write("broken.eval.yml", "gates: [")
    write(ws, "good", gates=[{"metric": "exact_match", "min": 0.5}])
    ended = session()
    assert list(ended.of.values()) == ["error", "error", "error", "passed"]
    assert "answers.eval.yaml:1: The variable NOT_SET_ANYWHERE" in ended.text and "not valid YAML" in ended.text


def test_each_spec_finds_its_baseline(ws):
    gates = [{"metric": "exact_match", "max_drop": 0}]
    write(ws, gates=gates)
    assert "--evalstack-baseline" in session().text
    assert list(session("--evalstack-baseline=none").of.values()) == ["passed"]
    ws.cli("export", "--baseline", "-o", "baselines/answers.csv")
    write(ws, wrong=(0, 1), gates=gates)
    write(ws, "other", gates=None)
    assert list(session("--evalstack-baseline=baselines/{name}.csv").of.values()) == ["failed", "passed"]


def test_workers_share_one_run(ws):
    write(ws)
    ws.write("conftest.py", "import pytest, support.engine\nsupport.engine.without_prefect(pytest.MonkeyPatch())")
    options = "-p", "xdist.plugin", "-n", "2", "-o", f"pythonpath={ROOT / 'tests'}"
    ended = ws.process(*PLUGIN, *options, command=[sys.executable, "-m", "pytest"], code=1)
    assert "1 failed, 1 passed" in ended.out
    assert ws.sql("SELECT count(*) FROM runs") == [(1,)]


def test_a_suite_without_specs_imports_nothing_else(ws):
    ws.write("test_it.py", "import sys\ndef test_it(): print(*sorted(m for m in sys.modules if 'evalstack' in m))")
    ended = ws.process(*PLUGIN, "-qs", command=[sys.executable, "-m", "pytest"])
    assert ended.out.splitlines()[0] == "evalstack evalstack.core evalstack.core.release evalstack.pytest_plugin"
