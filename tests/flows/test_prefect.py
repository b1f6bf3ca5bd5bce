import asyncio
import gc
import json
import os
import signal
import sqlite3
import threading
from collections import defaultdict
from contextlib import closing
from urllib.error import HTTPError
from urllib.request import urlopen

import httpx
import loky
import psutil
import pytest
from support.postgres import free_port
from support.prefect_api import api, flow_run_of, task_runs_of
from support.provider import grade
from support.workspace import rows, wait_for

from evalstack.core.process.home import idle_seconds
from evalstack.engine.workers.worker import compute_in_worker
from evalstack.flows.local_server import LocalServer


def test_tasks_are_named_linked_and_cached_on_a_rerun(ws):
    sections = {"objective": ["exact_match", {"rouge": {"when": "exact_match == 0"}}]}
    tasks = task_runs_of(ws, ws.run(rows(3000, wrong=[1, 2999]), **sections), 6)
    assert {task["state_name"] for task in tasks.values()} == {"Completed"}
    for later, earlier in [("rouge 0-2500", "exact_match 0-2500"), ("exact_match 2500-3000", "load cases 2500-3000")]:
        assert [source["id"] for source in tasks[later]["task_inputs"]["wait_for"]] == [tasks[earlier]["id"]]

    tasks = task_runs_of(ws, ws.run(), 6)
    assert {task["state_name"] for name, task in tasks.items() if "load" not in name} == {"Cached"}


def test_a_failed_gate_shows_in_prefect_and_no_case_text_does(ws):
    data = [{"output": "private-answer-text", "reference": "b"}]
    run = ws.run(data, objective=["exact_match"], gates=[{"metric": "exact_match", "min": 1}])
    assert flow_run_of(ws, run)["state_name"] == "GateFailed"
    task_runs_of(ws, run, 2)
    assert not any(b"private-answer-text" in file.read_bytes() for file in LocalServer().folder.glob("prefect.db*"))


def test_independent_steps_overlap(ws, provider):
    both_asking = threading.Barrier(2, timeout=60)

    def answer(request):
        both_asking.wait()
        return grade(5)

    provider.answer = answer
    rubrics = [{"rubric": {"id": name, "criteria": name}} for name in ("first", "second")]
    run = ws.run(rows(1), **provider.judging(*rubrics))
    assert ([result.value for result in run.results], len(provider.received)) == ([1, 1], 2)


def test_a_large_run_uses_processes_and_few_tasks(ws, monkeypatch):
    submit, tasks_by_process = loky.ProcessPoolExecutor.submit, defaultdict(list)

    def submit_and_note_the_process(executor, work, *arguments):
        future = submit(executor, work, *arguments)
        if work is compute_in_worker:
            tasks_by_process[submit(executor, os.getpid).result()].append(future)
        return future

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(loky.ProcessPoolExecutor, "submit", submit_and_note_the_process)
    data = [row | {"input": "filler " * 100} for row in rows(12_000, wrong=range(3000))]
    run = ws.run(data, objective=["exact_match", "token_f1"])

    assert [(result.value, result.scored) for result in run.results] == [(0.75, 12_000)] * 2
    computed = {pid: sum(task.result().computed for task in tasks) for pid, tasks in tasks_by_process.items()}
    assert os.getpid() not in computed
    assert sorted(computed.values()) == [2 * 5000, 2 * 7000]  # chunks of 2,500 cases go to the two in turn
    assert not any(map(psutil.pid_exists, computed))
    assert len(task_runs_of(ws, run, 15)) == 15


def test_it_runs_inside_a_running_event_loop(ws):
    async def cell():
        return ws.run(rows(2), objective=["exact_match"])

    assert asyncio.run(cell()).to_frame().value.tolist() == [1, 1]


def test_the_local_server_wants_its_password(ws):
    ws.run(rows(1), objective=["exact_match"])
    with pytest.raises(HTTPError, match="401"):
        urlopen(f"{LocalServer().address().url}/api/admin/version")
    assert ws.cli("server", "status", "--json").json["running"]


def test_runs_that_start_together_share_one_server_which_ends_when_idle_and_forgets_old_runs(ws):
    ws.spec(rows(50), objective=["exact_match"])
    proxy = f"http://127.0.0.1:{free_port()}"
    env = {
        "EVALSTACK_HOME": str(ws.folder / "home"),
        "EVALSTACK_SERVER_IDLE": "1s",
        "HTTP_PROXY": proxy,
        "NO_PROXY": "",
    }
    runs = [ws.start("run", "spec.yaml", env=env) for _ in range(3)]
    state = wait_for(lambda: next(ws.folder.glob("home/*/server.json"), None))
    server = LocalServer(state.parent)
    pid = server.join().pid  # so that it cannot end for idleness while a slow run is still starting
    assert [run.wait(120) for run in runs] == [0] * 3
    assert server.address().pid == pid
    server.leave()
    wait_for(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)

    with closing(sqlite3.connect(state.parent / "prefect.db", isolation_level=None)) as history:
        history.execute("UPDATE flow_run SET end_time = datetime('now', '-8 days') WHERE rowid = 1")
        history.execute("UPDATE flow_run SET end_time = datetime('now', '-6 days') WHERE rowid = 2")
        server.ready()  # the next server forgets what is over a week old
        try:
            wait_for(lambda: history.execute("SELECT rowid FROM flow_run ORDER BY 1").fetchall() == [(2,), (3,)])
        finally:
            server.leave()

    ws.process("run", "spec.yaml", env=env | {"CI": "true", "EVALSTACK_SERVER_IDLE": "600"})
    assert LocalServer(state.parent).address() is None


def test_the_users_own_api_is_used_and_named(ws):
    ws.run(rows(1), objective=["exact_match"])
    address, home = LocalServer().address(), str(ws.folder / "unused-home")
    ws.write("prefect.toml", f'[api]\nurl = "{address.url}/api"\nauth_string = "{address.auth}"\n')
    ended = ws.process("run", "spec.yaml", "--json", env={"EVALSTACK_HOME": home})
    assert f"Using the Prefect API at {address.url}/api" in ended.err
    assert api("flow_runs/filter", {"flow_runs": {"name": {"any_": [ended.json["run"]]}}})
    assert not list((ws.folder / "unused-home").rglob("prefect.db"))

    dead = {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}
    assert "does not answer" in ws.process("run", "spec.yaml", env=dead, code=2).err


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_scores_and_exits_with_3(ws, provider, how):
    released = threading.Event()
    provider.answer = lambda request: ("reply-0000" in request.prompt or released.wait(300)) and "4"
    ws.spec(rows(40), **provider.judging(model=provider.model(concurrency=4)))
    running = ws.start("run", "spec.yaml", "--json")
    wait_for(lambda: len(provider.received) == 14)
    os.killpg(running.pid, how)
    report = json.loads(running.communicate(timeout=60)[0])  # while four calls still hang
    assert (running.returncode, report["status"], report["results"][0]["scored"]) == (3, "incomplete", 10)

    released.set()
    assert ws.run().result("quality").reused == 10


def test_a_server_whose_database_is_busy_is_waited_for(ws, monkeypatch):
    send, refusals = httpx.AsyncHTTPTransport.handle_async_request, iter(range(3))

    async def busy_at_first(transport, request):
        if request.url.path == "/api/flow_runs/" and next(refusals, None) is not None:
            return httpx.Response(503, headers={"Retry-After": "0.01"})
        return await send(transport, request)

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", busy_at_first)
    assert (ws.run(rows(1), objective=["exact_match"]).status, list(refusals)) == ("passed", [])


@pytest.mark.parametrize(("given", "seconds"), [("", 600), ("90", 90), ("0.5", 0.5), ("10m", 600), ("1 hour", 3600)])
def test_the_idle_time_is_seconds_or_a_length_of_time(monkeypatch, given, seconds):
    monkeypatch.setenv("EVALSTACK_SERVER_IDLE", given)
    assert idle_seconds() == seconds


def test_an_unreadable_idle_time_is_refused(ws, monkeypatch):
    monkeypatch.setenv("EVALSTACK_SERVER_IDLE", "soon")
    assert "EVALSTACK_SERVER_IDLE: `soon` is not a length of time" in ws.refusal(rows(1), objective=["exact_match"])


def test_a_run_leaves_its_programs_garbage_collector_alone(ws):
    frozen, thresholds = gc.get_freeze_count(), gc.get_threshold()
    ws.run(rows(1), objective=["exact_match"])
    assert gc.get_freeze_count() <= frozen
    assert (gc.isenabled(), gc.get_threshold()) == (True, thresholds)


@pytest.mark.parametrize(("answers", "is_kept"), [([False, True], True), ([False, False, True], False)])
def test_the_history_is_given_up_only_when_a_new_server_fails_too(tmp_path, monkeypatch, answers, is_kept):
    monkeypatch.setattr("evalstack.flows.local_server._answers", lambda _: answers.pop(0))
    monkeypatch.setattr(LocalServer, "join", lambda _: None)
    (tmp_path / "prefect.db").touch()
    LocalServer(tmp_path).ready()
    assert (tmp_path / "prefect.db").exists() == is_kept


@pytest.mark.parametrize(("megabytes", "is_kept"), [(256, True), (257, False)])
def test_a_history_that_has_grown_too_large_is_begun_anew(tmp_path, megabytes, is_kept):
    database = tmp_path / "prefect.db"
    with database.open("wb") as file:
        file.truncate(megabytes * 2**20)
    (server := LocalServer(tmp_path)).join()
    server.leave()
    server.stop()
    assert (database.exists() and database.stat().st_size == megabytes * 2**20) == is_kept
