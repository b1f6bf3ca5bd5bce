"""The store behind a real PgBouncer in transaction mode."""

import sys
from contextlib import closing

import pytest
from sqlalchemy import text
from support import pgbouncer, postgres
from support.traffic import Traffic
from support.workspace import rows, wait_for

from evalstack.datasets.readers.sql import connected
from evalstack.datasets.source import Query
from evalstack.registry.connection import postgres_lock
from evalstack.registry.connection.store import Store

HOLDERS = (
    "SELECT pid, backend_xmin FROM pg_locks JOIN pg_stat_activity USING (pid) "
    "WHERE locktype = 'advisory' AND datname = current_database()"
)


@pytest.fixture(scope="module")
def pooler(postgres_server):
    if not pgbouncer.PROGRAM:
        pytest.skip("PgBouncer is not installed")
    with pgbouncer.pooler(postgres_server) as url:
        yield url


@pytest.fixture
def store_url(pooler):
    return postgres.new_database(pooler)


def is_free(url, name="flow"):
    with closing(Store.open(url)) as store, store.exclusively(name) as taken:
        return taken


def test_a_lock_excludes_others_until_it_is_released(ws):
    with closing(Store.open(ws.store)) as store:
        with store.exclusively("flow") as taken:
            assert (taken, is_free(ws.store), is_free(ws.store, "another")) == (True, False, True)
            assert [snapshot for _, snapshot in ws.sql(HOLDERS)] == [None]  # or VACUUM would keep pruned text
        assert ws.sql(HOLDERS) == [] and is_free(ws.store)


def test_a_kill_releases_the_lock(ws):
    program = (
        "import time; from evalstack.registry.connection.store import Store\n"
        "with Store.open().exclusively('flow') as taken: print(taken, flush=True); time.sleep(600)"
    )
    holder = ws.start(program, command=[sys.executable, "-c"])
    assert holder.stdout.readline() == "True\n" and not is_free(ws.store)
    holder.kill()
    wait_for(lambda: is_free(ws.store))


def test_a_lock_is_taken_again_when_its_connection_is_lost(ws, monkeypatch):
    monkeypatch.setattr(postgres_lock, "RENEW_SECONDS", 0.02)
    with closing(Store.open(ws.store)) as store, store.exclusively("flow"):
        [(first, _)] = ws.sql(HOLDERS)
        ws.sql("SELECT pg_terminate_backend(:pid)", pid=first)
        wait_for(lambda: [pid for pid, _ in ws.sql(HOLDERS) if pid != first])
        assert not is_free(ws.store)


def test_runs_leave_nothing_in_the_shared_sessions(ws):
    for _ in range(2):
        assert ws.run(rows(40, wrong={3}), objective=["exact_match"]).results[0].value == 39 / 40
    assert ws.audit("exact_match", "c3")["value"] == 0
    assert ws.cli("prune", "--older-than", "0s", "--json").json["runs"] == 2
    left = "SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_settings WHERE source = 'session'"
    with closing(Store.open(ws.store)) as store, store.reading() as one, store.reading() as other:
        assert one.execute(text(left)).all() == other.execute(text(left)).all() == []


def test_a_users_query_prepares_nothing_either(pooler, tmp_path):
    traffic = Traffic(postgres.new_database(pooler))
    traffic.add(recent=600)
    query = Query.model_validate(traffic.dataset()["sql"])
    with connected(query, tmp_path, "spec.yaml") as database:
        for _ in range(7):  # psycopg prepares a statement from its sixth use
            assert [row["id"] for row in database.rows(query.window(None))] == ["recent"]
        assert database.connection.execute(text("SELECT name FROM pg_prepared_statements")).all() == []
