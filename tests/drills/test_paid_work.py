"""`generate`, `tune`, conversations and batches under faults: a clear end, no half file, and a rerun that finishes."""

import json
import os
import re
import signal
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import pytest
from sqlalchemy import Engine, event
from support.batches import quick_batches
from support.dialogues import says, with_bot
from support.provider import HALF, Http, failure, grade
from support.workspace import rows

from evalstack.cli.app import invoke
from evalstack.core import limits

RULE = "A number that ends in 3 fails."


@dataclass
class Drill:
    command: tuple[str, ...]
    answer: Callable
    is_done: Callable[[], bool]
    file: str | None = None  # that it writes


def number_in(request):
    return int(re.search(r"Question (\d+)", request.body["messages"][-1]["content"])[1])


def generate(ws, provider):
    def answer(request):
        if "valid" in request.body["response_format"]["json_schema"]["schema"]["properties"]:
            return json.dumps({"reason": "Fine.", "valid": True})
        fact = re.search(r"The frame of bike (\d+) .*? years\.", request.prompt)
        return json.dumps({"question": f"How long is bike {fact[1]} covered?", "answer": "Years.", "quotes": [fact[0]]})

    def is_done():
        return len(set((ws.folder / "made.jsonl").read_text().splitlines())) == 4

    for n in range(8):
        ws.write(f"docs/{n}.md", f"The frame of bike {n} is covered for {n + 2} years.")
    ws.write("registry/models/writer.yaml", json.dumps(provider.model()))
    command = ("generate", "docs", "-n", "4", "--kinds", "single", "--model", "writer", "-o", "made.jsonl")
    return Drill(command, answer, is_done, "made.jsonl")


def tune(ws, provider):
    def answer(request):
        is_right = (number_in(request) % 2 == 1) == (request.body["model"] == "better")
        return grade("pass" if is_right else "fail")

    data = [row | {"human": "pass" if n % 2 else "fail"} for n, row in enumerate(rows(40))]
    rubric = {"rubric": {"id": "quality", "criteria": "It is right.", "scale": "pass_fail"}}
    sections = provider.judging(rubric)
    sections["models"]["better"] = provider.model("openai/better")
    ws.spec(data, **sections, human={"labels": {"quality": "human"}})
    file = "registry/judges/quality.yaml"
    command = ("tune", "spec.yaml", "--models", "better", "--write")
    return Drill(command, answer, lambda: "better" in (ws.folder / file).read_text(), file)


def scored(ws, values):
    query = "SELECT value FROM score_lineage WHERE run_id = (SELECT id FROM runs ORDER BY number DESC LIMIT 1)"
    return lambda: [value for (value,) in ws.sql(query)] == values


def conversation(ws, provider):
    def answer(request):
        goal = re.search(r"Goal \d", json.dumps(request.body))[0]
        if request.body["model"] == "bot":
            return f"Done with {goal}."
        return says(f"Thanks for {goal}.", True) if "Done with" in request.prompt else says(f"I want {goal}.")

    simulated = {"user": {"model": "customer", "goal": "{{ goal }}"}}
    data = [{"id": n, "goal": f"Goal {n}", "reference": f"Done with Goal {n}."} for n in range(3)]
    ws.spec(data, **with_bot(provider), conversation=simulated, objective=["exact_match"])
    return Drill(("run", "spec.yaml"), answer, scored(ws, [1] * 3))


def batch(ws, provider):
    ws.spec(rows(6), **provider.judging())
    return Drill(("run", "spec.yaml", "--batch"), lambda request: grade(5), scored(ws, [1] * 6))


@pytest.fixture
def provider(monkeypatch):
    with quick_batches(monkeypatch) as server:
        yield server


@pytest.fixture(params=[generate, tune, conversation, batch], ids=lambda make: make.__name__)
def drill(request, ws, provider, monkeypatch):
    monkeypatch.setattr(limits, "ATTEMPTS", 1)
    return request.param(ws, provider)


def answering(provider, drill, fault=lambda nth: None):
    """The good answers that the provider gives from now on, by request."""
    paid, seen = Counter(), count()

    def answer(request):
        if (reply := fault(next(seen))) is not None:
            return reply
        paid[json.dumps([request.body["model"], request.body["messages"]])] += 1
        return drill.answer(request)

    provider.answer = answer
    return paid


def assert_stops_and_leaves_nothing(ws, drill):
    code = invoke(list(drill.command))
    shown = "".join(ws.capture.readouterr())
    assert code in (2, 3) and "Traceback" not in shown and "EVALSTACK_DEBUG" not in shown, shown
    assert not (drill.file and (ws.folder / drill.file).exists()), shown
    assert not list(ws.folder.rglob("*.part"))
    return shown


@contextmanager
def disk_full_from(start):
    """SQLite's own error, for each write from the first statement that starts so."""
    is_full = False

    def refuse(cursor, statement, *_):
        nonlocal is_full
        statement = statement.lstrip().replace(" OR FAIL", "")
        is_full |= statement.startswith(start)
        if is_full and statement.startswith(("INSERT", "UPDATE", "DELETE")):
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorcode, error.sqlite_errorname = sqlite3.SQLITE_FULL, "SQLITE_FULL"
            raise error

    for name in (names := ("do_execute", "do_executemany")):
        event.listen(Engine, name, refuse)
    try:
        yield
    finally:
        for name in names:
            event.remove(Engine, name, refuse)


def test_a_provider_that_breaks_down_midway(ws, provider, drill):
    is_batch = "--batch" in drill.command
    faults = [failure(503), Http(200, b"<html>\xff"), Http(200, {"choices": []}), failure(500) if is_batch else HALF]
    is_down = True
    paid = answering(provider, drill, lambda nth: faults[nth % len(faults)] if is_down and nth >= 3 else None)
    if is_batch:
        faults = [failure(503), "{", "\0"]
    assert_stops_and_leaves_nothing(ws, drill)
    is_down = False
    ws.cli(*drill.command)
    assert drill.is_done() and set(paid.values()) == {1}


@pytest.mark.parametrize("start", ["INSERT INTO calls", "INSERT INTO seals"])
def test_a_disk_that_fills(ws, provider, drill, start):
    paid = answering(provider, drill)
    with disk_full_from(start):
        assert "disk is full" in assert_stops_and_leaves_nothing(ws, drill)
    ws.cli(*drill.command)
    assert drill.is_done() and max(paid.values()) <= (2 if "calls" in start else 1)  # those in flight were not kept
    assert ws.cli("verify", "--json").json["faults"] == []


@pytest.mark.parametrize("drill", [generate, tune], indirect=True)
def test_a_file_for_which_there_is_no_room(ws, provider, drill):
    paid, file = answering(provider, drill), ws.folder / drill.file
    file.parent.mkdir(parents=True, exist_ok=True)
    file.with_name(f".{file.name}.{os.getpid()}.part").symlink_to("/dev/full")
    assert "No space left" in assert_stops_and_leaves_nothing(ws, drill)
    assert ws.sql("SELECT * FROM calibrations") == []
    ws.cli(*drill.command)
    assert drill.is_done() and set(paid.values()) == {1}


@pytest.mark.parametrize("drill", [generate, conversation], indirect=True)
def test_ctrl_c_midway(ws, provider, drill, caplog):
    answering(provider, drill, lambda nth: os.kill(os.getpid(), signal.SIGINT) if nth == 4 else None)
    before = set(threading.enumerate())
    assert "Interrupted" in assert_stops_and_leaves_nothing(ws, drill)
    for thread in set(threading.enumerate()) - before:
        if thread.name.endswith("(run)"):  # its event loop
            thread.join()
    assert not [record for record in caplog.records if record.name == "asyncio" and record.exc_info]
    ws.cli(*drill.command)
    assert drill.is_done() and ws.sql("SELECT COUNT(key) - COUNT(DISTINCT key) FROM calls") == [(0,)]
