"""Runs whose calls wait in providers' batches."""

import asyncio
import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from support.batches import Job, quick_batches
from support.claims import judge_claims
from support.provider import KEY, Completion, failure, grade
from support.workspace import questions, rows, wait_for

from evalstack.core.errors import INTERRUPTED
from evalstack.engine.evaluation import Evaluation
from evalstack.models.batches.batch import Batch
from evalstack.models.batches.model_queue import ModelQueue
from evalstack.models.providers.table import PROVIDERS
from evalstack.registry.connection.location import store_url
from evalstack.registry.connection.store import Store
from evalstack.registry.model_calls.batches import SqlBatchLog
from evalstack.services.runs import run as running
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.runner import Runner

BATCH = {"batch": True}
BATCH_IDS = "SELECT provider_id FROM batches"
PRICE = {"input": 2, "output": 20}
LIVE_COST = (50 * 2 + 5 * 20) / 1e6  # of the tokens that the server reports
MODELS = ["openai/grader", "azure/grader", "anthropic/claude-x", "gemini/gemini-2.5-flash", "mistral/x", "xai/grok-x"]
QUEUE_FULL = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached for grader."}


def number_in(request):
    return int(re.search(r"Question (\d+)", json.dumps(request.body))[1])


def by_number(request):
    return grade(1 + number_in(request) % 5)


def expected(n):
    return {f"c{i}": i % 5 / 4 for i in range(n)}


@pytest.fixture
def provider(monkeypatch):
    with quick_batches(monkeypatch) as server:
        server.answer = by_number
        yield server


def judged(ws, provider, n, name="openai/grader", **options):
    ws.spec(rows(n), **provider.judging(model=provider.model(name, **options)))


def is_live(provider, request):
    return any(request is received for received in provider.received)


def is_tidy(ws, provider):
    return not (provider.files or ws.sql("SELECT 1 FROM batches") or ws.sql("SELECT 1 FROM batch_rows"))


@contextmanager
def waiting_run(ws, provider, batch="batch_0", *, polls=False):
    """A run whose `batch` is at work. When the block ends, it is interrupted as by Ctrl-C."""
    executions, start, on_create = [], Evaluation.start, provider.on_create

    def hold(job):
        provider.holds = job.id == batch
        if provider.holds and not polls:  # a look in flight would cost the next run a new process for LiteLLM
            patch.setattr("evalstack.models.batches.batch.pause", lambda number: 600)
        return on_create(job)

    with pytest.MonkeyPatch.context() as patch, Runner(Environment()) as runner, ThreadPoolExecutor(1) as thread:
        patch.setattr(Evaluation, "start", lambda self: executions.append(start(self)) or executions[-1])
        patch.setattr(provider, "on_create", hold)
        report = thread.submit(running.run, runner, running.RunRequest(Path("spec.yaml"), batch=True))
        try:
            wait_for(lambda: report.done() or (batch in provider.jobs and (batch,) in ws.sql(BATCH_IDS)))
            yield
        finally:
            executions[0].interrupt()
    provider.holds = False
    assert report.result().stopped == INTERRUPTED


@pytest.mark.parametrize("name", [*MODELS, "anthropic/claude-sonnet-4-5"])  # whose JSON is no call of a tool
def test_a_batch_sends_and_scores_what_live_calls_do(ws, provider, name):
    judged(ws, provider, 6, name, price=PRICE)
    asked = []
    provider.before = lambda _, path: asked.append(path)
    ws.run(options=BATCH)
    assert max(Counter(path for path in asked if path.endswith("/content")).values(), default=1) == 1
    number, went_live = number_in(provider.billed[0]), provider.take()
    batched = ws.audit("quality", f"c{number}")
    assert ws.scores("quality") == expected(6) and is_tidy(ws, provider) and provider.deleted
    assert (len(went_live), provider.sizes) == ((0, [6]) if "azure" in name else (1, [5]))
    assert all(KEY in key for key in provider.keys)
    assert ws.run().result("quality").reused == 6

    ws.run(options={"fresh": True})
    live = ws.audit("quality", f"c{number}")
    [in_batch], [alone] = batched["calls"], live["calls"]
    assert [in_batch[part] for part in ("request", "reply")] == [alone[part] for part in ("request", "reply")]
    share = 1 if "xai" in name else 0.5  # xAI gives a discount only for the models that its list names
    assert (in_batch["batch"], in_batch["cost_usd"]) == ("batch_0", pytest.approx(share * LIVE_COST))
    assert ws.sql("SELECT COUNT(DISTINCT key), COUNT(*) FROM calls") == [(6, 12)]
    [row], [call] = ([r.body for r in sent if number_in(r) == number] for sent in (provider.billed, provider.received))
    differing = {"mistral/x": {"model"}, "gemini/gemini-2.5-flash": {"generationConfig"}}.get(name, set())
    assert {part for part in row | call if row.get(part) != call.get(part)} <= differing


@pytest.mark.both_stores
def test_an_interrupted_run_is_picked_up_and_nothing_is_paid_twice(ws, provider):
    def shown_batches():
        steps = ws.cli("runs", "--json").json["runs"][0]["progress"] or []
        return [(batch["id"], batch["total"]) for step in steps for batch in step["batches"]]

    judged(ws, provider, 8)
    with waiting_run(ws, provider):
        wait_for(lambda: shown_batches() == [("batch_0", 7)])
    assert ws.run(options=BATCH).status == "passed" and ws.scores("quality") == expected(8)
    assert (len(provider.received), len(provider.billed)) == (1, 7) and is_tidy(ws, provider)


@pytest.mark.parametrize("name", MODELS)
def test_a_batch_whose_id_never_arrived_is_found_again(ws, provider, name):
    judged(ws, provider, 4, name)
    with waiting_run(ws, provider):
        ws.sql("UPDATE batches SET provider_id = NULL")  # as after a kill while the provider's reply was on its way
    ws.run(options=BATCH)
    assert ws.scores("quality") == expected(4) and len(provider.jobs) == 1 and is_tidy(ws, provider)


def test_a_lost_reply_to_create_and_an_outage_make_no_second_batch(ws, provider):
    provider.on_create, outage = lambda job: failure(502), iter(range(8))
    provider.before = lambda _, path: path.endswith("batch_0") and next(outage, None) is not None and failure(503)
    judged(ws, provider, 4)
    ws.run(options=BATCH)
    assert ws.scores("quality") == expected(4) and provider.sizes == [3]


@pytest.mark.parametrize("name", ["openai/grader", "anthropic/claude-x"])
def test_an_expired_batch_keeps_its_finished_rows_and_a_failed_row_is_its_cases_error(ws, provider, name):
    def answer(request):
        if is_live(provider, request) or failed:
            return by_number(request)
        failed.append(f"c{number_in(request)}")
        return failure(400, "prompt is too long")

    failed, provider.answer, provider.on_create = [], answer, lambda job: setattr(job, "finishes", 4)
    judged(ws, provider, 10, name)
    ws.run(options=BATCH)
    assert ws.scores("quality") == expected(10) | {failed[0]: None}
    assert "too long" in ws.scores("quality", "reason")[failed[0]]
    assert (provider.sizes, len(provider.billed)) == ([9, 5, 1], 8) and is_tidy(ws, provider)


def test_rounds_follow_each_other_for_a_target_its_claims_and_their_verdicts(ws, provider):
    def answer(request):
        return f"Fact {number_in(request)}. Guess." if request.body["model"] == "bot" else judge_claims(request)

    provider.answer = answer
    cases = [case | {"contexts": [f"Fact {i}."]} for i, case in enumerate(questions(4))]
    sections = provider.judging({"faithfulness": {"one_call": False}}, model=provider.model(batch=True))
    sections["models"]["bot"] = provider.model("openai/bot", batch=True, price=PRICE)
    sections |= {"targets": {"bot": {"model": "bot"}}, "objective": [{"cost": {"max_usd": 0.75 * LIVE_COST}}]}
    ws.run(cases, **sections)
    assert set(ws.scores("faithfulness").values()) == {0.5}
    assert set(ws.scores("cost").values()) == {0}  # the system in use would pay the full price
    assert (len(provider.received), len(provider.billed)) == (2, 10) and len(provider.sizes) >= 3

    for model in sections["models"].values():
        model["batch"] = False
    assert ws.run(cases, {"fresh": True, **BATCH}, **sections).result("faithfulness").value == 0.5
    assert (len(provider.received), len(provider.billed)) == (2 + 12, 10)


def test_answers_from_a_batch_pass_no_later_gate_on_latency(ws, provider):
    spec = {"models": {"bot": provider.model()}, "targets": {"bot": {"model": "bot"}}}
    ws.run(questions(6), BATCH, **spec, objective=[{"length": {"min": 1}}])
    gated = {"objective": [{"latency": {"max_ms": 600_000}}], "gates": [{"metric": "latency", "min": 0.5}]}
    assert ws.run(questions(6), **spec, **gated).status != "passed"
    assert ws.run(options={"fresh": True}).status == "passed"


def test_a_batch_of_the_same_size_is_not_taken_for_one_that_anthropic_refused(ws, provider, monkeypatch):
    anthropic, creations = PROVIDERS["anthropic"], count()
    monkeypatch.setitem(PROVIDERS, "anthropic", replace(anthropic, batches=replace(anthropic.batches, rows=2)))
    provider.before = lambda method, path: method == "POST" and next(creations) == 1 and failure(529, "Overloaded")
    judged(ws, provider, 5, "anthropic/claude-x")
    ws.run(options=BATCH)
    assert ws.scores("quality") == expected(5) and ws.sql("SELECT MAX(attempts) FROM calls") == [(1,)]


@pytest.mark.parametrize("was_created", [True, False])
def test_another_teams_batch_is_neither_taken_nor_cancelled_for_a_lost_one(ws, provider, was_created):
    judged(ws, provider, 3, "anthropic/claude-x")
    with waiting_run(ws, provider):
        ws.sql("UPDATE batches SET provider_id = NULL")
    bodies = (provider.jobs["batch_0"] if was_created else provider.jobs.pop("batch_0")).rows.values()
    provider.jobs["theirs"] = theirs = Job("theirs", None, dict(zip("ab", bodies, strict=True)))
    provider.holds = True
    assert "may be someone else's" in ws.cli("cancel", "latest", code=3).out
    assert {job.status for job in provider.jobs.values()} == {"in_progress"}
    provider.holds = False
    ws.run(options=BATCH)
    assert ws.scores("quality") == expected(3) and len(provider.jobs) == 2 and is_tidy(ws, provider)
    assert theirs.status != "cancelled" and "theirs" not in provider.deleted


def test_a_batch_that_a_live_run_is_still_sending_is_not_taken_for_lost(ws, provider):
    judged(ws, provider, 3)
    with closing(Store(store_url(ws.store))) as store:
        with waiting_run(ws, provider):
            [(version,)] = ws.sql("SELECT model_version FROM batches")
            ws.sql("UPDATE batches SET provider_id = NULL")
            assert SqlBatchLog(store, run=2).pending(version) == []
        assert len(SqlBatchLog(store, run=2).pending(version)) == 1


def test_an_unreadable_reply_is_asked_for_again_even_across_an_interruption(ws, provider):
    provider.answer = lambda r: by_number(r) if is_live(provider, r) or "Reply again" in r.prompt else "Hm."
    judged(ws, provider, 4)
    with waiting_run(ws, provider, "batch_1"):
        pass
    ws.run(options=BATCH)
    assert ws.scores("quality") == expected(4) and provider.sizes == [3, 3] and len(provider.received) == 1
    [call] = ws.audit("quality", f"c{number_in(provider.billed[0])}")["calls"]
    assert "Reply again" in call["request"]["messages"][-1]["content"]


def test_a_reply_that_an_earlier_runs_budget_cut_is_not_scored(ws, provider):
    cut = Completion("Cu", "length")
    provider.answer = lambda r: cut if "max_tokens" in r.body and not is_live(provider, r) else "Whole"
    spec = {"models": {"bot": provider.model(price=PRICE)}, "targets": {"bot": {"model": "bot"}}}
    ws.spec(questions(3), **spec, objective=[{"contains": "Whole"}], budget={"usd": 1})
    with waiting_run(ws, provider):
        pass
    assert ws.run(questions(3), BATCH, **spec, objective=[{"contains": "Whole"}]).result("contains").value == 1


@pytest.mark.parametrize(("limit", "sizes"), [({"rows": 4}, [4, 4, 1]), ({"size_bytes": 1}, [1] * 9)])
def test_batches_are_split_at_the_providers_limits(ws, provider, monkeypatch, limit, sizes):
    openai = PROVIDERS["openai"]
    monkeypatch.setitem(PROVIDERS, "openai", replace(openai, batches=replace(openai.batches, **limit)))
    judged(ws, provider, 10)
    ws.run(options=BATCH)
    assert ws.scores("quality") == expected(10) and sorted(provider.sizes, reverse=True) == sizes


@pytest.mark.parametrize("room", [3, 0])
def test_a_full_queue_gets_smaller_batches_one_after_another(ws, provider, room):
    provider.on_create = lambda job: setattr(job, "error", QUEUE_FULL if len(job.rows) > room else None)
    judged(ws, provider, 9)
    report = ws.run(options=BATCH)
    if room:
        assert ws.scores("quality") == expected(9) and provider.sizes == [8, 4, 2, 2, 2, 2]
    else:
        assert "queue for openai/grader is full" in report.stopped
    assert is_tidy(ws, provider)


def test_the_budget_is_held_at_batch_prices(ws, provider):
    model = provider.model(price={"input": 0, "output": 20}, params={"max_tokens": 5})
    ws.spec(rows(12), **provider.judging(model=model), budget={"usd": 5.2e-4})
    estimates = [ws.cli("check", "spec.yaml", "--json", *flag).json["estimate"] for flag in ((), ("--batch",))]
    assert estimates[1]["cost_usd"] == pytest.approx(estimates[0]["cost_usd"] / 2)
    report = ws.run(options=BATCH)
    assert "budget" in report.stopped and provider.sizes == [8] and report.result("quality").scored == 9
    assert ws.sql("SELECT SUM(cost_usd) FROM calls") == [(pytest.approx(5e-4),)]


def test_the_live_call_shows_what_the_model_refuses_before_a_batch_is_sent(ws, provider):
    provider.answer = lambda r: failure(400, "temperature is not supported") if "temperature" in r.body else grade(5)
    judged(ws, provider, 4)
    assert ws.run(options=BATCH).result("quality").scored == 4 and provider.sizes == [3]
    provider.answer = lambda request: failure(401, "Incorrect API key")
    assert "Incorrect API key" in ws.run(options={"fresh": True, **BATCH}).stopped and provider.sizes == [3]


def test_a_failed_batch_and_a_server_without_batches_stop_the_run_with_the_cause(ws, provider):
    provider.on_create = lambda job: setattr(job, "error", {"code": "model_not_found", "message": f"Not for {KEY}."})
    judged(ws, provider, 4)
    stopped = ws.run(options=BATCH).stopped
    assert "batch_0 of openai/grader failed. model_not_found" in stopped and KEY not in stopped
    provider.before = lambda method, path: failure(404)
    assert "`batch: false`" in ws.run(options=BATCH).stopped and is_tidy(ws, provider)


@pytest.mark.on_prefect
def test_a_run_that_loses_its_provider_says_that_its_batch_goes_on(ws, provider):
    provider.before = lambda method, path: path.endswith("batch_0") and failure(401, "The key has expired")
    judged(ws, provider, 3)
    ended = ws.cli("run", "spec.yaml", "--batch", "--json", code=3)
    assert "batch_0 is kept" in ended.json["stopped"] and "still at work" in ended.err
    provider.before = lambda method, path: None
    assert ws.run(options=BATCH).status == "passed" and provider.sizes == [2]


def test_cancel_stops_a_waiting_run_and_its_batch_whose_finished_rows_are_kept(ws, provider):
    provider.on_create = lambda job: setattr(job, "finishes", 2 if job.id == "batch_0" else None)
    judged(ws, provider, 7)
    with waiting_run(ws, provider, polls=True):
        assert ws.cli("cancel", "latest", "--json").json["batches"] == [{"id": "batch_0", "problem": None}]
    assert provider.jobs["batch_0"].status == "cancelled" and not provider.files
    ws.run(options=BATCH)
    assert ws.scores("quality") == expected(7) and len(provider.received) + len(provider.billed) == 7


@pytest.mark.parametrize("name", MODELS)
def test_cancel_reaches_the_batches_of_a_run_whose_process_is_gone(ws, provider, name):
    judged(ws, provider, 3, name)
    with waiting_run(ws, provider):
        pass
    provider.holds = True
    assert "Cancelled 1 batch" in ws.cli("cancel", "latest").out
    assert provider.jobs["batch_0"].status == "cancelled" and is_tidy(ws, provider)


def test_cancel_says_when_a_batch_is_still_at_work(ws, provider):
    judged(ws, provider, 3)
    with waiting_run(ws, provider):
        provider.before = lambda method, path: failure(401, "Incorrect API key")
    assert "batch_0 could not be cancelled" in ws.cli("cancel", "latest", code=3).out


def test_a_reply_that_waits_in_the_store_has_no_secret_and_is_pruned(ws, provider):
    provider.on_create, provider.answer = lambda job: setattr(job, "finishes", 2), lambda request: grade(5, KEY)
    judged(ws, provider, 4)
    with waiting_run(ws, provider):
        pass
    ws.cli("cancel", "latest")
    assert len(ws.sql("SELECT outcome FROM batch_rows")) == 2 and KEY not in ws.everything_stored()
    ws.cli("prune", "--older-than", "0s")
    assert ws.sql("SELECT outcome FROM batch_rows") == []


def test_what_cannot_be_batched_is_refused_before_any_call(ws, provider):
    judged(ws, provider, 2, "groq/llama", batch=True)
    assert re.search(r"spec.yaml:\d+: .*groq/llama cannot take batches", ws.cli("check", "spec.yaml", code=2).err)
    judged(ws, provider, 2, "groq/llama")
    for command in ("check", "run"):
        assert "`batch: false`" in ws.cli(command, "spec.yaml", "--batch", code=2).err
    spec = {"models": {"bot": provider.model(batch=True)}, "targets": {"bot": {"model": "bot"}}}
    assert "has none" in ws.refusal(questions(2), **spec, objective=[{"latency": {"max_ms": 100}}])
    ws.spec(rows(40), **provider.judging(), gates=[{"metric": "quality", "min": 0.5}])
    assert "would save nothing" in ws.cli("run", "spec.yaml", "--batch", "--stop-early", code=2).err
    assert not provider.received


@pytest.mark.parametrize("is_first_interrupted", [False, True])
def test_two_runs_that_need_one_batch_pay_and_count_it_once(ws, provider, is_first_interrupted):
    def latest_run_waits():
        steps = ws.cli("runs", "--json").json["runs"][0]["progress"] or []
        return any(batch["status"] == "with an earlier run" for step in steps for batch in step["batches"])

    judged(ws, provider, 6)
    provider.holds, executions, start = True, [], Evaluation.start
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(2) as threads:
        patch.setattr(Evaluation, "start", lambda self: executions.append(start(self)) or executions[-1])
        first = threads.submit(ws.run, options=BATCH)
        wait_for(lambda: provider.jobs)
        second = threads.submit(ws.run, options=BATCH)
        try:
            wait_for(latest_run_waits)
            if is_first_interrupted:
                executions[0].interrupt()
                first.exception()
        finally:
            provider.holds = False
    ws.last = second.result()
    assert ws.scores("quality") == expected(6) and provider.sizes == [5] and is_tidy(ws, provider)
    assert ws.sql("SELECT COUNT(*) FROM calls WHERE reply IS NOT NULL") == [(6,)]


@pytest.mark.both_stores
def test_two_runs_that_gather_the_same_requests_at_once_send_them_once(ws, provider, monkeypatch):
    async def until_both_have_gathered(queue):
        while len(gathered) < 2:
            if len(queue._waiting) == 6:
                gathered.add(queue)
            await asyncio.sleep(0.01)

    async def send_and_lag(batch, prepared):
        """The other run uses up the replies before the sender looks for them."""
        await send(batch, prepared)
        while not any(each.done() for each in both) and len(provider.jobs) == 1:
            await asyncio.sleep(0.01)

    gathered, send = set(), Batch.send
    monkeypatch.setattr(ModelQueue, "_until_quiet", until_both_have_gathered)
    monkeypatch.setattr(Batch, "send", send_and_lag)
    judged(ws, provider, 6, "azure/grader")  # which takes no live call first
    Store.open(ws.store).close()
    with ThreadPoolExecutor(2) as threads:
        both = [threads.submit(ws.run, options=BATCH) for _ in range(2)]
    for each in both:
        ws.last = each.result()
        assert ws.scores("quality") == expected(6)
    assert provider.sizes == [6] and is_tidy(ws, provider)


def test_a_damaged_line_of_results_costs_only_its_own_row(ws, provider):
    def damage(method, path):
        if path.endswith("/content") and len(provider.jobs) == 1:
            name = path.split("/")[-2]
            first, *others = provider.files[name].splitlines()
            provider.files[name] = b"\n".join([first[:40], b"[]", b'{"response": 1}', *others])

    provider.before = damage
    judged(ws, provider, 5)
    ws.run(options=BATCH)
    assert ws.scores("quality") == expected(5) and provider.sizes == [4, 1]
