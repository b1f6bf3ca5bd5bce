"""A step computed in another process, which finds the run, its cases and the earlier results in the store."""

from functools import cache, lru_cache

from evalstack.core.cases import Case
from evalstack.core.errors import Halt
from evalstack.core.progress import Tally
from evalstack.engine.cache import StepCache
from evalstack.engine.run_results import StoredResults
from evalstack.engine.step_runner import StepRunner
from evalstack.registry import cases
from evalstack.registry.store import Store
from evalstack.tasks.metric import Metric


def compute_in_worker(store_url: str, run_id: str, step_cache: StepCache, positions: range) -> Tally:
    """Do one step on a range of cases in this process, and store the results.

    The step's declaration is sent along, as it may hold the user's code and keys, which are never stored.
    """
    total, step = Tally(), step_cache.step
    if isinstance(step.work, Metric) and step.work.model_version() != step.work.lineage.model:
        fix = "Name one with the model's `revision`."
        raise Halt(f"A worker has another revision of the model of `{step.work.label}`. {fix}")
    results = StoredResults.find(_store(store_url), run_id, [step_cache])
    StepRunner(step, results).compute(positions, _cases(store_url, run_id, results.run, positions), total.add)
    return total


@cache
def _store(url: str) -> Store:
    return Store(url)


@lru_cache(maxsize=1)
def _cases(store_url: str, run_id: str, run: int, positions: range) -> list[Case]:
    """`run_id` is only part of the key: a store that was made anew counts its runs from 1 again."""
    return cases.load(_store(store_url), run, positions)
