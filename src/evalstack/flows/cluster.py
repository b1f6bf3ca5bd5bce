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
from evalstack.core.release import VERSION
from evalstack.flows.flow import StepFailed, as_task, public_cause, task_state
from evalstack.flows.ledger import Ledger, Tally, compute_elsewhere
from evalstack.registry import runs
from evalstack.registry.store import Store

LOCAL = "dask"


class _Parcel:
    """Opened only in the task, so that the scheduler imports no user's code and no log shows the store's password."""

    def __init__(self, *content: object) -> None:
        self.pickled = cloudpickle.dumps(content)


class _RunEnded(Exception):
    pass


class _RemoteLedger(Ledger):
    """Dask cannot stop a task that has begun, and a run that has ended must not change."""

    def save(self, store: Store, finished: Any) -> Tally:
        if runs.by_number(store, self.run).status != "running":
            raise _RunEnded
        return super().save(store, finished)


def _work(step: str, version: str, start: int, stop: int, release: str, parcel: _Parcel) -> State[Any]:
    try:
        if release != VERSION:
            raise Halt(f"A worker has evalstack {VERSION}, and this run {release}. Install the same release on both.")
        store_url, ledger = pickle.loads(parcel.pickled)
        return task_state(compute_elsewhere(store_url, ledger, range(start, stop)))
    except _RunEnded:
        return Cancelled(message="The run has ended.")
    except Exception as error:
        cause = public_cause(error)
    raise StepFailed(cause)


class Cluster:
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

    async def compute(self, ledger: Ledger, chunk: range, upstream: list[Any]) -> tuple[State[Any], Tally]:
        """When a worker dies, Dask gives its tasks to another, which does only what is missing."""
        work = as_task(_work, ledger.step.name)
        references = {
            "step": ledger.step.name,
            "version": ledger.step.version.hash,
            "start": chunk.start,
            "stop": chunk.stop,
            "release": VERSION,
        }
        parcel = _Parcel(self.store_url, _RemoteLedger(**vars(ledger)))
        future: Any = self._runner.submit(work, references | {"parcel": parcel}, wait_for=upstream)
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
