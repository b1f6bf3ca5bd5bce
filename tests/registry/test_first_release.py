"""A store that release 0.1.0 made, with rows in every table, opens whole."""

import signal
import sys
from contextlib import closing

import pytest
from sqlalchemy import MetaData, inspect, select
from support import first_release
from support.provider import Provider

from evalstack.registry.connection.location import store_url as resolved
from evalstack.registry.connection.store import VERSION_TABLE, Store

pytestmark = pytest.mark.both_stores

UPGRADE_STEPS = {"replaced"}  # keys that the changelog says are gone
KILLED_IN_MIGRATION = """
import os, signal, sys
from sqlalchemy import Engine, event
from evalstack.registry.connection.store import Store

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.strip().startswith(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)

Store.open()
"""


@pytest.fixture(autouse=True)
def old_store(ws):
    first_release.restore(ws.store)


def contents(url, tables=None):
    """Its tables, and their rows by name. It is read without being upgraded."""
    with closing(Store(resolved(url))) as store, store.reading() as connection:
        if tables is None:
            tables = MetaData()
            tables.reflect(connection)
        assert inspect(connection).get_view_names() == ["score_lineage"]
        rows = {name: connection.execute(select(t).order_by(*t.primary_key)).all() for name, t in tables.tables.items()}
    return tables, rows


def differences(old, new, at):
    """Where `new` lacks or changes something that `old` has. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - UPGRADE_STEPS:
            yield from differences(old[key], new.get(key, "(missing)"), f"{at}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{at}[{number}]")
    elif new != (pytest.approx(old) if isinstance(old, float) else old):
        yield f"{at}: {old!r} became {new!r}"


def over_all_specs(printed):
    """The changelog's step for `judges`, which now lists one version once for each spec."""
    rows = printed["judges"]
    combine = {"runs": sum, "scores": sum, "first_used": min, "last_used": max}
    return printed | {"judges": [rows[0] | {name: how(row[name] for row in rows) for name, how in combine.items()}]}


def test_a_kill_in_the_migration_changes_nothing_and_the_next_one_loses_no_row(ws):
    tables, before = contents(ws.store)
    assert all(before.values())
    for statement in ("DROP VIEW", f"UPDATE {VERSION_TABLE}"):  # in its middle, and just before it commits
        ws.process(statement, command=[sys.executable, "-c", KILLED_IN_MIGRATION], code=-signal.SIGKILL)
        assert contents(ws.store)[1] == before
    ws.cli("runs")
    assert contents(ws.store, tables)[1] == before | {VERSION_TABLE: [("0002",)]}


def test_it_gives_the_same_reports_comparisons_and_audits(ws):
    def kind_of(command, printed):
        is_audit = command.startswith("audit")
        return tuple(printed[name] for name in ("run", "target", "metric", "status")) if is_audit else command

    one_of_each = {kind_of(*each): each for each in first_release.printed().items()}
    found = []
    for command, printed in one_of_each.values():
        new = ws.cli(*command.split(), "--json").json
        found += differences(printed, over_all_specs(new) if command == "judges right" else new, command)
    assert not found, "\n".join(found)


def test_no_stored_reply_is_bought_again(ws):
    with Provider(first_release.PORT) as provider:
        provider.answer = first_release.answer
        first_release.write_project(ws, provider)
        reports = [
            ws.cli("run", f"{spec}.yaml", "--json", code=code).json for spec, code in (("recorded", 3), ("live", 0))
        ]
        provider.shutdown()
    assert [first_release.REFUSED in request.prompt for request in provider.received] == [True]  # an error, last time
    shown = {old["spec"]: old for command, old in first_release.printed().items() if command.startswith("show")}
    for report in reports:
        values = [result["value"] for result in shown[report["spec"]]["results"]]
        assert [result["value"] for result in report["results"]] == pytest.approx(values)
