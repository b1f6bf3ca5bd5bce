"""What makes calls quick: grouped commits, LiteLLM's shortcuts, and more processes for it."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.provider import grade
from support.workspace import rows, wait_for

from evalstack.core.process.grouped_work import GroupedWork
from evalstack.models.calls import litellm_pool
from evalstack.models.calls.litellm_client import LiteLLMClient
from evalstack.registry.model_calls.calls import SqlCallLog


def test_items_that_wait_share_one_go_and_a_bad_one_fails_alone():
    groups, entered, released = [], threading.Event(), threading.Event()

    def invert(numbers):
        groups.append(numbers)
        entered.set()
        released.wait()
        return [1 / number for number in numbers]

    async def do_all(thread):
        work = GroupedWork(invert, thread)
        first = asyncio.create_task(work.do(1))
        await asyncio.to_thread(entered.wait)
        others = [asyncio.create_task(work.do(number)) for number in (2, 0, 4)]
        await asyncio.sleep(0)
        others[-1].cancel()
        released.set()
        await work.finish()
        return await asyncio.gather(first, *others, return_exceptions=True)

    with ThreadPoolExecutor(1) as thread:
        one, half, bad, cancelled = asyncio.run(do_all(thread))
    assert (one, half, type(bad), type(cancelled)) == (1, 0.5, ZeroDivisionError, asyncio.CancelledError)
    assert groups == [[1], [2, 0, 4], [2], [0], [4]]


@pytest.mark.both_stores
def test_a_slow_commit_holds_its_slot_but_not_the_event_loop(ws, provider, monkeypatch):
    record, committed, uncommitted = SqlCallLog.record, [], []

    def slowly(log, calls):
        wait_for(lambda: len(provider.received) >= 4)  # the loop goes on sending, up to the limit
        record(log, calls)
        committed.extend(calls)

    def answer(request):
        uncommitted.append(len(provider.received) - len(committed))
        return grade(4)

    monkeypatch.setattr(SqlCallLog, "record", slowly)
    provider.answer = answer
    run = ws.run(rows(40), **provider.judging(model=provider.model(concurrency=4)))
    assert max(uncommitted) == 4
    assert (run.results[0].scored, run.usage.calls) == (40, 40)
    for case in (0, 17, 39):
        assert rows(40)[case]["output"] in str(ws.audit("quality", f"c{case}")["calls"][0]["request"])


def test_a_saturated_process_gets_help_under_the_same_limit_and_budget(ws, provider, monkeypatch):
    monkeypatch.setattr(litellm_pool, "usable_cores", lambda: 2)
    monkeypatch.setattr(litellm_pool, "_WATCH_SECONDS", 0)
    send, used = LiteLLMClient.send, {"begin": set(), "chat": set()}

    async def noting(client, operation, arguments):
        outcome = await send(client, operation, arguments)
        used[operation].add(client)
        return outcome

    monkeypatch.setattr(LiteLLMClient, "send", noting)
    provider.answer = lambda _: wait_for(lambda: len(provider.received) < 4 or len(used["begin"]) > 1) and grade(4)
    run = ws.run(rows(40), **provider.judging(model=provider.model(concurrency=3)), budget={"calls": 30})
    assert len(used["chat"]) == 2
    assert (len(provider.received), run.results[0].scored) == (30, 30)
    assert provider.peak <= 3


@pytest.mark.parametrize(
    ("variables", "options", "header", "value"),
    [
        ({}, {}, "X-Stainless-Lang", None),  # which OpenAI's SDK would send
        ({"OPENAI_ORG_ID": "org-one"}, {}, "OpenAI-Organization", "org-one"),
        ({"OPENAI_PROJECT_ID": "proj-one"}, {}, "OpenAI-Project", "proj-one"),
        ({}, {"params": {"organization": "org-two"}}, "OpenAI-Organization", "org-two"),
    ],
)
def test_openais_sdk_is_skipped_only_where_that_loses_nothing(
    ws, provider, monkeypatch, variables, options, header, value
):
    for name, text in variables.items():
        monkeypatch.setenv(name, text)
    assert ws.run(rows(1), **provider.judging(model=provider.model(**options))).status == "passed"
    assert provider.received[0].headers.get(header) == value
