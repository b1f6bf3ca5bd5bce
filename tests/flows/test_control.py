"""What Prefect does within a run: it retries a failed task, and passes on Cancel."""

import json
import os
import signal
import threading

import pytest
from support.prefect_api import api, task_runs_of
from support.provider import Http
from support.workspace import rows, wait_for

from evalstack.core.errors import INTERRUPTED
from evalstack.engine.steps.run_results import StoredResults
from evalstack.flows import tasks


def test_a_failed_task_is_retried_and_does_only_what_is_missing(ws, monkeypatch):
    add, saved = StoredResults.add, []

    def fail_the_second_save(results, step, finished):
        saved.extend([len(finished)] if finished else [])
        if finished and len(saved) == 2:
            raise OSError("private-case-text")
        add(results, step, finished)

    monkeypatch.setattr(StoredResults, "add", fail_the_second_save)
    monkeypatch.setattr(tasks, "RETRY_SECONDS", [0])
    ws.write("tasks/own.py", "def short(output):\n    return len(output) < 5\n")
    run = ws.run(rows(120, wrong=range(30)), objective=["short"])
    assert (saved, run.status, run.results[0].value) == ([50, 50, 50, 20], "passed", 0.25)
    task = task_runs_of(ws, run, 2)["short 0-120"]
    assert (task["run_count"], task["state"]["message"]) == (2, "70 computed, 0 reused, 0 errors")
    assert "private-case-text" not in ws.everything_stored()


@pytest.fixture
def hanging(ws, provider):
    """A spec whose judge answers ten cases, and then no more until the test ends."""
    released = threading.Event()

    def answer(request):
        if request.path == "/hook":
            return Http(200)
        return ("reply-0000" in request.prompt or released.wait(120)) and "4"

    provider.answer = answer
    ws.spec(rows(40), name="hanging", **provider.judging(model=provider.model(concurrency=4)))
    yield
    released.set()


def cancel_in_prefect(ws):
    """As its UI does. Returns the flow run's id."""
    [(flow_run,)] = ws.sql("SELECT flow_run FROM runs")
    api(f"flow_runs/{flow_run}/set_state", {"state": {"type": "CANCELLING"}})
    return flow_run


def test_cancel_in_prefect_stops_a_run(ws, provider, hanging):
    running = ws.start("run", "spec.yaml", "--json")
    wait_for(lambda: len(provider.received) == 14)
    flow_run = cancel_in_prefect(ws)
    report = json.loads(running.communicate(timeout=60)[0])
    assert (running.returncode, report["stopped"], report["results"][0]["scored"]) == (3, INTERRUPTED, 10)
    assert wait_for(lambda: api(f"flow_runs/{flow_run}")["state_type"] == "CANCELLED")
    assert len(provider.received) == 14


def test_a_served_run_that_is_cancelled_is_no_crash(ws, provider, hanging):
    ws.write("rare.yaml", json.dumps({"spec": "spec.yaml", "cron": "0 3 29 2 *", "notify": f"{provider.url}/hook"}))
    serving = ws.start("serve", "rare.yaml")
    assert "runs next at" in serving.stdout.readline()
    [deployment] = api("deployments/filter", {"flows": {"name": {"any_": ["evalstack hanging"]}}})
    api(f"deployments/{deployment['id']}/create_flow_run", {})
    wait_for(lambda: len(provider.received) == 14, 120)
    flow_run = cancel_in_prefect(ws)
    wait_for(lambda: ws.sql("SELECT status FROM runs") != [("running",)])
    wait_for(lambda: api(f"flow_runs/{flow_run}")["state_type"] == "CANCELLED")
    os.killpg(serving.pid, signal.SIGINT)
    serving.wait(60)
    assert ws.cli("show", "--json").json["stopped"] == INTERRUPTED
    assert not [request for request in provider.received if request.path == "/hook"]
