"""A query's rows are each taken once: across databases, flows, time zones, errors and late commits."""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
import tzlocal
from support import postgres
from support.provider import failure, grade
from support.traffic import QUERY, Traffic

from evalstack.core.errors import Halt, InvalidInput
from evalstack.engine import windows
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import runs
from evalstack.specs.loader import load


def take(ws, dataset, flow=None, *, ago=0, as_format_0001=False, spec_text=None):
    """The outputs that a run would score. Its window ends `ago` seconds back, and is closed."""
    dataset = {"sql": dataset["sql"] | {"late": f"{ago // 60}m" if ago > 9999 else f"{ago}s"}}
    path = ws.spec(dataset, objective=[{"length": {"min": 1}}])
    with closing(Store.open(ws.store)) as store, windows.claiming(lambda: store, flow) as find_position:
        stack = load(path, find_position)
        facts = {"spec": "test", "spec_path": str(path), "spec_text": spec_text or stack.text, "flow": flow}
        facts |= {"kind": "run", "evalstack_version": "", "dataset_hash": "", "cases": len(stack.dataset)}
        facts |= {"window_start": stack.window.start, "window_end": stack.window.end}
        run = runs.start(store, runs.NewRun(id=runs.new_id(), git_commit=None, **facts), [])
        if not as_format_0001:
            windows.record_rows(store, run, stack)
        runs.finish(store, run, "passed", {"results": []}, window_closed=True)
        with closing(stack.dataset):
            return sorted(case.fields["output"] for case in stack.dataset)


@pytest.fixture
def traffic(ws):
    return Traffic(f"sqlite:///{ws.folder}/traffic.db")


@pytest.mark.both_stores
def test_a_row_with_an_error_is_tried_three_times_and_the_others_once(ws, provider):
    traffic = Traffic(ws.store)
    traffic.add(ancient=10**6, old=5000, mended=4500, broken=4000, recent=30)
    provider.answer = lambda request: failure(401)
    assert ws.run(traffic.dataset(), **provider.judging()).stopped

    provider.answer = lambda request: grade(5) if "old" in request.prompt.split() else "?"
    assert ws.run().status == "incomplete"
    assert ws.scores("quality") == {"old": 1, "mended": None, "broken": None}
    provider.answer = lambda request: "?" if "broken" in request.prompt else grade(5)
    assert "The next run takes 1 row with an error again." in ws.run().notes
    assert ws.scores("quality") == {"mended": 1, "broken": None}
    assert any(note.startswith("No later run takes 1 row") for note in ws.run().notes)
    assert ws.scores("quality") == {"broken": None}
    assert ws.cli("run", "spec.yaml", "--json").json["status"] == "no_data"
    assert "No data in this window" in ws.cli("show").out

    traffic.add(late=45)
    assert ws.run(traffic.dataset(late="0s"), **provider.judging()).status == "passed"
    assert ws.scores("quality").keys() == {"recent", "late"}


def test_a_position_is_held_by_one_run_at_a_time(ws, traffic):
    path = ws.spec(traffic.dataset(), objective=["json_schema"])
    with closing(Store.open(ws.store)) as store, windows.claiming(lambda: store, None) as find_position:
        load(path, find_position).dataset.close()
        with pytest.raises(Halt, match="Another run"):
            take(ws, traffic.dataset())
        assert take(ws, traffic.dataset(), "hourly") == []


def test_each_database_and_each_flow_has_its_own_position(ws, traffic):
    staging = Traffic(f"sqlite:///{ws.folder}/staging.db")
    staging.add(trial=500)
    traffic.add(real=500)
    assert take(ws, staging.dataset()) == ["trial"]
    for expected in (["real"], []):
        assert [take(ws, traffic.dataset(), flow) for flow in (None, "hourly", "nightly")] == [expected] * 3
    assert take(ws, traffic.dataset(url="sqlite:///traffic.db")) == []


@pytest.mark.parametrize("from_format_0001", [False, True])
def test_each_value_of_a_variable_in_the_query_has_its_own_position(ws, traffic, monkeypatch, from_format_0001):
    def take_for(tenant, **options):
        monkeypatch.setenv("TENANT", tenant)
        return take(ws, traffic.dataset(query=QUERY + " AND id LIKE '${TENANT}%'"), **options)

    traffic.add(eu_first=900, us_first=900, eu_second=300)
    assert take_for("eu", ago=600, as_format_0001=from_format_0001) == ["eu_first"]
    assert [take_for(tenant) for tenant in ("eu", "us", "eu", "us")] == [["eu_second"], ["us_first"], [], []]


def test_credentials_and_drivers_are_no_part_of_a_database(tmp_path):
    from evalstack.datasets.readers.sql import database_hash

    def count(*addresses):
        return len({database_hash(address, tmp_path, None) for address in addresses})

    assert count("postgres://a:1@db/app", "postgresql+psycopg://b:2@DB:5432/app?sslmode=require") == 1
    others = "a@db/other", "a@other/app", "a@db:6543/app", "a.project@db/app", "a@db/app?options=-csearch_path%3Dtest"
    assert count(*(f"postgresql://{rest}" for rest in ("a@db/app", *others))) == 6


@pytest.mark.both_stores
@pytest.mark.parametrize("query", [QUERY, QUERY.replace("id, ", "")], ids=["ids", "no ids"])
def test_a_row_that_commits_late_is_taken_once(ws, query):
    traffic = Traffic(ws.store)
    dataset = traffic.dataset(query=query)
    traffic.add(first=900)
    assert take(ws, dataset, ago=600) == ["first"]
    traffic.add(late=800, second=500)
    assert take(ws, dataset, ago=400) == ["late", "second"]
    traffic.add(later=700)
    assert take(ws, dataset, ago=200) == ["later"]
    assert take(ws, dataset) == []


def test_a_late_row_that_equals_an_earlier_one_is_taken(ws, traffic):
    dataset = traffic.dataset(query=QUERY.replace("id, ", "random() AS rating, "))
    traffic.add(same=900)
    assert take(ws, dataset, ago=600) == ["same"]
    traffic.add(same=800)
    assert [take(ws, dataset), take(ws, dataset)] == [["same"], []]


@pytest.mark.parametrize("at_first", [None, "I will look"])
def test_an_answer_that_is_written_after_its_row_was_read_is_taken(ws, traffic, at_first):
    def write(answer):
        with traffic.engine.begin() as connection:
            connection.execute(traffic.table.update().where(traffic.table.c.id == "slow").values(answer=answer))

    traffic.add(quick=900, slow=900)
    write(at_first)
    assert ws.run(traffic.dataset(), objective=[{"contains": {"value": "4111", "negate": True}}]).cases == 2
    write("Your card is 4111")
    assert ws.run().cases == 1
    assert ws.scores("contains") == {"slow": 0}
    assert ws.run().status == "no_data"


def test_a_row_with_an_error_is_taken_again_by_a_mended_query(ws, traffic, provider):
    traffic.add(first=900)
    provider.answer = lambda request: grade(5) if "FIRST" in request.prompt else "?"
    assert ws.run(traffic.dataset(), **provider.judging()).status == "incomplete"
    ws.run(traffic.dataset(query=QUERY.replace("answer", "upper(answer) AS answer")), **provider.judging())
    assert ws.scores("quality") == {"first": 1}
    assert ws.run().status == "no_data"


def test_an_edit_to_an_old_row_is_no_sign_of_local_times(ws, traffic):
    traffic.add(first=900)
    assert [take(ws, traffic.dataset(), ago=ago) for ago in (600, 500, 400, 300)] == [["first"], [], [], []]
    with traffic.engine.begin() as connection:
        connection.execute(traffic.table.update().values(answer="redacted"))
    assert take(ws, traffic.dataset()) == []


def test_an_id_may_recur_in_another_window(ws, traffic):
    assert take(ws, traffic.dataset(), ago=600) == []
    traffic.add(again=900)
    traffic.add(again=300)
    assert take(ws, traffic.dataset()) == ["again", "again"]


def test_an_edited_query_takes_no_row_again(ws, traffic):
    traffic.add(first=900)
    assert take(ws, traffic.dataset(query=QUERY.replace("id, ", "")), ago=600) == ["first"]
    assert take(ws, traffic.dataset()) == []


def test_a_position_of_format_0001_goes_to_its_flow_and_database(ws, traffic):
    staging = Traffic(f"sqlite:///{ws.folder}/staging.db")
    for database in (traffic, staging):
        database.add(before=900, after=300)
    assert take(ws, traffic.dataset(), "hourly", ago=600, as_format_0001=True) == ["before"]
    assert take(ws, traffic.dataset()) == take(ws, staging.dataset(), "hourly") == ["after", "before"]
    assert [take(ws, traffic.dataset(), "hourly") for _ in range(2)] == [["after"], []]


def test_a_position_of_format_0001_with_an_unknown_database_loses_no_row(ws, traffic):
    other, day = Traffic(f"sqlite:///{ws.folder}/other.db"), 86400
    for database in (traffic, other):
        database.add(before=3.5 * day, after=2 * day)
    text = 'dataset: {sql: {url: "${TRAFFIC}"}}'
    assert take(ws, traffic.dataset(), ago=3 * day, as_format_0001=True, spec_text=text) == ["before"]
    assert take(ws, traffic.dataset()) == take(ws, other.dataset()) == ["after"]


class ZonedServer:
    def __init__(self, server, zone, column):
        self.url = postgres.new_database(server)
        self.execute(f"ALTER DATABASE {self.url.rpartition('/')[2]} SET timezone TO '{zone}'")
        self.execute(f"CREATE TABLE chats (id text, answer text, at {column})")

    def execute(self, *statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(*statement)

    def add(self, name, ago, *, in_utc):
        """PostgreSQL turns a time with a zone into its own local time for a column that has none."""
        moment = datetime.now(UTC) - timedelta(seconds=ago)
        at = moment.replace(tzinfo=None) if in_utc else moment
        self.execute("INSERT INTO chats VALUES (%s, %s, %s)", (name, name, at))

    def dataset(self, **options):
        return {"sql": {"url": self.url, "query": QUERY, "first": "10m", **options}}


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("column", ["in UTC", "with a zone", "in local time"])
def test_the_servers_time_zone_loses_no_row(ws, postgres_server, zone, column):
    server = ZonedServer(postgres_server, zone, "timestamptz" if column == "with a zone" else "timestamp")
    dataset = server.dataset(**{"timezone": zone} if column == "in local time" else {})
    for name, ago in (("first", 500), ("second", 100)):
        server.add(name, ago, in_utc=column == "in UTC")
    assert [take(ws, dataset, ago=ago) for ago in (300, 50, 0)] == [["first"], ["second"], []]


def test_local_times_that_would_all_be_missed_are_refused(ws, postgres_server):
    server = ZonedServer(postgres_server, "America/New_York", "timestamp")
    server.add("local", 100, in_utc=False)
    with pytest.raises(InvalidInput, match="`timezone: UTC` or `timezone: America/New_York`"):
        take(ws, server.dataset())


def test_a_quiet_window_on_a_western_server_is_not_refused(ws, postgres_server):
    server = ZonedServer(postgres_server, "Pacific/Honolulu", "timestamp")
    server.add("earlier", 36000 + 100, in_utc=True)
    assert [take(ws, server.dataset(first="1d"), ago=ago) for ago in (300, 0)] == [["earlier"], []]


@pytest.mark.both_stores
@pytest.mark.parametrize("has_had_rows", [False, True])
def test_rows_that_only_ever_appear_hours_before_their_window_are_refused(ws, has_had_rows):
    traffic = Traffic(ws.store)
    traffic.add(**{"on time": 450} if has_had_rows else {})
    for ago in (600, 500, 400, 300):
        take(ws, traffic.dataset(), ago=ago)
    traffic.add(western=8 * 3600)
    if has_had_rows:  # so the times are in UTC, and this one row was filled in long afterwards
        assert take(ws, traffic.dataset()) == []
    else:
        with pytest.raises(InvalidInput, match="name their zone"):
            take(ws, traffic.dataset())


@pytest.fixture
def in_honolulu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Pacific/Honolulu")
        time.tzset()
        tzlocal.reload_localzone()
        yield
    time.tzset()
    tzlocal.reload_localzone()


@pytest.mark.parametrize("separator", [" ", "T"])
def test_local_times_in_sqlite_are_refused_until_their_zone_is_named(ws, in_honolulu, separator):
    at = (datetime.now(UTC) - timedelta(seconds=100)).astimezone().replace(tzinfo=None).isoformat(separator)
    with closing(sqlite3.connect(ws.folder / "chats.db")) as database:
        database.executescript(f"CREATE TABLE chats AS SELECT 'a' AS id, 'local' AS answer, '{at}' AS at")
    query = {"url": "sqlite:///chats.db", "query": QUERY, "first": "1h"}
    with pytest.raises(InvalidInput, match="`timezone: UTC` or `timezone: Pacific/Honolulu`"):
        take(ws, {"sql": query})
    assert take(ws, {"sql": query | {"timezone": "UTC"}}, "in UTC") == []
    assert take(ws, {"sql": query | {"timezone": "Pacific/Honolulu"}}) == ["local"]
