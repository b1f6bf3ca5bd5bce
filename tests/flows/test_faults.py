"""After any fault no finished score is lost, doubled or wrong, and the same command finishes the work."""

import json
import os
import random
import re
import resource
import shutil
import signal
import socket
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from sqlalchemy import event
from support import postgres
from support.prefect_api import api
from support.provider import Http, failure, grade
from support.workspace import COMMAND, questions, rows, wait_for

import evalstack
from evalstack.core.results.calls import Call
from evalstack.flows.local_server import LocalServer
from evalstack.registry.connection import store as store_module
from evalstack.registry.connection.store import Store
from evalstack.registry.model_calls.calls import SqlCallLog
from evalstack.registry.tables import REVISION

CASES, WIDTH = 40, 4
RUN = "run", "spec.yaml", "--json"
# The command line, killed with its children after the nth statement that starts so, and before that one's commit.
DYING = """
import itertools, os, signal, sys
from sqlalchemy import Engine, event
from evalstack.cli import main

start, nth, seen = sys.argv.pop(1), int(sys.argv.pop(1)), itertools.count(1)

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.lstrip().replace(" OR FAIL", "").startswith(start) and next(seen) == nth:
        os.killpg(0, signal.SIGKILL)

main()
"""

LATER_MIGRATION = f"""
from alembic import op
revision, down_revision = "9000", "{REVISION}"
def upgrade():
    op.execute("ALTER TABLE scores ADD COLUMN old_value FLOAT")
    op.execute("UPDATE scores SET old_value = value, value = -1")
    op.execute("UPDATE scores SET value = old_value")
"""

# PostgreSQL's own answer when it cannot extend a file.
FULL_DISK = """
CREATE FUNCTION no_room() RETURNS trigger AS $$ BEGIN
    RAISE 'could not extend file: No space left on device' USING ERRCODE = 'disk_full';
END $$ LANGUAGE plpgsql;
CREATE TRIGGER no_room BEFORE INSERT ON calls EXECUTE FUNCTION no_room();
CREATE TRIGGER no_room BEFORE INSERT ON scores EXECUTE FUNCTION no_room();
"""


def number_in(text):
    return int(re.search(r"Question (\d+)", text)[1])


def answer(request):
    """Each case has its own result, so that one in another's place shows."""
    if request.path == "/chat":
        case = number_in(request.body["q"])
        return Http(200, {"answer": f"reply-{case:05d}" if case % 2 else "no"})
    return grade(1 + number_in(request.prompt) % 5)


def stack(ws, provider, data=None, **sections):
    """A live target, a computation and a judge."""
    provider.answer = answer
    http = {"url": f"{provider.url}/chat", "body": {"q": "{{ input }}"}, "fields": {"output": "answer"}}
    judge = provider.judging(model=provider.model(concurrency=WIDTH))
    targets = {"bot": {"http": http | {"concurrency": WIDTH}, "version": "1"}}
    ws.spec(data or questions(CASES), targets=targets, objective=["exact_match"], **judge, **sections)


def judged(provider):
    return sum(request.path != "/chat" for request in provider.received)


def statuses(ws):
    return [run["status"] for run in ws.cli("runs", "--json").json["runs"]]


def assert_whole(ws, run):
    stored = ws.sql("SELECT metric, case_id, value FROM score_lineage WHERE run_id = :run", run=run)
    expected = [("exact_match", f"c{i}", i % 2) for i in range(CASES)]
    assert sorted(stored) == sorted(expected + [("quality", f"c{i}", i % 5 / 4) for i in range(CASES)])


def assert_rerun_finishes(ws):
    assert "running" not in statuses(ws)
    kept = len(ws.sql("SELECT DISTINCT metric, case_id FROM score_lineage WHERE target = 'bot'"))
    run = ws.run()
    assert run.status == "passed"
    assert sum(result.reused for result in run.results) >= kept
    assert_whole(ws, run.run)


def held_midway(ws, provider, **options):
    """A run whose judge has answered ten calls and holds the next ones, and the event that lets them go."""
    released, free = threading.Event(), threading.Semaphore(10)

    def slowly(request):
        if request.path != "/chat" and not free.acquire(blocking=False):
            released.wait(120)
        return answer(request)

    provider.answer, provider.received = slowly, []
    running = ws.start(*RUN, **options)
    wait_for(lambda: judged(provider) == 10 + WIDTH or running.poll() is not None, 120)
    assert running.poll() is None, running.communicate()
    return running, released


def report_of(running, code=0):
    out, err = running.communicate(timeout=120)
    assert running.returncode == code, out + err
    assert not re.search("Traceback|WARNING|ERROR|fault in evalstack", out + err), out + err
    return json.loads(out)


def kill_at(ws, statement, nth):
    ws.process(statement, nth, *RUN, command=[sys.executable, "-c", DYING], code=-signal.SIGKILL)


@pytest.fixture
def own_postgres(ws):
    if not postgres.is_installed():
        pytest.skip("PostgreSQL is not installed")
    with postgres.Cluster() as cluster:
        os.environ["EVALSTACK_STORE"] = ws.store = postgres.new_database(cluster.url)
        yield cluster


@pytest.fixture
def own_server(ws):
    os.environ["EVALSTACK_HOME"] = str(ws.folder / "home")
    server = LocalServer()
    yield server
    server.stop()


@pytest.mark.both_stores
def test_kills_from_the_stores_creation_to_the_report(ws, provider):
    stack(ws, provider)
    draw = random.Random(ws.store.partition(":")[0]).randint
    for statement, nth in [
        ("CREATE", draw(2, 12)),
        ("INSERT INTO outputs", draw(2, 6)),
        ("INSERT INTO scores", 1),
        ("INSERT INTO calls", draw(2, 6)),
        ("UPDATE steps", 1),
    ]:
        kill_at(ws, statement, nth)
        assert set(statuses(ws)) <= {"crashed"}
    assert_rerun_finishes(ws)
    assert ws.last.usage.calls == 0
    assert ws.sql("SELECT count(*) FROM calls") == [(CASES,)]
    assert judged(provider) <= CASES + 4 * WIDTH  # each kill but the first may find calls in flight
    assert len(provider.received) - judged(provider) <= CASES + 4 * WIDTH


@pytest.mark.both_stores
def test_a_kill_between_batches_of_a_computation(ws):
    ws.spec(rows(6000, wrong=range(0, 6000, 4)), objective=["exact_match"])
    kill_at(ws, "INSERT INTO scores", 13)  # a batch takes ten statements
    [(kept,)] = ws.sql("SELECT count(*) FROM scores")
    assert (statuses(ws), 0 < kept < 6000) == (["crashed"], True)
    assert ws.run().result("exact_match").reused == kept
    assert ws.scores("exact_match") == {f"c{i}": bool(i % 4) for i in range(6000)}


@pytest.mark.both_stores
def test_a_kill_during_a_migration_leaves_the_old_format_whole(ws):
    ws.run(rows(5, wrong=[1]), objective=["exact_match"])
    before = ws.sql("SELECT * FROM score_lineage ORDER BY score_id")
    shutil.copytree(Path(evalstack.__file__).parent, later := ws.folder / "later" / "evalstack")
    tables = later / "registry" / "tables.py"
    tables.write_text(tables.read_text().replace(f'REVISION = "{REVISION}"', 'REVISION = "9000"'))
    ws.write(later / "registry" / "migrations" / "versions" / "9000_later.py", LATER_MIGRATION)
    as_later = {"env": {"PYTHONPATH": str(later.parent)}}

    for statement in ("ALTER TABLE", "UPDATE scores", "UPDATE evalstack_schema"):
        ws.process(statement, 1, "runs", command=[sys.executable, "-c", DYING], code=-signal.SIGKILL, **as_later)
        assert ws.sql("SELECT * FROM score_lineage ORDER BY score_id") == before
    assert ws.process("show", "--json", **as_later).json["results"][0]["value"] == 0.8
    assert "made by a newer evalstack" in ws.refusal()


def test_the_private_server_loses_its_process_its_port_and_its_database(ws, provider, own_server):
    stack(ws, provider)
    running, released = held_midway(ws, provider)
    killed = own_server.address()
    os.kill(killed.pid, signal.SIGKILL)
    wait_for(lambda: own_server.address() is None)
    released.set()
    assert_whole(ws, report_of(running)["run"])

    with closing(Store(f"sqlite:///{own_server.folder}/prefect.db")) as other, other.writing() as connection:
        connection.exec_driver_sql("ALTER TABLE flow RENAME TO damaged")
    with socket.create_server(("127.0.0.1", killed.port)):
        assert_whole(ws, report_of(ws.start(*RUN))["run"])

    (own_server.folder / "prefect.db").unlink()
    assert_whole(ws, report_of(ws.start(*RUN))["run"])
    assert (statuses(ws), judged(provider)) == (["passed"] * 3, CASES)


def test_replies_that_arrive_while_postgresql_is_down_are_kept(ws, provider, own_postgres):
    stack(ws, provider)
    running, released = held_midway(ws, provider)
    own_postgres.do("crash")
    released.set()
    wait_for(lambda: not provider.in_flight)
    own_postgres.do("start")
    report = report_of(running)
    assert_whole(ws, report["run"])
    assert (judged(provider), report["usage"]["calls"], len(provider.received)) == (CASES, CASES, 2 * CASES)


def test_postgresql_is_not_awaited_for_ever(ws, own_postgres, monkeypatch):
    monkeypatch.setattr(store_module, "_OUTAGE_SECONDS", 0.3)
    with closing(Store.open(ws.store)) as store:
        own_postgres.do("stop")
        try:
            with pytest.raises(store_module.StoreError, match="failed"):
                SqlCallLog(store, 1).find([b"key"])
        finally:
            own_postgres.do("start")
        assert SqlCallLog(store, 1).find([b"key"]) == [None]


@pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
@pytest.mark.parametrize("is_committed", [False, True])
def test_a_call_whose_commit_is_in_doubt_is_recorded_once(ws, is_committed):
    ws.run(rows(1), objective=["exact_match"])
    with closing(Store.open(ws.store)) as store:

        @event.listens_for(store.engine, "commit", once=True)
        def cut(connection):
            if is_committed:
                connection.connection.commit()
            connection.connection.dbapi_connection.close()

        calls = [Call(ws.sql("SELECT version FROM steps")[0][0], {}, attempts=number) for number in range(3)]
        SqlCallLog(store, 1).record([(call, b"key") for call in calls])
    assert ws.sql("SELECT id, attempts FROM calls ORDER BY id") == [(call.id, call.attempts) for call in calls]


@pytest.mark.both_stores
def test_a_disk_that_fills_during_a_run(ws, provider):
    ws.run(rows(1), objective=["token_f1"])  # the server must not inherit the limit
    stack(ws, provider)
    running, released = held_midway(ws, provider, env={"EVALSTACK_LAUNCHER": "off"})  # so that its pid is the run's
    if is_sqlite := ws.store.startswith("sqlite"):
        resource.prlimit(running.pid, resource.RLIMIT_FSIZE, (1, 1))
    else:
        ws.sql(FULL_DISK)
    released.set()

    assert "The store" in json.dumps(report_of(running, code=3))
    assert judged(provider) == 10 + WIDTH  # nothing more is bought that cannot be kept
    provider.take()
    if not is_sqlite:
        ws.sql("DROP FUNCTION no_room CASCADE")
    assert_rerun_finishes(ws)
    assert judged(provider) == CASES - 10


@pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
def test_a_target_is_not_called_again_for_outputs_that_cannot_be_kept(ws, provider):
    ws.run(rows(1), objective=["token_f1"])
    ws.sql(FULL_DISK.replace("ON calls", "ON outputs"))
    stack(ws, provider)

    assert "The store" in json.dumps(report_of(ws.start(*RUN), code=3))
    asked = [request.body["q"] for request in provider.received]
    assert len(set(asked)) == len(asked) <= 2 * WIDTH  # those that had been let in


@pytest.mark.parametrize(
    ("variable", "message"), [("EVALSTACK_STORE", "--store"), ("EVALSTACK_HOME", "EVALSTACK_HOME")]
)
def test_a_folder_that_cannot_be_written(ws, provider, variable, message):
    stack(ws, provider)
    blocked = ws.write("file", "Not even root can write below a file.") / "below"
    assert message in ws.process("run", "spec.yaml", env={variable: str(blocked)}, code=2).err
    assert not provider.received


def test_a_run_keeps_the_data_that_it_began_with(ws, provider):
    def spoiling(request):
        ws.write("cases.jsonl", '{"id": "half a li')
        return answer(request)

    stack(ws, provider, [row | {"unread": "filler " * 3000} for row in questions(CASES)])
    provider.answer = spoiling
    assert_whole(ws, ws.run().run)


@pytest.mark.both_stores
def test_runs_a_recurring_flow_and_the_web_app_share_a_store(ws, provider):
    name = ws.folder.name  # the session's server keeps the deployments of other tests
    stack(ws, provider, name=name)
    ws.write("often.yaml", "{spec: spec.yaml, cron: 0 3 1 1 *}")
    released = threading.Event()
    provider.answer = lambda request: released.wait(120) and answer(request)
    ui, serving = ws.start("ui", "--port", 0, "--json"), ws.start("serve", "often.yaml")
    started = [ws.start(*RUN) for _ in range(2)]
    url = re.search(r"http[^\"]+", next(line for line in ui.stdout if "url" in line))[0]

    def trigger():
        with suppress(HTTPError):  # a busy server answers 503
            [deployment] = api("deployments/filter", {"flows": {"name": {"any_": [f"evalstack {name}"]}}})
            once = {"state": {"type": "SCHEDULED"}, "idempotency_key": name}
            return api(f"deployments/{deployment['id']}/create_flow_run", once)

    def browse():
        listed = ws.cli("runs", "--json").json["runs"]
        for path in ["", *(f"runs/{run['run']}{page}" for run in listed for page in ("", "/cases"))]:
            with urlopen(f"{url}/{path}", timeout=60) as page:
                assert page.status == 200
        return [run["status"] for run in listed]

    assert "runs next at" in serving.stdout.readline()
    wait_for(trigger)
    wait_for(lambda: statuses(ws).count("running") == 3, 120)
    released.set()
    wait_for(lambda: browse() == ["passed"] * 3, 120)
    for process in (serving, ui):  # just as a run finishes
        process.send_signal(signal.SIGINT)
    for process in (serving, ui):
        err = process.communicate(timeout=60)[1]
        assert (process.returncode, re.findall("Traceback|WARNING", err)) == (0, []), err
    assert [report_of(running)["status"] for running in started] == ["passed"] * 2
    for (run,) in ws.sql("SELECT id FROM runs"):
        assert_whole(ws, run)


@pytest.mark.both_stores
def test_nul_and_lone_surrogates_in_replies_and_errors(ws, provider):
    odd = "a\0b\ud800c"

    def oddly(request):
        if request.path == "/chat":
            return failure(400, odd) if number_in(request.body["q"]) == 1 else Http(200, {"answer": odd})
        replies = {0: grade(5, odd), 2: failure(400, odd), 3: f'{odd}\n{{"reason": "r", "score": 5}}'}
        return replies[number_in(request.prompt)]

    stack(ws, provider, [row | {"input": row["input"] + odd, odd: odd} for row in questions(4)])
    provider.answer, provider.served = oddly, odd
    for reused in (0, 2):
        assert ws.run().result("quality").reused == reused
        assert ws.scores("quality", "status") == {"c0": "scored", "c1": "error", "c2": "error", "c3": "scored"}
    assert ws.scores("quality", "reason")["c0"] == "a\ufffdb\ufffdc"
    for score in ws.scores("quality", "score_id").values():
        assert ws.cli("audit", score).out


def test_a_full_temporary_folder_is_named(ws):
    ws.spec(rows(2000), objective=["exact_match"])
    limited = ["bash", "-c", 'ulimit -f 20; exec "$@"', "-", *COMMAND]
    assert "TMPDIR" in ws.process("check", "spec.yaml", command=limited, code=3).err
