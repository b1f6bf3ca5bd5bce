"""Computation on Dask, through Prefect's task runner.

A worker gets a step's declaration, and its cases from the store.
"""

import asyncio
import logging
from contextlib import ExitStack
from typing import Any

from prefect.client.schemas import State, TaskRunResult
from prefect.states import Failed
from prefect.utilities.annotations import quote
from prefect_dask.task_runners import DaskTaskRunner

from evalstack.core import secrets
from evalstack.core.errors import describe, invalid
from evalstack.flows.flow import StepFailed, as_task, public_cause, task_state
from evalstack.flows.ledger import Ledger, Tally, compute_elsewhere

LOCAL = "dask"


def _work(step: str, version: str, start: int, stop: int, where: Any) -> State[Any]:
    store_url, ledger = where  # Prefect has taken it out of its quote
    try:
        return task_state(compute_elsewhere(store_url, ledger, range(start, stop)))
    except Exception as error:
        cause = public_cause(error)
    raise StepFailed(cause)


class Cluster:
    def __init__(self, runner: str, store_url: str) -> None:
        self.store_url, self._held = store_url, ExitStack()
        logging.getLogger("distributed").setLevel(logging.ERROR)
        own = {"dashboard_address": None, "host": "127.0.0.1", "threads_per_worker": 1, "silence_logs": logging.ERROR}
        self._runner = (
            DaskTaskRunner(cluster_kwargs=own)
            if runner == LOCAL
            else DaskTaskRunner(address=runner, client_kwargs={"timeout": 10})
        )
        try:
            self.workers = len(self._held.enter_context(self._runner).client.nthreads())
        except (OSError, ValueError) as error:
            raise invalid(
                "--runner", f"The Dask scheduler cannot be reached. {secrets.scrub(describe(error))}"
            ) from None

    def close(self) -> None:
        self._held.close()

    async def compute(self, ledger: Ledger, chunk: range, upstream: list[Any]) -> tuple[State[Any], Tally]:
        """When a worker dies, Dask gives its tasks to another, which does only what is missing."""
        work = as_task(_work, ledger.step.name)
        references = {
            "step": ledger.step.name,
            "version": ledger.step.version.hash,
            "start": chunk.start,
            "stop": chunk.stop,
        }
        earlier: Any = {"wait_for": {TaskRunResult(id=state.state_details.task_run_id) for state in upstream}}
        future: Any = self._runner.submit(
            work, references | {"where": quote((self.store_url, ledger))}, dependencies=earlier
        )
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        future.wrapped_future.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
        await ended.wait()
        try:
            state = future.wrapped_future.result()
        except Exception as error:
            return Failed(message=secrets.scrub(describe(error))), Tally()
        return state, await state.aresult() if state.is_completed() else Tally()
