import threading
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text
from support.workspace import rows

from evalstack.core.errors import InvalidInput
from evalstack.registry import tables
from evalstack.registry.connection.location import store_url as resolved
from evalstack.registry.connection.store import VERSION_TABLE, Store, migrate
from evalstack.registry.run_data.scores import LINEAGE_COLUMNS
from evalstack.registry.seals import reusable
from evalstack.registry.seals.fingerprints import SCORES

pytestmark = pytest.mark.both_stores


def test_the_migrations_build_the_declared_tables(store_url):
    with closing(Store(resolved(store_url))) as store, store.writing() as connection:
        migrate(connection)
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == tables.REVISION
        assert compare_metadata(context, tables.metadata) == []
        assert tuple(column["name"] for column in inspect(connection).get_columns("score_lineage")) == LINEAGE_COLUMNS


def test_a_newer_store_is_refused_and_left_alone(ws):
    ws.run(rows(1), objective=["exact_match"])
    ws.sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    assert "made by a newer evalstack" in ws.refusal()
    assert "Upgrade evalstack" in ws.cli("runs", code=2).err


def test_many_open_a_new_store_at_once(store_url):
    opened = []
    threads = [threading.Thread(target=lambda: opened.append(Store.open(store_url))) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [len(store.rows(text(f"SELECT * FROM {VERSION_TABLE}"))) for store in opened] == [1] * 6


def test_another_programs_tables_are_not_touched(store_url):
    with closing(Store(resolved(store_url))) as store:
        store.execute(text("CREATE TABLE runs (mine TEXT)"))
    with pytest.raises(InvalidInput, match="tables of its own named runs"):
        Store.open(store_url)


def test_the_lineage_of_a_reused_score(ws):
    first = ws.run(rows(3, wrong=[1]), objective=["exact_match"]).run
    second = ws.run().run
    row = ws.last.to_frame().set_index("case_id").loc["c1"]
    assert (row.run_id, row.computed_in_run, row.spec, row.target) == (second, first, "test", "recorded")
    assert (row.status, row.value, row.reason) == ("scored", 0, 'Got "no", expected "reply-00001".')
    assert ws.sql("SELECT count(DISTINCT score_id), count(DISTINCT scored_at) FROM score_lineage") == [(6, 1)]


def test_nul_and_lone_surrogates_are_stored(ws):
    run = ws.run([{"id": "a\0\ud800", "output": "x\0y\ud800", "reference": "z\0"}], objective=["exact_match"])
    assert run.result("exact_match").scored == 1
    assert ws.audit("exact_match", "a\ufffd\ufffd")["case"]["output"] == "x\0y\ufffd"


def test_a_full_batch_of_keys_uses_the_index(tmp_path):
    with closing(Store.open(str(tmp_path / "s.db"))) as store, store.reading() as connection:
        keys = [b"%d" % i for i in range(1000)]
        query = reusable.by_keys(SCORES).compile(store.engine).construct_expanded_state({"keys": keys})
        plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {query.statement}", tuple(keys)).all()
    assert "USING INDEX scores_by_key" in plan[0][-1]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("mysql://host/db", "SQLite file or a PostgreSQL"),
        ("sqlite://", "SQLite file"),
        ("postgresql://me:hunter22@127.0.0.1:{closed_port}/db", "cannot be opened"),
        ("{folder}/text.db", "not a database"),
    ],
)
def test_a_bad_store_is_named_without_its_password(tmp_path, url, message):
    from support.postgres import free_port

    (tmp_path / "text.db").write_text("words " * 100)
    with pytest.raises(InvalidInput, match=message) as refused:
        Store.open(url.format(folder=tmp_path, closed_port=free_port()))
    assert "hunter22" not in str(refused.value)
