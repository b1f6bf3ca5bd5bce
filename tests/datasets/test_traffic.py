"""Production traffic: queries with windows, and traces."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from support.provider import grade
from support.traffic import QUERY, Traffic

import evalstack
from evalstack.core.errors import InvalidInput
from evalstack.datasets.readers.sql import read_query
from evalstack.datasets.readers.traces import read_traces
from evalstack.datasets.source import Query, Source
from evalstack.labels.review import queue_of
from evalstack.registry.connection.store import Store
from evalstack.registry.pruning import prune
from evalstack.registry.run_data import runs


def test_a_backlog_is_worked_off_in_parts(ws):
    traffic = Traffic(f"sqlite:///{ws.folder}/traffic.db")
    traffic.add(a=9000, b=5000, c=1000)
    ws.spec(traffic.dataset(first="3h", longest="1h"), objective=[{"length": {"max": 5}}])
    assert ws.cli("check", "spec.yaml", "--json").json["cases"] == 1
    assert [list(ws.run().to_frame().case_id) for _ in range(3)] == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ({"query": "SELECT * FROM t WHERE at BETWEEN :start AND :end"}, "would fall in two windows"),
        ({"query": "SELECT * FROM t WHERE at >= :start AND at <= :end"}, "would fall in two windows"),
        ({"query": "SELECT * FROM t WHERE at>=datetime(:start) AND at<=datetime(:end)"}, "in two windows"),
        ({"query": "SELECT * FROM t WHERE at between datetime( :start ) AND datetime( :end )"}, "in two windows"),
        ({"query": "SELECT * FROM t WHERE :start < at AND at < :end"}, "in no window"),
        ({"query": "SELECT * FROM t WHERE at >= :start AND at < :end LIMIT 10;"}, "past the limit"),
        ({"query": "SELECT * FROM t WHERE at >= :start"}, "needs both"),
        ({"query": "SELECT * FROM absent"}, "no such table: absent"),
        ({"query": "SELECT 'mine' AS output, 'theirs' AS output"}, "Two columns of the query are called `output`"),
        ({"query": "DELETE FROM t RETURNING *"}, "readonly"),
        ({"url": "sqlite:///gone.db"}, "There is no database gone.db"),
        ({"url": "mysql://me:password-77@127.0.0.1/db"}, "needs a driver"),
        ({"late": "soon"}, "not a length of time"),
    ],
)
def test_mistakes_in_a_query(ws, sql, message):
    with closing(sqlite3.connect("traffic.db")) as database:
        database.execute("CREATE TABLE t (output, at)")
    assert message in ws.refusal(
        {"sql": {"url": "sqlite:///traffic.db", "query": "SELECT * FROM t"} | sql}, objective=["json_schema"]
    )


def span(number, parent, attributes, **more):
    typed = [
        {"key": key, "value": {"stringValue": value if isinstance(value, str) else json.dumps(value)}}
        for key, value in attributes.items()
    ]
    times = {"startTimeUnixNano": str(number * 10**9), "endTimeUnixNano": str((number + 1) * 10**9)}
    return {
        "traceId": "t1",
        "spanId": f"s{number}",
        "parentSpanId": parent and f"s{parent}",
        "attributes": typed,
        **times,
        **more,
    }


def openinference(side, *messages):
    return {
        f"llm.{side}_messages.{n}.message.{key}": value
        for n, message in enumerate(messages)
        for key, value in message.items()
    }


def parts(role, *given):
    return {"role": role, "parts": list(given)}


ASKED = {"role": "user", "content": "Weather?"}
TEXT, CALL = (
    {"type": "text", "content": "Weather?"},
    {"type": "tool_call", "id": "1", "name": "look", "arguments": {"at": "Oslo"}},
)
TRACES = {
    "openinference": [
        span(1, None, {"openinference.span.kind": "AGENT", "input.value": {"question": "Weather?"}}),
        span(2, 1, {f"retrieval.documents.{n}.document.content": f"doc {n}" for n in (10, 2)}),
        span(
            3,
            1,
            {
                "openinference.span.kind": "TOOL",
                "tool.name": "look",
                "input.value": {"at": "Oslo"},
                "output.value": "snow",
            },
        ),
        span(
            4,
            1,
            openinference("input", ASKED)
            | openinference("output", {"role": "assistant", "contents.0.message_content.text": "Snow."}),
        ),
        span(
            5,
            3,
            openinference("input", ASKED)
            | openinference("output", {"role": "assistant", "content": "Within the tool."}),
        ),
    ],
    "genai": [
        span(1, None, {"gen_ai.retrieval.documents": [{"content": "doc 2"}, {"content": "doc 10"}]}),
        span(
            2, 1, {"gen_ai.input.messages": [parts("user", TEXT)], "gen_ai.output.messages": [parts("assistant", CALL)]}
        ),
        span(
            5,
            1,
            {
                "gen_ai.input.messages": [
                    parts("user", TEXT),
                    parts("assistant", CALL),
                    parts("user", {"type": "tool_call_response", "id": "1", "response": "snow"}),
                ],
                "gen_ai.output.messages": [parts("assistant", TEXT | {"content": "Snow."})],
            },
        ),
    ],
}


@pytest.mark.parametrize("convention", TRACES)
def test_a_trace_becomes_a_case_even_across_lines(ws, convention):
    lines = [json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [each]}]}]}) for each in TRACES[convention][::-1]]
    ws.write("spans.jsonl", "\n".join(lines))
    [case] = [row.values for row in read_traces(ws.folder, Source(traces="*.jsonl"))]
    assert (case["input"], case["output"], case["contexts"], case["latency_ms"]) == (
        "Weather?",
        "Snow.",
        ["doc 2", "doc 10"],
        5000,
    )
    assert [(call["name"], call["arguments"], call["result"]) for call in case["tool_calls"]] == [
        ("look", {"at": "Oslo"}, "snow")
    ]
    assert ws.run({"traces": "spans.jsonl"}, agent=[{"tool_selection": {"forbidden": "look"}}]).results[0].value == 0


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", [{"traceId": "1", "localEndpoint": {}}], "Zipkin's format is not supported"),
        ("a.json", {"runs": 1}, "not a supported form of trace"),
        ("a.json", [span(1, None, {"http.method": "GET"})], "No span here has a model's messages"),
        ("a.json", [{"spanId": "1", "attributes": [1]}], "lacks a part"),
        ("a.pb", "", "not protobuf"),
    ],
)
def test_a_shape_that_is_not_supported_is_named(ws, name, content, message):
    ws.write(name, json.dumps(content))
    with pytest.raises(InvalidInput, match=message):
        list(read_traces(ws.folder, Source(traces=name)))


@pytest.mark.both_stores
def test_pruning_blanks_text_and_keeps_figures(ws, provider):
    provider.answer = lambda request: (
        grade(5, "private reason") if request.body["model"] == "grader" else "private answer"
    )
    sections = provider.judging() | {"targets": {"bot": "bot"}, "objective": ["classification"]}
    sections["models"]["bot"] = provider.model("openai/bot")
    old = ws.run({"cases": [{"id": "a", "input": "private question", "reference": "label"}]}, **sections)
    assert ws.cli("prune", "--older-than", "1d", "--json").json["runs"] == 0
    assert ws.cli("prune", "--older-than", "0s", "--json").json == {
        "runs": 1,
        "outputs": 1,
        "scores": 2,
        "calls": 2,
        "cases": 1,
        "images": 0,
    }
    assert "private " not in ws.everything_stored().replace("private server", "")
    assert not any(b"private " in file.read_bytes() for file in ws.folder.glob("store.db*"))
    assert old.to_frame().value.sum() == 1
    assert "{{ criteria" in ws.cli("audit", ws.scores("quality", "score_id")["a"]).out
    assert ws.run().usage.calls == 2
    assert ws.audit("quality", "a")["case"]["input"] == "private question"


@pytest.mark.parametrize(
    "form",
    [datetime.isoformat, str, *(lambda at, power=power: int(at.timestamp()) * 10**power for power in (0, 3, 6, 9))],
)
def test_times_in_sqlite_are_compared_in_the_form_of_the_rows(ws, form):
    with closing(sqlite3.connect("chats.db")) as database, database:
        database.execute("CREATE TABLE chats (id, answer, at)")
        for name, minutes in (("due", -20), ("early", 20)):
            at = form(datetime.now(UTC) + timedelta(minutes=minutes))
            database.execute("INSERT INTO chats VALUES (?, 'Hello', ?)", (name, at))
    ws.run({"sql": {"url": "sqlite:///chats.db", "query": QUERY}}, objective=[{"length": {"min": 1}}])
    assert ws.scores("length") == {"due": 1}


@pytest.mark.both_stores
def test_pruning_leaves_a_newer_run_whole(ws, provider):
    provider.answer = lambda request: (
        grade(5, "private reason") if request.body["model"] == "grader" else "private answer"
    )
    sections = provider.judging() | {"targets": {"bot": "bot"}, "human": {"sample": 1}}
    sections["models"]["bot"] = provider.model("openai/bot")
    ws.run([{"id": "a", "input": "private question", "output": "recorded"}], **sections)
    newer = ws.run()
    with closing(Store.open(ws.store)) as store:
        prune(store, newer.started_at)
        [item] = queue_of(store, runs.find(store, "latest"))
    audit = ws.audit("quality", "a")
    assert (item.case["output"], audit["reason"]) == ("private answer", "private reason")
    assert audit["produced"]["calls"][0]["reply"]["content"] == "private answer"

    provider.answer = lambda request: grade(5) if request.body["model"] == "grader" else "another"
    newest = ws.run()
    assert newest.usage.calls == 2
    with closing(Store.open(ws.store)) as store:
        prune(store, newest.started_at)
        assert queue_of(store, runs.find(store, newer.run)) == []
    assert not re.search("private (answer|reason)", ws.everything_stored())


def test_a_pruned_baseline_keeps_its_corpus_figure(ws):
    data = [
        {"id": 1, "output": [["a", "private"]], "reference": []},
        {"id": 2, "output": list("abc"), "reference": list("abc")},
    ]
    old = ws.run(data, objective=["entities"])
    ws.cli("prune", "--older-than", "0s")
    assert "PRIVATE" not in ws.everything_stored()
    [compared] = evalstack.compare(ws.run(), old).results
    assert (compared.a, compared.b) == pytest.approx((6 / 7, 6 / 7))


def test_a_row_that_cannot_be_read_is_an_error_and_the_window_moves_on(ws, provider):
    traffic = Traffic(f"sqlite:///{ws.folder}/traffic.db")
    traffic.add(**{"good": 300, '["cut off': 200})
    traffic.add(good=100)
    query = QUERY.replace("answer", "answer AS contexts, 'Why?' AS input") + " ORDER BY at"
    ws.run(
        traffic.dataset(query=query),
        models={"bot": provider.model()},
        targets={"bot": "bot"},
        objective=[{"length": {"min": 1}}],
    )
    assert ws.scores("length", "status") == {"good": "scored", '["cut off (row 2)': "error", "good (row 3)": "error"}
    assert "is used again" in ws.scores("length", "reason")["good (row 3)"]
    assert ws.run().status == "no_data"


def test_a_join_may_repeat_the_column_that_it_joins_on(tmp_path):
    join = "SELECT * FROM (SELECT 7 AS id, 'q' AS input) a JOIN (SELECT 7 AS id, 'a' AS output) b ON a.id = b.id"
    rows = read_query(Query(url="sqlite://", query=join), tmp_path, "dataset")
    assert [row.values for row in rows] == [{"id": 7, "input": "q", "output": "a"}]
