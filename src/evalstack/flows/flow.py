"""The Prefect flow: a named, retryable task for each step and chunk.

Prefect's server keeps parameters and the text of exceptions, so tasks are given references, never cases or settings.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.runtime import flow_run, task_run
from prefect.states import Cancelled, Completed, Failed

from evalstack.core import secrets
from evalstack.core.errors import EvalstackError, describe
from evalstack.flows.execution import Chunk, Execution
from evalstack.flows.plan import Step
from evalstack.registry import runs
from evalstack.registry.store import StoreError
from evalstack.reports.report import Report

LOAD = "load cases"
_RETRY_SECONDS = [0.5, 2.0, 8.0]
_CASES_IN_FLIGHT = 10_000
_BYTES_IN_FLIGHT = 50_000_000


class StepFailed(Exception):
    """All that Prefect learns of a failure."""


class Evaluation:
    def __init__(self, execution: Execution, conclude: Callable[[], Report]) -> None:
        self.execution, self.conclude = execution, conclude
        self.report: Report | None = None
        self._chunks: dict[int, Chunk] = {}
        self._failure = ""
        self._steps = {step.name: step for step in execution.plan.steps}

        @task(
            cache_policy=NO_CACHE, persist_result=False, retries=len(_RETRY_SECONDS), retry_delay_seconds=_RETRY_SECONDS
        )
        async def work(step: str, version: str, start: int, stop: int) -> State[Any]:
            return await self._perform(self._steps.get(step), self._chunks[start])

        self._tasks: dict[str, Any] = {
            name: work.with_options(name=name, task_run_name="{step} {start}-{stop}") for name in (LOAD, *self._steps)
        }

    async def as_flow(self) -> None:
        @flow(
            name=flow_name(self.execution.plan.stack.spec.name),
            flow_run_name="{run}",
            validate_parameters=False,
            persist_result=False,
        )
        async def evaluate(run: str) -> State[Any]:
            return await self.carry_out()

        await evaluate(self.execution.run.id, return_state=True)

    async def carry_out(self) -> State[Any]:
        """The body of the flow. Its final state tells Prefect's UI how the gates went."""
        execution = self.execution
        heartbeat = asyncio.create_task(self._beat(flow_run.id))
        try:
            await self._all_chunks()
        finally:
            heartbeat.cancel()
            await execution.gateway.close()
        self.report = report = self.conclude()
        failed = [f"{gate.metric} ({gate.rule})" for gate in report.gates if not gate.passed]
        if execution.interruption.is_set():
            return Cancelled(message="Interrupted.")
        if report.status == "incomplete":
            return Failed(name="Incomplete", message=f"See `evalstack show {report.run}`.")
        return Failed(name="GateFailed", message=f"Failed: {', '.join(failed)}.") if failed else Completed()

    async def _all_chunks(self) -> None:
        plan = self.execution.plan
        dataset = plan.stack.dataset
        cases_at_once = min(_CASES_IN_FLIGHT, _BYTES_IN_FLIGHT * len(dataset) // max(dataset.size_bytes, 1))
        chunks_at_once = cases_at_once // len(plan.chunks[0]) if plan.chunks else 0
        if any(step.width for step in plan.steps):
            sparsest = min(getattr(step.work, "sample", None) or 1 for step in plan.steps if step.width)
            chunks_at_once = min(
                chunks_at_once, 2 + int(8 * max(s.width for s in plan.steps) / sparsest / len(plan.chunks[0]))
            )
        room = asyncio.Semaphore(max(3, len(self.execution.lanes.processes) + 1, chunks_at_once))
        async with asyncio.TaskGroup() as chunks:
            for number, positions in enumerate(plan.chunks):
                await room.acquire()
                if self.execution.stopped:
                    break
                chunks.create_task(self._one_chunk(Chunk(number, positions, dataset))).add_done_callback(
                    lambda _: room.release()
                )

    async def _one_chunk(self, chunk: Chunk) -> None:
        self._chunks[chunk.positions.start] = chunk
        states: dict[str, Awaitable[State[Any] | None]] = {}

        async def run_task(name: str, version: str, after: list[str]) -> State[Any] | None:
            upstream = [await states[earlier] for earlier in after]
            if not all(state and state.is_completed() for state in upstream):
                return None
            span = chunk.positions.start, chunk.positions.stop
            state: State[Any] = await self._tasks[name](name, version, *span, wait_for=upstream, return_state=True)
            if state.is_failed() or state.is_crashed():
                self.execution.stop(f"The step `{name}` failed after {len(_RETRY_SECONDS)} retries. {self._failure}")
            return state

        async with asyncio.TaskGroup() as steps:
            states[LOAD] = steps.create_task(run_task(LOAD, self.execution.plan.stack.dataset.hash, []))
            for step in self.execution.plan.steps:
                states[step.name] = steps.create_task(run_task(step.name, step.version.hash, step.after or [LOAD]))
        del self._chunks[chunk.positions.start]

    async def _perform(self, step: Step | None, chunk: Chunk) -> State[Any]:
        try:
            tally = await self.execution.perform(step, chunk) if step else await self.execution.load(chunk)
        except Exception as error:
            self._failure = secrets.scrub(describe(error))
            public = self._failure if isinstance(error, EvalstackError) else type(error).__name__
        else:
            if self.execution.interruption.is_set():
                return Cancelled()
            counts = f"{tally.computed} computed, {tally.reused} reused, {tally.errors} errors"
            is_cached = not tally.computed and task_run.run_count == 1 and not self.execution.stopped
            return Completed(name="Cached" if is_cached else "Completed", message=counts)
        raise StepFailed(public)  # outside the handler, or the original would travel along as its context

    async def _beat(self, flow_run_id: str | None) -> None:
        while True:
            with suppress(StoreError):
                runs.note(self.execution.store, self.execution.run.number, flow_run=flow_run_id)
            await asyncio.sleep(runs.HEARTBEAT_SECONDS)


def flow_name(spec: str) -> str:
    return "evalstack " + spec.translate(str.maketrans("/%&><", "-----"))  # Prefect refuses these in a name
