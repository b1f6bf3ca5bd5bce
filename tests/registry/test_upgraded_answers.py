"""Answers that release 0.1.0 stored wrongly, once their store is upgraded."""

from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import MetaData, Table, text

from evalstack.core.json_values.jsontext import dumps
from evalstack.core.results.calls import Call
from evalstack.models.model import Model
from evalstack.registry.connection.location import store_url as resolved
from evalstack.registry.connection.store import Store, migrate
from evalstack.tasks.targets.turn import measured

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


def insert(connection, name, /, **given):
    """With any value in the other columns that need one."""
    table = Table(name, MetaData(), autoload_with=connection)
    kinds = {column.name: column.type.python_type for column in table.c if not column.nullable and column.name != "id"}
    others = {name: datetime.now(UTC) if kind is datetime else kind(1) for name, kind in kinds.items()}
    given = {name: dumps(value) if isinstance(value, dict) else value for name, value in given.items()}
    connection.execute(table.insert().values(others | given))


@pytest.mark.both_stores
def test_a_lost_refusal_an_unknown_cost_and_a_prompt_that_may_be_cut_are_no_longer_reused(ws):
    said = {"content": "Yes", "finish_reason": "stop"}
    calls = [  # the model, its reply, the prompt's tokens, and whether it is kept
        ("openai/x", said, 4096, True),
        ("openai/x", said | {"content": None}, 9, False),
        ("openai/x", said | {"content": None, "tool_calls": [{"name": "look"}]}, 9, True),
        ("ollama/x", said, 4096, False),
        ("ollama/x", said, 9, True),
    ]
    outputs = [
        (1, {"output": "Yes", "cost_usd": 0.01}, True),
        (1, {"output": "", "cost_usd": 0.01}, False),
        (1, {"output": "Yes", "cost_usd": 0.0}, False),
        (2, {"output": "Yes", "cost_usd": 0.01}, False),
        (3, {"output": "", "cost_usd": 0.0}, True),  # of a function
    ]
    with closing(Store(resolved(ws.store))) as store, store.writing() as connection:
        migrate(connection, "0001")
        for name in ("1", "openai/x", "ollama/x"):
            insert(connection, "versions", hash=name, kind="model", content={"model": name})
        insert(connection, "runs", id="run")
        for number, model in enumerate(["openai/x", "ollama/x", None], 1):
            insert(connection, "steps", id=number, model_version=model)
        for model, reply, tokens, _ in calls:
            insert(connection, "calls", key=b"k", model_version=model, reply=reply, input_tokens=tokens)
        for position, (step, fields, _) in enumerate(outputs):
            insert(connection, "outputs", key=b"k", step=step, position=position, fields=fields)
    for table, stored in (("calls", calls), ("outputs", outputs)):
        assert ws.sql(f"SELECT key IS NOT NULL FROM {table} ORDER BY id") == [row[-1:] for row in stored]


def test_a_stored_cost_of_nothing_is_worked_out_from_the_price():
    call = Call("version", {}, input_tokens=1000, output_tokens=0, cost_usd=0.0, is_reused=True)
    assert measured(call, Model(model="openai/unlisted"))["cost_usd"] is None
    assert measured(call, Model(model="openai/unlisted", price={"input": 2}))["cost_usd"] == pytest.approx(0.002)
