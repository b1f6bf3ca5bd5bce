"""Computation on Dask, through Prefect's task runner.

A worker gets a step's declaration, and its cases from the store.
"""

import asyncio
import logging
import pickle
from contextlib import ExitStack, suppress
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from prefect.client.schemas import State
from prefect.states import Cancelled, Failed
from prefect_dask.task_runners import DaskTaskRunner

from evalstack.core import secrets
from evalstack.core.errors import Halt, describe, invalid
from evalstack.core.progress import Tally
from evalstack.core.release import VERSION
from evalstack.engine.cache import StepCache
from evalstack.engine.worker import compute_in_worker
from evalstack.flows.tasks import StepFailed, as_task, public_cause, task_state
from evalstack.registry.runs import RunEnded

LOCAL = "dask"


class _Pickled:
    """Arguments that only the task unpickles, so that the scheduler imports no user's code and logs no password."""

    def __init__(self, *content: object) -> None:
        self.pickled = cloudpickle.dumps(content)


def _work(run: str, step: str, version: str, start: int, stop: int, release: str, payload: _Pickled) -> State[Any]:
    try:
        if release != VERSION:
            raise Halt(f"A worker has evalstack {VERSION}, and this run {release}. Install the same release on both.")
        store_url, cache = pickle.loads(payload.pickled)
        return task_state(compute_in_worker(store_url, run, cache, range(start, stop)))
    except RunEnded:
        return Cancelled(message="The run has ended.")
    except Exception as error:
        cause = public_cause(error)
    raise StepFailed(cause)


class DaskCluster:
    """A local cluster that we start, or the one at a scheduler's address."""

    def __init__(self, runner: str, store_url: str) -> None:
        self.store_url, self._held = store_url, ExitStack()
        logging.getLogger("distributed").setLevel(logging.ERROR)
        own: dict[str, Any] = {
            "dashboard_address": None,
            "host": "127.0.0.1",
            "threads_per_worker": 1,
            "silence_logs": logging.ERROR,
        }
        own["env"] = {"PREFECT_LOGGING_LEVEL": "CRITICAL"}  # the workers share our terminal
        self._runner = (
            DaskTaskRunner(cluster_kwargs=own)
            if runner == LOCAL
            else DaskTaskRunner(address=runner, client_kwargs={"timeout": 10})
        )
        try:
            self.workers = len(self._held.enter_context(self._runner).client.nthreads())
        except (OSError, ValueError) as error:
            self.close()
            raise invalid(
                "--runner", f"The Dask scheduler cannot be reached. {secrets.scrub(describe(error))}"
            ) from None

    def close(self) -> None:
        self._held.close()

    async def compute(self, run: str, cache: StepCache, chunk: range, upstream: list[Any]) -> tuple[State[Any], Tally]:
        """When a worker dies, Dask gives its tasks to another, which does only what is missing."""
        work = as_task(_work, cache.step.name)
        references = {
            "run": run,
            "step": cache.step.name,
            "version": cache.step.version.hash,
            "start": chunk.start,
            "stop": chunk.stop,
            "release": VERSION,
        }
        payload = _Pickled(self.store_url, cache)
        future: Any = self._runner.submit(work, references | {"payload": payload}, wait_for=upstream)
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # an interrupted run's loop is closed by now
                loop.call_soon_threadsafe(ended.set)

        future.wrapped_future.add_done_callback(wake)
        await ended.wait()
        try:
            state = future.wrapped_future.result()
        except Exception as error:
            return Failed(message=secrets.scrub(describe(error))), Tally()
        return state, await state.aresult() if state.is_completed() else Tally()
