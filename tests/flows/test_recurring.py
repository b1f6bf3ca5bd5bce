import json
import os
import shutil
import signal
from contextvars import copy_context
from datetime import UTC, datetime, timedelta
from itertools import islice
from types import SimpleNamespace
from uuid import uuid4

import pytest
from prefect.client.schemas import FlowRun
from support.batches import quick_batches
from support.prefect_api import api
from support.provider import KEY, Http, failure, grade
from support.workspace import ROOT, questions, rows, wait_for

import evalstack
from evalstack.flows.prefect_api import PrefectApi, applied
from evalstack.flows.recurring import _due, recurring
from evalstack.registry.connection.store import Store
from evalstack.services.schedules import notify as notifying
from evalstack.services.schedules import scheduled_run
from evalstack.services.schedules.scheduled_run import _is_overtaken
from evalstack.specs.schedules import RecurringFlow, Schedule


def flow_file(ws, **settings):
    return ws.write("often.yaml", json.dumps({"spec": "spec.yaml", "interval": "5s"} | settings))


def once(ws, file="often.yaml"):
    """As the process that Prefect starts for a scheduled run."""
    with PrefectApi() as prefect, applied(prefect.connect()):
        return copy_context().run(recurring, str(ws.folder / file), ws.store, return_state=True)


def told(provider):
    return [
        event["event"]
        for request in provider.take()
        if request.path == f"/hook/{KEY}"
        for event in request.body["events"]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cron: 0 25 * * *", "often.yaml:2: `0 25 * * *` is not a cron expression"),
        ("cron: 0 0 30 2 *", "not a cron expression"),
        ("interval: 1h\nbaseline: none", "Leave `baseline` out"),
        ("interval: 15", "not a length of time"),
        ("interval: 1h\ntimezone: Europe/Berln", "Did you mean `Europe/Berlin`?"),
        ("interval: 1h\ncron: 0 2 * * *", "Give one of"),
    ],
)
def test_a_bad_schedule_is_refused(ws, text, message):
    ws.spec(rows(1), objective=["exact_match"])
    ws.write("often.yaml", f"spec: spec.yaml\n{text}")
    assert message in ws.cli("serve", "often.yaml", code=2).err


@pytest.mark.parametrize("rhythm", [{"cron": "0 0 * * *"}, {"interval": "1d"}])
def test_a_daily_time_holds_across_a_change_of_clocks(rhythm):
    times = Schedule(spec="", timezone="Europe/Berlin", **rhythm).times_after(datetime(2026, 3, 28, 12, tzinfo=UTC))
    assert [moment.astimezone(UTC).isoformat()[8:13] for moment in islice(times, 2)] == ["28T23", "29T22"]


@pytest.mark.parametrize(("interval", "is_stale"), [("1m", True), ("1h", False), ("1d", False)])
def test_a_late_interval_run_is_made_up_unless_the_next_is_due(ws, monkeypatch, interval, is_stale):
    ws.spec(rows(1), objective=["exact_match"])
    flow = RecurringFlow.read(flow_file(ws, interval=interval, timezone="Europe/Berlin"))
    due = next(flow.schedule.times_after(datetime(2026, 5, 4, tzinfo=UTC)))
    flow_run = FlowRun(flow_id=uuid4(), auto_scheduled=True, expected_start_time=due.isoformat())
    monkeypatch.setattr("prefect.context.FlowRunContext.get", lambda: SimpleNamespace(flow_run=flow_run))
    monkeypatch.setattr("evalstack.services.schedules.scheduled_run.now", lambda: due + timedelta(minutes=5))
    assert _is_overtaken(flow, _due()) is is_stale


def test_changes_are_told_once_and_a_failed_notification_later(ws, provider, monkeypatch):
    monkeypatch.setattr(notifying, "_WAITS", (0,))
    hook = Http(200)
    provider.answer = lambda request: (
        hook if "/hook" in request.path else grade(1 if "<answer>\nno" in request.prompt else 5)
    )
    flow_file(ws, notify=f"{provider.url}/hook/{KEY}")

    def run(wrong):
        ws.spec(rows(3, wrong), **provider.judging(), gates=[{"metric": "quality", "min": 0.9}])
        return once(ws).name, told(provider)

    assert [run([]), run([0]), run([0])] == [("Completed", []), ("GateFailed", ["gate_failed"]), ("GateFailed", [])]
    hook = failure(500)
    assert run([]) == ("Completed", ["gate_recovered"])
    hook, provider.served = Http(200), "served-later"
    assert run([1]) == ("GateFailed", ["model_changed"])

    ws.write("cases.jsonl", '{"private text')
    state = once(ws)
    assert (state.name, told(provider), "cases.jsonl:1" in state.message) == ("Crashed", ["crashed"], True)
    assert run([]) == ("Completed", ["recovered", "gate_recovered"])
    assert KEY not in ws.everything_stored()


def test_slack_gets_text_and_prefect_gets_the_figures(ws, provider):
    provider.answer = lambda _: Http(200)
    ws.spec(rows(2, wrong=[0]), objective=["exact_match"], gates=[{"metric": "exact_match", "min": 1}])
    ws.write(
        "<!channel>.yaml", json.dumps({"spec": "spec.yaml", "interval": "1h", "notify": [{"slack": provider.url}]})
    )
    state = once(ws, "<!channel>.yaml")
    assert provider.received[0].body["text"].startswith("evalstack: &lt;!channel&gt; (spec), run ")
    [artifact] = api(
        "artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [str(state.state_details.flow_run_id)]}}}
    )
    assert "| 0.500 |" in artifact["data"]


def test_a_flow_waits_for_batches(ws, monkeypatch):
    with quick_batches(monkeypatch) as provider:
        ws.spec(rows(4), **provider.judging())
        flow_file(ws, batch=True)
        assert once(ws).is_completed() and provider.sizes == [3]
    assert ws.sql("SELECT value FROM score_lineage") == [(0.75,)] * 4


def test_a_notification_block(ws, provider):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    provider.answer = lambda _: Http(200)
    with PrefectApi() as prefect, applied(prefect.connect()):
        CustomWebhookNotificationBlock(name="team", url=provider.url, json_data={"said": "{{body}}"}).save(
            "team", overwrite=True
        )
    ws.spec(rows(1, wrong=[0]), objective=["exact_match"], gates=[{"metric": "exact_match", "min": 1}])
    flow_file(ws, notify={"block": "custom-webhook/team"})
    once(ws)
    assert "min 1 failed" in provider.received[0].body["said"]


@pytest.mark.both_stores
def test_the_first_run_is_the_baseline_also_for_an_edited_judge(ws, provider):
    provider.answer = lambda request: grade(5 - ("Harsh" in request.prompt) - ("<answer>\nno" in request.prompt))
    flow_file(ws)

    def run(wrong, criteria="Kind."):
        ws.spec(
            rows(10, wrong), **provider.judging({"rubric": criteria}), gates=[{"metric": "rubric", "max_drop": 0.04}]
        )
        return once(ws).name

    assert [run([]), run([0]), run([0, 1]), run([0], "Harsh."), run([0, 1], "Harsh.")] == [
        "Completed",
        "Completed",
        "GateFailed",
        "Completed",
        "GateFailed",
    ]
    flow_file(ws, baseline=evalstack.load_run().run)
    assert run([0, 1], "Harsh.") == "Completed"
    with Store.open(ws.store).exclusively("flow often (spec)"):
        assert once(ws).name == "Skipped"


def test_a_flow_pins_no_run_that_lacks_scores_and_rescoring_hides_no_loss(ws):
    ws.write(
        "tasks/flaky.py",
        """
        import os

        def answer(input):
            assert not (os.path.exists("down") and input < "Question 3")
            return "reply-0000" + input[-2]
        """,
    )
    flow_file(ws)

    def run(normalize="none", **gate):
        ws.spec(
            questions(10),
            targets={"bot": {"python": "flaky.answer"}},
            objective=[{"exact_match": {"normalize": normalize}}],
            gates=[{"metric": "exact_match", "max_drop": 0} | gate],
            max_error_rate=1,
        )
        return once(ws).name

    down = ws.write("down", "")
    assert run() == "GateFailed"
    damaged = evalstack.load_run().run
    down.unlink()
    assert [run(), run()] == ["Completed", "Completed"]
    flow_file(ws, baseline=damaged)
    assert [run("squad"), run("squad", max_skipped=0.3)] == ["GateFailed", "Completed"]


def test_serving(ws, provider):
    hangs = False
    provider.answer = lambda request: (
        Http(200) if request.path == "/hook" else wait_for(lambda: not hangs) and "reply-00000"
    )
    ws.spec(
        questions(1), name="served", models={"bot": provider.model()}, targets={"bot": "bot"}, objective=["exact_match"]
    )
    flow_file(ws, interval="10s", notify=f"{provider.url}/hook")  # longer than a run's process takes to start
    of_flow = {"flows": {"name": {"any_": ["evalstack served"]}}}

    def statuses():
        return [run["status"] for run in ws.cli("runs", "--json").json["runs"]]

    taken = ws.write("temporary/runner_storage", "Not writable, as another user's folder is not.")
    serving = ws.start("serve", "often.yaml", env={"TMPDIR": str(taken.parent)})
    assert "often (spec) runs next at" in serving.stdout.readline()
    wait_for(lambda: "passed" in statuses(), 120)
    hangs, calls = True, len(provider.received)
    wait_for(lambda: len(provider.received) > calls, 120)  # so the target is called afresh
    os.kill(json.loads(ws.sql("SELECT process FROM runs WHERE status = 'running'")[0][0])[1], signal.SIGKILL)
    hangs = False
    wait_for(lambda: any(request.path == "/hook" for request in provider.received), 120)
    assert "crashed" in statuses()
    os.killpg(serving.pid, signal.SIGKILL)

    [deployment] = api("deployments/filter", of_flow)
    missed = {
        "state": {
            "type": "SCHEDULED",
            "state_details": {"scheduled_time": (datetime.now(UTC) - timedelta(hours=1)).isoformat()},
        }
    }
    stale = api(f"deployments/{deployment['id']}/create_flow_run", missed)
    flow_file(ws, interval=None, cron="0 3 1 1 *")
    serving = ws.start("serve", "often.yaml")
    assert "01-01 03:00" in serving.stdout.readline()
    assert api(f"flow_runs/{stale['id']}")["state_name"] == "Skipped"
    assert [
        [each["schedule"]["cron"] for each in found["schedules"]] for found in api("deployments/filter", of_flow)
    ] == [["0 3 1 1 *"]]
    os.killpg(serving.pid, signal.SIGINT)
    assert serving.wait(60) == 0


@pytest.fixture
def examples(ws):
    for folder in ("specs", "flows", "registry", "tasks"):
        shutil.copytree(ROOT / folder, ws.folder / folder)
    return ws


@pytest.mark.parametrize("name", ["nightly", "hourly", "weekly"])
def test_the_example_flows_run(examples, name):
    assert once(examples, f"flows/{name}.yaml").name == "Completed"
    assert bool(list(examples.folder.glob(".evalstack/review/*.xlsx"))) == (name == "weekly")


@pytest.mark.parametrize("name", ["short_answers", "support", "rag_service", "agent", "prompt_comparison"])
def test_the_example_specs_pass(examples, name):
    assert evalstack.run(f"specs/{name}.yaml").status == "passed"


@pytest.mark.parametrize("drifts", [False, True])
def test_a_calibration_adds_a_message_only_for_a_new_drift(ws, provider, monkeypatch, drifts):
    found = {}
    monkeypatch.setattr(notifying, "_WAITS", (0,))
    monkeypatch.setattr(scheduled_run, "_drifts", lambda *_: dict(found))
    monkeypatch.setattr(scheduled_run, "_with_people", lambda *_: found.update({"tone@1": "it fell"} if drifts else {}))
    provider.answer = lambda request: Http(200 if drifts or KEY in request.path else 503)
    gates = [{"metric": "exact_match", "min": 1}]
    ws.spec([{"output": "wrong", "reference": "right"}], objective=["exact_match"], gates=gates)
    flow_file(ws, calibrate=True, notify=[f"{provider.url}/hook/{KEY}", f"{provider.url}/other"])
    once(ws)
    assert told(provider) == ["gate_failed"] + ["drift"] * drifts


def test_a_gate_is_told_of_before_the_slow_work_and_after_a_kill(ws, provider, monkeypatch):
    def run_on(output):
        gates = [{"metric": "exact_match", "min": 1}]
        ws.spec([{"output": output, "reference": "right"}], objective=["exact_match"], gates=gates)
        once(ws)

    provider.answer = lambda _: Http(200)
    flow_file(ws, notify=f"{provider.url}/hook/{KEY}")
    with monkeypatch.context() as killed:
        killed.setattr(scheduled_run, "announce", lambda *_: None)
        run_on("wrong")
    before_calibrating = []
    monkeypatch.setattr(scheduled_run, "_with_people", lambda *_: before_calibrating.extend(told(provider)))
    run_on("right")
    assert before_calibrating == ["gate_failed", "gate_recovered"]
