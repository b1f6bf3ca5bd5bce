"""Answers from which release 0.1.0 cut a key, once their store is upgraded."""

from contextlib import closing

import pytest
from sqlalchemy import text

from evalstack.registry.location import store_url as resolved
from evalstack.registry.store import Store, migrate

OUTPUT = text(
    "INSERT INTO outputs (step, position, trial, key, computed_in, computed_at, status, fields) "
    "VALUES (1, :position, 0, :key, 1, '2026-01-01', 'produced', :fields)"
)


@pytest.mark.both_stores
def test_only_an_answer_that_lost_a_key_is_no_longer_reused(ws):
    answers = ['{"output":"My key is [secret]"}', '{"output":"It is no secret"}']
    with closing(Store(resolved(ws.store))) as store, store.writing() as connection:
        migrate(connection, "0001")
        connection.execute(OUTPUT, [{"position": n, "key": b"k", "fields": said} for n, said in enumerate(answers)])
    kept = ws.sql("SELECT fields, key IS NOT NULL FROM outputs ORDER BY position")
    assert kept == [(answers[0], False), (answers[1], True)]
