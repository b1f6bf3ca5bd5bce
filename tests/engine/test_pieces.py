"""How work is shared out to a cluster's workers, and what they ask of the store."""

import heapq
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import event, text
from support.workspace import rows

from evalstack.core.results.progress import Tally
from evalstack.engine.compiler.plan import compile_plan
from evalstack.engine.workers.pieces import PieceSizes
from evalstack.registry.connection.rationed_store import RationedStore
from evalstack.specs.loader import load

TASK_SECONDS = 0.05


@pytest.fixture
def step(ws):
    ws.write("tasks/own.py", "def own(output):\n    return 1\n")
    ws.spec(rows(1), objective=["own"])
    stack = load(ws.folder / "spec.yaml")
    with closing(stack.dataset):
        return compile_plan(stack).steps[0]


def simulate(step, cases, workers, seconds, cached=0):
    """How long the workers take, and how many tasks. The first cases are `cached`, and cost next to nothing."""
    sizes, left, busy, now, tasks = PieceSizes(step, cases), range(cases), [], 0, 0
    while left or busy:
        if left and len(busy) < workers:
            piece = sizes.take(left[:2500], workers)
            left, computed = left[len(piece) :], len(range(max(piece.start, cached), piece.stop))
            tally = Tally(done=len(piece), computed=computed, seconds=0.01 + computed * seconds)
            heapq.heappush(busy, (now + TASK_SECONDS + tally.seconds, tasks := tasks + 1, tally))
        else:
            now, _, tally = heapq.heappop(busy)
            sizes.note(tally)
    return now, tasks


@pytest.mark.parametrize(
    ("cases", "workers", "seconds"), [(1600, 2, 0.05), (1600, 16, 0.05), (96, 16, 10), (10_000, 100, 0.3)]
)
def test_all_workers_stay_busy(step, cases, workers, seconds):
    assert simulate(step, cases, workers, seconds)[0] < 1.25 * cases * seconds / workers


def test_quick_cases_make_few_tasks(step):
    assert simulate(step, 100_000, 16, 0.00002)[1] < 80


def test_reused_cases_do_not_leave_the_rest_to_one_worker(step):
    assert simulate(step, 3200, 16, 0.05, cached=1600)[0] < 1.5 * 1600 * 0.05 / 16


@pytest.mark.both_stores
def test_workers_hold_no_more_connections_than_there_are_permits(ws):
    permit, connections, counts = threading.Semaphore(2), set(), []

    def work(_):
        store = RationedStore(ws.store, permit)
        event.listen(store.engine, "connect", lambda raw, _: (connections.add(raw), counts.append(len(connections))))
        event.listen(store.engine, "close", lambda raw, _: connections.remove(raw))
        with store.turn():
            together = [store.first(text("SELECT 1"))[0] for _ in range(3)]
        return [*together, store.first(text("SELECT 1"))[0]]

    with ThreadPoolExecutor(6) as workers:
        assert list(workers.map(work, range(6))) == [[1] * 4] * 6
    assert len(counts) == 12
    assert max(counts) <= 2
    assert not connections
