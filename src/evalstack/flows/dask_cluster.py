"""Computation on Dask, as Prefect tasks that run on its workers.

A worker gets a step's declaration, and its cases from the store.
"""

import asyncio
import logging
import os
import pickle
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from distributed import Semaphore
from prefect.client.schemas import State
from prefect.context import SettingsContext, get_settings_context, serialize_context
from prefect.states import Cancelled, Failed
from prefect.task_engine import run_task_sync
from prefect_dask.task_runners import DaskTaskRunner

from evalstack.core.errors import Halt, describe, invalid
from evalstack.core.release import VERSION
from evalstack.core.results.progress import Tally
from evalstack.core.secrecy import secrets
from evalstack.core.versions import digest
from evalstack.engine.workers.pieces import Piece
from evalstack.engine.workers.worker import compute_in_worker
from evalstack.flows.tasks import StepFailed, as_task, public_cause, task_state
from evalstack.registry.run_data.runs import RunEnded

LOCAL = "dask"
_CONNECTIONS_VARIABLE = "EVALSTACK_WORKER_CONNECTIONS"
_CONNECTIONS = 20  # PostgreSQL allows 100 by default


class _Pickled:
    """Arguments that only the task unpickles, so that the scheduler imports no user's code and logs no password."""

    def __init__(self, *content: object) -> None:
        self.pickled = cloudpickle.dumps(content)


def _as_prefect_task(parameters: dict[str, Any], upstream: list[Any], flow_context: _Pickled) -> Any:
    """Do `_work` on a worker, as a task of the run's flow.

    Prefect's own `submit` would have the worker read all settings anew for each task, which takes longer than most.
    """
    profile, settings, context = pickle.loads(flow_context.pickled)
    with SettingsContext(profile=profile, settings=settings):
        task = as_task(_work, parameters["step"])
        return run_task_sync(task, parameters=parameters, wait_for=upstream, return_type="state", context=context)


def _work(run: str, step: str, version: str, start: int, stop: int, release: str, payload: _Pickled) -> State[Any]:
    try:
        if release != VERSION:
            raise Halt(f"A worker has evalstack {VERSION}, and this run {release}. Install the same release on both.")
        url, connections, piece = pickle.loads(payload.pickled)
        permit = None if url.startswith("sqlite") else _permit(digest(url.encode()).hex(), connections)
        return task_state(
            compute_in_worker(url, run, piece.cache, piece.positions, permit, only_queued=piece.only_queued)
        )
    except RunEnded:
        return Cancelled(message="The run has ended.")
    except Exception as error:
        cause = public_cause(error)
    raise StepFailed(cause)


@cache
def _permit(store: str, connections: int) -> Any:
    """The scheduler counts these, for all runs on one store. It takes back that of a worker which dies."""
    return Semaphore(connections, f"evalstack-{store}-{connections}")  # type: ignore[no-untyped-call]


def _connections_allowed() -> int:
    given = os.environ.get(_CONNECTIONS_VARIABLE) or str(_CONNECTIONS)
    if not given.isdecimal() or not int(given):
        raise invalid(_CONNECTIONS_VARIABLE, f"`{given}` is not a whole number of 1 or more.")
    return int(given)


class DaskCluster:
    """A local cluster that we start, or the one at a scheduler's address."""

    def __init__(self, runner: str, store_url: str) -> None:
        self.store_url, self._connections, self._held = store_url, _connections_allowed(), ExitStack()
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
            self._held.enter_context(self._runner)
            self.workers = self._count_workers()
        except (OSError, ValueError) as error:
            self.close()
            raise invalid(
                "--runner", f"The Dask scheduler cannot be reached. {secrets.scrub(describe(error))}"
            ) from None

    def close(self) -> None:
        self._held.close()

    async def recount(self) -> None:
        """Workers may join and leave during a run."""
        with suppress(OSError):  # the tasks report a lost scheduler
            self.workers = await asyncio.to_thread(self._count_workers)

    def _count_workers(self) -> int:
        """Each thread counts. With none, one task still goes to the scheduler, and waits there."""
        client: Any = self._runner.client
        return max(1, sum(client.nthreads().values()))

    @cached_property
    def _flow_context(self) -> _Pickled:
        """What a worker must know of the flow run. It is first asked for within the flow."""
        current = get_settings_context()
        return _Pickled(current.profile, current.settings, serialize_context() | {"settings_context": {}})

    async def compute(self, piece: Piece, upstream: list[Any]) -> tuple[State[Any], Tally]:
        """When a worker dies, Dask gives its tasks to another, which does only what is missing."""
        step = piece.cache.step
        references = {
            "run": piece.run,
            "step": step.name,
            "version": step.version.hash,
            "start": piece.positions.start,
            "stop": piece.positions.stop,
            "release": VERSION,
        }
        payload = _Pickled(self.store_url, self._connections, piece)
        client: Any = self._runner.client
        parameters = references | {"payload": payload}
        future = client.submit(_as_prefect_task, parameters, upstream, self._flow_context, pure=False)
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # an interrupted run's loop is closed by now
                loop.call_soon_threadsafe(ended.set)

        future.add_done_callback(wake)
        await ended.wait()
        try:
            state = await asyncio.to_thread(future.result)  # it is fetched from the worker
        except Exception as error:
            return Failed(message=secrets.scrub(describe(error))), Tally()
        return state, await state.aresult() if state.is_completed() else Tally()
