"""Text that is in no row any more is in no file either, also after a kill."""

import time
from contextlib import closing
from types import SimpleNamespace

import psycopg
import pytest
from support.workspace import rows

from evalstack.registry import rewriting
from evalstack.registry.connection.store import Store

ADA = "ada.quill@example.org"
DATA = [row | {"customer": ADA if i == 1 else f"other-{i}"} for i, row in enumerate(rows(3))]
ERASE, PRUNE = ("erase", "--text", ADA, "--yes"), ("prune", "--older-than", "0s")


def in_files(ws):
    return any(b"quill" in file.read_bytes() for file in ws.folder.glob("store.db*"))


@pytest.mark.parametrize(("killed", "later"), [(ERASE, PRUNE), (PRUNE, PRUNE), (ERASE, ("run", "spec.yaml"))])
def test_a_later_command_finishes_what_a_killed_one_left_in_the_files(ws, monkeypatch, killed, later):
    with closing(Store.open(ws.store)):  # while it is open, no command's end empties the write-ahead log
        ws.run(DATA, objective=["exact_match"])
        with monkeypatch.context() as patch:
            patch.setattr(rewriting, "_rewrite", lambda *_, **__: None)
            ws.cli(*killed)
        assert in_files(ws) and "may still hold the text" in ws.cli("verify").out
        ws.spec(rows(1), objective=["exact_match"])
        ws.cli(*later)
        assert not in_files(ws) and ws.cli("verify", "--json").json["unfinished_removals"] == []


def test_no_receipt_keeps_a_part_of_the_hash_of_her_case(ws):
    ws.run({"rows": DATA, "cluster": "customer"}, objective=["exact_match"])
    [(key,)] = ws.sql("SELECT case_key FROM run_cases WHERE position = 1")
    ws.cli(*PRUNE)
    ws.cli(*ERASE)
    stored = (ws.folder / "store.db").read_bytes()
    assert key[:8] not in stored and key[:8][::-1] not in stored
    ws.cli("verify")


@pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
def test_postgresqls_statistics_forget_her_although_the_server_is_busy(ws, postgres_server, monkeypatch):
    def then_another_program_writes(connection):
        has_waited = outwait(connection)
        if not begun:
            begun.append(other.execute("SELECT txid_current()"))  # it ends only once it is waited for
        return has_waited

    def pause(seconds):
        other.commit()
        time.sleep(seconds)

    outwait, begun = rewriting._outwait_older_transactions, []
    monkeypatch.setattr(rewriting, "_outwait_older_transactions", then_another_program_writes)
    monkeypatch.setattr(rewriting, "time", SimpleNamespace(monotonic=time.monotonic, sleep=pause))
    ws.run({"rows": DATA, "cluster": "customer"}, objective=["exact_match"])
    for position in range(2):
        ws.sql("INSERT INTO batch_rows VALUES ('b', :at, 'k', :said, :said)", at=position, said=f'"{ADA}"')
    ws.sql("INSERT INTO batches VALUES ('b', 1, 'v', 'm', NULL, 1, NULL, '[]', false, true, '2026-01-01')")
    ws.sql("ANALYZE")
    in_statistics = "SELECT tablename FROM pg_stats WHERE concat(most_common_vals, histogram_bounds) LIKE '%quill%'"
    assert {"batch_rows", "run_cases"} <= {table for (table,) in ws.sql(in_statistics)}
    with psycopg.connect(f"{postgres_server}/postgres") as other:
        ws.cli(*ERASE)
    ws.sql("CHECKPOINT")
    in_file = "SELECT position('quill' IN pg_read_binary_file(pg_relation_filepath('pg_statistic')))"
    assert (ws.sql(in_statistics), ws.sql(in_file)) == ([], [(0,)])


@pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
def test_an_open_transaction_that_keeps_her_rows_alive_is_named(ws, monkeypatch):
    ws.run(DATA, objective=["exact_match"])
    with closing(Store.open(ws.store)) as store, store.snapshot() as connection, monkeypatch.context() as patch:
        patch.setattr(rewriting, "_PATIENCE_SECONDS", 0)
        connection.exec_driver_sql("SELECT 1")
        assert "still hold the old text" in ws.cli(*ERASE, code=3).err
    assert ws.cli("verify", "--json").json["unfinished_removals"]
    ws.cli(*ERASE)
    assert ws.cli("verify", "--json").json["unfinished_removals"] == []
