"""A row of traffic is scored once, so a gate that it fails must be told, whatever else goes wrong in that run."""

import json

import pytest
from support.provider import Http, failure, grade
from support.traffic import Traffic

from evalstack.services.schedules import notify, scheduled_run


@pytest.fixture
def flow(ws, provider, monkeypatch):
    """Adds rows, runs the flow, and returns the events that were sent."""
    monkeypatch.setattr(notify, "_WAITS", (0,))
    traffic = Traffic(f"sqlite:///{ws.folder}/traffic.db")
    ws.spec(
        traffic.dataset(late="0s"),
        objective=[{"contains": {"id": "no_card", "value": "4111", "negate": True}}],
        **provider.judging(),
        gates=[{"metric": "no_card", "min": 1}, {"metric": "quality", "min": 0.5}],
    )
    file = ws.write("flow.yaml", json.dumps({"spec": "spec.yaml", "interval": "1h", "notify": f"{provider.url}/hook"}))

    def run(*answers, judged=grade(5), hook=None):  # noqa: B008
        provider.answer = lambda request: (hook or Http(200)) if request.path == "/hook" else judged
        traffic.add(**dict.fromkeys(answers, 2))
        scheduled_run.run(str(file), ws.store, None)
        return [event for request in provider.take() if request.path == "/hook" for event in request.body["events"]]

    return run


def kinds(events):
    return [event["event"] for event in events]


def test_a_gate_that_fails_while_the_judge_is_down_is_told(flow):
    events = flow("card 4111", "hello", judged="?")
    assert kinds(events) == ["incomplete", "gate_failed"] and "no_card" in events[1]["message"]


def test_an_incomplete_run_recovers_no_gate(flow):
    assert kinds(flow("card 4111")) == ["gate_failed"]
    assert kinds(flow("hello", judged="?")) == ["incomplete"]
    assert kinds(flow()) == ["recovered", "gate_recovered"]


def test_a_failed_gate_that_could_not_be_told_is_told_after_its_window_has_gone(flow):
    flow("card 4111", hook=failure(500))
    flow(hook=failure(500))
    events = flow("hello")
    assert kinds(events) == ["gate_failed", "gate_recovered"] and "in run " in events[0]["message"]
    assert flow("again") == []
