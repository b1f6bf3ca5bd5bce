"""A step computed in another process, which finds the run, its cases and the earlier results in the store."""

import threading
import time
from contextlib import ExitStack
from functools import cache, lru_cache

from evalstack.core.cases import Case
from evalstack.core.errors import Halt
from evalstack.core.results.progress import Tally
from evalstack.engine.steps.cache import StepCache
from evalstack.engine.steps.run_results import StoredResults
from evalstack.engine.steps.step_runner import StepRunner
from evalstack.registry.connection.rationed_store import Permit, RationedStore
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import cases
from evalstack.tasks.metric import Metric


def compute_in_worker(
    store_url: str,
    run_id: str,
    step_cache: StepCache,
    positions: range,
    permit: Permit | None = None,
    *,
    only_queued: bool = False,
) -> Tally:
    """Do one step on a range of cases in this process, and store the results.

    The step's declaration is sent along, as it may hold the user's code and keys, which are never stored.
    With `permit`, the store is connected only while that is held. With `only_queued`, the gates are decided.
    """
    total, step = Tally(), step_cache.step
    if isinstance(step.work, Metric) and step.work.model_version() != step.work.lineage.model:
        fix = "Name one with the model's `revision`."
        raise Halt(f"A worker has another revision of the model of `{step.work.label}`. {fix}")
    store, started = _store(store_url, permit, threading.get_ident()), time.monotonic()
    with ExitStack() as opening:

        def report(tally: Tally) -> None:
            opening.close()  # the first report says that the work is found: computing it needs no connection
            total.add(tally)

        if isinstance(store, RationedStore):
            opening.enter_context(store.turn())
        results = StoredResults.find(store, run_id, [step_cache])
        found = _cases(store, run_id, results.run, positions)
        StepRunner(step, results).compute(positions, found, report, lambda job: only_queued and not job.is_queued)
    total.seconds = time.monotonic() - started
    return total


@cache
def _store(url: str, permit: Permit | None, thread: int) -> Store:
    return RationedStore(url, permit) if permit else Store(url)


@lru_cache(maxsize=1)
def _cases(store: Store, run_id: str, run: int, positions: range) -> list[Case]:
    """`run_id` is only part of the key: a store that was made anew counts its runs from 1 again."""
    return cases.load(store, run, positions)
