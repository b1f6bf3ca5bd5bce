"""A run as other processes see it: its id, its progress, and its end."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support.workspace import rows, wait_for

from evalstack.core.errors import INTERRUPTED
from evalstack.engine.compiler.plan import compile_plan
from evalstack.engine.evaluation import Evaluation, RunSettings
from evalstack.engine.steps.cache import StepCache
from evalstack.engine.steps.reuse import Reuse
from evalstack.engine.walk import Chunk
from evalstack.engine.workers.worker import compute_in_worker
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data.runs import RunEnded
from evalstack.services.runs import run as running
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.runner import Runner
from evalstack.specs.loader import load


@pytest.mark.both_stores
def test_a_run_is_watched_and_cancelled_by_the_id_of_its_request(ws, provider):
    released = threading.Event()
    provider.answer = lambda request: ("reply-0000" in request.prompt or released.wait(60)) and "4"
    ws.spec(rows(40), **provider.judging(model=provider.model(concurrency=4)))
    request = running.RunRequest(Path("spec.yaml"))

    with Runner(Environment()) as runner, ThreadPoolExecutor(1) as thread:
        report = thread.submit(running.run, runner, request)
        wait_for(lambda: len(provider.received) == 14)
        [listed] = wait_for(lambda: [run for run in ws.cli("runs", "--json").json["runs"] if run["progress"]])
        assert (listed["run"], listed["progress"][0]["total"]) == (request.id, 40)
        assert re.search(r"running +40 +quality \d+/40 done", ws.cli("runs").out)
        ended = ws.cli("cancel", request.id, "--json").json
        released.set()

    assert ended == {"run": request.id, "was_running": True, "status": "incomplete", "batches": []}
    assert (report.result().stopped, report.result().results[0].scored, len(provider.received)) == (INTERRUPTED, 10, 14)
    assert "had ended already" in ws.cli("cancel", "latest").out
    assert ws.run().result("quality").reused == 10


def started(ws, store):
    """A run whose cases are loaded, and whose steps have not begun."""
    evaluation = Evaluation(store, load(ws.folder / "spec.yaml"), RunSettings()).__enter__()
    evaluation.start()
    [positions] = evaluation.plan.chunks
    evaluation.results.add_cases(Chunk(0, positions, evaluation.stack.dataset))
    return evaluation


@pytest.mark.both_stores
@pytest.mark.parametrize("is_cached", [False, True])
def test_a_worker_finds_its_work_in_the_store_and_adds_nothing_to_an_ended_run(ws, is_cached):
    ws.spec(rows(4, wrong=[0]), objective=["exact_match"])
    if is_cached:
        ws.run()
    with closing(Store.open(ws.store)) as store:
        evaluation = started(ws, store)
        cache = StepCache.of(store, compile_plan(evaluation.stack).steps[0], Reuse())
        tally = compute_in_worker(store.url, evaluation.settings.id, cache, range(2))
        assert (tally.done, tally.reused) == (2, 2 * is_cached)
        report = evaluation.conclude()
        with pytest.raises(RunEnded):
            compute_in_worker(store.url, report.run, cache, range(2, 4))
        evaluation.__exit__()
    assert (report.results[0].value, report.results[0].missing) == (0.5, 2)
    assert ws.sql("SELECT COUNT(*) FROM score_lineage WHERE run_id = :run", run=report.run) == [(2,)]
