"""Keeps a cluster busy: whenever a worker is free, the next piece of a chunk is cut and sent."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from prefect.states import Cancelled

from evalstack.engine.compiler.plan import Step
from evalstack.engine.execution import Execution
from evalstack.engine.steps.cache import StepCache
from evalstack.engine.walk import first_failure
from evalstack.engine.workers.pieces import Piece, PieceSizes
from evalstack.flows.tasks import EndedTask, states_within

if TYPE_CHECKING:
    from evalstack.flows.dask_cluster import DaskCluster

_RECOUNT_SECONDS = 2


class Dispatcher:
    """Sends the pieces of a run's computing steps to a cluster.

    Nothing waits in Dask's own queue, so each piece is sized with all that is known by then.
    """

    def __init__(self, cluster: "DaskCluster", execution: Execution, caches: Mapping[str, StepCache]) -> None:
        self._cluster, self._execution, self._caches = cluster, execution, caches
        cases, may_stop_early = len(execution.plan.stack.dataset), execution.early is not None
        computing = [step for step in execution.plan.steps if not step.width]
        self._sizes = {step.name: PieceSizes(step, cases, may_stop_early=may_stop_early) for step in computing}
        # A step's chunks go in order, which is the order in which an early stop reads them.
        self._turns = {step.name: asyncio.Lock() for step in computing}
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()
        self._in_flight, self._counted_at = 0, time.monotonic()
        self._has_failed = False

    async def compute(self, step: Step, chunk: range, upstream: list[EndedTask]) -> list[EndedTask]:
        """Do a step on a chunk, and return the tasks that it took."""
        sent: list[asyncio.Task[EndedTask]] = []
        left = chunk
        try:
            async with asyncio.TaskGroup() as pieces, self._turns[step.name]:
                while left:
                    await self._free_worker()
                    if self._has_failed:
                        break
                    piece = self._cut(step, left)
                    left = left[len(piece.positions) :]
                    self._in_flight += 1
                    sent.append(pieces.create_task(self._send(piece, upstream)))
        except ExceptionGroup as failures:
            raise first_failure(failures) from None
        return [task.result() for task in sent] + ([EndedTask(left, Cancelled())] if left else [])

    def _cut(self, step: Step, left: range) -> Piece:
        is_spared = self._execution.spares(step)
        positions = left if is_spared else self._sizes[step.name].take(left, self._cluster.workers)
        return Piece(self._execution.id, self._caches[step.name], positions, is_spared)

    async def _free_worker(self) -> None:
        async with self._queue:
            while self._in_flight >= self._cluster.workers:
                self._freed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._freed.wait(), _RECOUNT_SECONDS)
                if time.monotonic() - self._counted_at >= _RECOUNT_SECONDS:
                    await self._cluster.recount()
                    self._counted_at = time.monotonic()

    async def _send(self, piece: Piece, upstream: list[EndedTask]) -> EndedTask:
        step = piece.cache.step
        try:
            state, tally = await self._cluster.compute(piece, states_within(upstream, piece.positions))
            self._has_failed |= not state.is_completed()
            self._sizes[step.name].note(tally)
            self._execution.advance(step, tally)
        finally:
            self._in_flight -= 1
            self._freed.set()
        return EndedTask(piece.positions, state)
