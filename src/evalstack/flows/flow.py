"""The Prefect flow: a named, retryable task for each step and chunk.

Prefect's server keeps parameters and the text of exceptions, so tasks are given references, never cases or settings.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, cast

from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.context import AsyncClientContext
from prefect.runtime import flow_run, task_run
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Failed

from evalstack.core import secrets
from evalstack.core.errors import EvalstackError, describe
from evalstack.flows.execution import INTERRUPTED, Chunk, Execution
from evalstack.flows.ledger import Tally
from evalstack.flows.plan import Plan, Step
from evalstack.registry import runs
from evalstack.registry.store import StoreError
from evalstack.reports.report import Report

LOAD = "load cases"
HOSTED = ContextVar("hosted", default=False)  # within a deployment's flow run, which the tasks then belong to

_RETRY_SECONDS = [0.5, 2.0, 8.0]
_CASES_IN_FLIGHT = 10_000
_BYTES_IN_FLIGHT = 50_000_000
# Not a closure: a Dask worker is sent the flow, and must not be sent the run with it.
_current: ContextVar["Evaluation"] = ContextVar("evaluation")


class StepFailed(Exception):
    """All that Prefect learns of a failure."""


async def _evaluate() -> State[Any]:  # a parameter would make Prefect import FastAPI to encode it
    return final_state(await _current.get().carry_out())


async def _work(step: str, version: str, start: int, stop: int) -> State[Any]:
    return await _current.get().perform(step, start)


class Evaluation:
    def __init__(self, execution: Execution, conclude: Callable[[], Report]) -> None:
        self.execution, self.conclude = execution, conclude
        self._chunks: dict[int, Chunk] = {}
        self._failure = ""
        self._steps = {step.name: step for step in execution.plan.steps}
        self._tasks = {name: as_task(_work, name) for name in (LOAD, *self._steps)}

    async def as_flow(self) -> None:
        _current.set(self)
        if HOSTED.get():
            async with AsyncClientContext.get_or_create():
                await self.carry_out()
        else:
            evaluate: Any = Flow(
                _evaluate,
                name=flow_name(self.execution.plan.stack.spec.name),
                flow_run_name=self.execution.run.id,
                validate_parameters=False,
                persist_result=False,
                # Nothing is written there. Without it, Prefect would ask its server twice where results go.
                result_storage=get_current_settings().results.local_storage_path,
            )
            await evaluate(return_state=True)

    async def carry_out(self) -> Report:
        heartbeat = asyncio.create_task(self._beat(flow_run.id))
        try:
            await self._all_chunks()
        finally:
            heartbeat.cancel()
            await self.execution.gateway.close()
        return self.conclude()

    async def perform(self, name: str, start: int) -> State[Any]:
        execution, step, chunk = self.execution, self._steps.get(name), self._chunks[start]
        try:
            tally = await execution.perform(step, chunk) if step else await execution.load(chunk)
        except Exception as error:
            self._failure, cause = secrets.scrub(describe(error)), public_cause(error)
        else:
            return Cancelled() if execution.interruption.is_set() else task_state(tally, whole=not execution.stopped)
        raise StepFailed(cause)  # outside the handler, or the original would travel along as its context

    async def _all_chunks(self) -> None:
        plan, lanes = self.execution.plan, self.execution.lanes
        room = asyncio.Semaphore(max(3, lanes.workers + 1, _chunks_at_once(plan) if plan.chunks else 0))
        async with asyncio.TaskGroup() as chunks:
            for number, positions in enumerate(plan.chunks):
                await room.acquire()
                if self.execution.stopped:
                    break
                work = chunks.create_task(self._one_chunk(Chunk(number, positions, plan.stack.dataset)))
                work.add_done_callback(lambda _: room.release())

    async def _one_chunk(self, chunk: Chunk) -> None:
        self._chunks[chunk.positions.start] = chunk
        states: dict[str, Awaitable[State[Any] | None]] = {}

        async def run_task(name: str, after: list[str]) -> State[Any] | None:
            upstream = [await states[earlier] for earlier in after]
            if not all(state and state.is_completed() for state in upstream):
                return None
            state = await self._task(self._steps.get(name), chunk, upstream)
            if state.is_failed() or state.is_crashed():
                self.execution.stop(
                    f"The step `{name}` failed, also when tried again. {self._failure or state.message}"
                )
            return state

        async with asyncio.TaskGroup() as steps:
            states[LOAD] = steps.create_task(run_task(LOAD, []))
            for step in self.execution.plan.steps:
                states[step.name] = steps.create_task(run_task(step.name, step.after or [LOAD]))
        del self._chunks[chunk.positions.start]

    async def _task(self, step: Step | None, chunk: Chunk, upstream: list[Any]) -> State[Any]:
        execution = self.execution
        if step and not step.width and (cluster := execution.lanes.cluster):
            computing = cluster.compute(execution.ledgers[step.name], chunk.positions, upstream)
            state, tally = await execution.unless_interrupted(computing) or (Cancelled(), Tally())
            execution.advance(step, tally)
            return state
        name, version = (step.name, step.version.hash) if step else (LOAD, execution.plan.stack.dataset.hash)
        span = chunk.positions.start, chunk.positions.stop
        return cast("State[Any]", await self._tasks[name](name, version, *span, wait_for=upstream, return_state=True))

    async def _beat(self, flow_run_id: str | None) -> None:
        while True:
            with suppress(StoreError):
                runs.note(self.execution.store, self.execution.run.number, flow_run=flow_run_id)
            await asyncio.sleep(runs.HEARTBEAT_SECONDS)


def _chunks_at_once(plan: Plan) -> int:
    """Enough to keep every model busy across the borders of chunks, within bounds on memory."""
    dataset, rows = plan.stack.dataset, len(plan.chunks[0])
    fitting = min(_CASES_IN_FLIGHT, _BYTES_IN_FLIGHT * len(dataset) // dataset.size_bytes) // rows
    wanted = [8 * step.width / (getattr(step.work, "sample", None) or 1) for step in plan.steps if step.width]
    return min(fitting, 2 + int(max(wanted) / rows)) if wanted else fitting


def as_task(work: Callable[..., Any], name: str) -> Any:
    """SQL is the only cache, so Prefect keeps no result."""
    retries: dict[str, Any] = {"retries": len(_RETRY_SECONDS), "retry_delay_seconds": _RETRY_SECONDS}
    return Task(
        work, name=name, task_run_name="{step} {start}-{stop}", cache_policy=NO_CACHE, persist_result=False, **retries
    )


def public_cause(error: Exception) -> str:
    """Only our own messages are sure to quote no case."""
    return secrets.scrub(str(error)) if isinstance(error, EvalstackError) else type(error).__name__


def task_state(tally: Tally, *, whole: bool = True) -> State[Any]:
    is_cached = whole and not tally.computed and task_run.run_count == 1
    counts = f"{tally.computed} computed, {tally.reused} reused, {tally.errors} errors"
    return Completed(name="Cached" if is_cached else "Completed", message=counts, data=tally)


def final_state(report: Report) -> State[Any]:
    """It tells Prefect's UI how the gates went."""
    if report.stopped == INTERRUPTED:
        return Cancelled(message="Interrupted.")
    if report.status == "incomplete":
        return Failed(name="Incomplete", message=f"See `evalstack show {report.run}`.")
    if failed := [f"{gate.metric} ({gate.rule})" for gate in report.gates if not gate.passed]:
        return Failed(name="GateFailed", message=f"Failed: {', '.join(failed)}.")
    return Completed(name="NoData" if report.status == "no_data" else "Completed")


def flow_name(spec: str) -> str:
    return "evalstack " + spec.translate(str.maketrans("/%&><", "-----"))  # Prefect refuses these in a name
