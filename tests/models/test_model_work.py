"""Calls to models by a command that scores no cases."""

import asyncio
import json
from contextlib import closing

import pytest

from evalstack.core.errors import Halt, InvalidInput
from evalstack.models.budget import Budget
from evalstack.models.gateway import Request
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import runs
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.model_work import ModelWork, WorkPlan
from evalstack.specs.names import model_named
from evalstack.tasks.metric import Estimate


@pytest.fixture
def model(ws, provider):
    ws.write("registry/models/small.yaml", json.dumps(provider.model()))
    provider.answer = lambda request: request.prompt.upper()
    return model_named("small", ws.folder)


def shout(ws, model, words, calls=None, **plan):
    with closing(Store.open(ws.store)) as store:
        work = ModelWork(
            store, WorkPlan("shout", "words", [Estimate(model, calls or len(words), 9, 9)], **plan), Environment()
        )

        async def ask_all():
            said = []
            for word in words:
                if word == "cancel":
                    runs.request_cancel(store, runs.find(store, work.id).number)
                    await asyncio.Event().wait()
                with work.session("shout") as session:
                    said.append(await session.ask(model, Request([{"role": "user", "content": word}]), dict))
            return [reply["content"] for reply in said]

        return work.run(ask_all), work


def test_replies_are_recorded_and_bought_once(ws, provider, model):
    assert shout(ws, model, ["a", "b"])[0] == ["A", "B"]
    said, work = shout(ws, model, ["a", "b", "c"])
    assert (said, len(provider.take()), work.usage.calls) == (["A", "B", "C"], 3, 1)
    assert [(step.done, step.reused) for step in work.progress()] == [(3, 2)]
    assert ws.sql("SELECT DISTINCT kind, status FROM runs") == [("shout", "passed")]
    assert ws.cli("runs", "--json").json == {"runs": []}
    assert "1 call" in ws.cli("show", work.id).out


def test_a_budget_and_a_request_to_cancel_stop_it(ws, provider, model):
    with pytest.raises(Halt, match="budget of 1 calls"):
        shout(ws, model, ["a", "b"], budget=Budget(calls=1))
    with pytest.raises(Halt, match="cancelled"):
        shout(ws, model, ["a", "cancel", "b"])
    assert len(provider.take()) == 1
    assert ws.sql("SELECT status FROM runs") == [("incomplete",)] * 2


def test_what_cannot_be_kept_to_is_refused_before_any_call(ws, provider, model):
    with pytest.raises(InvalidInput, match="--budget-calls 22000"):
        shout(ws, model, ["a"], calls=20_000)
    with pytest.raises(InvalidInput, match="price of openai/grader is not known"):
        shout(ws, model, ["a"], budget=Budget(usd=1))
    with pytest.raises(InvalidInput, match=r"--model: There is no model `smal`\. Did you mean `small`"):
        model_named("smal", ws.folder)
    assert provider.take() == []
