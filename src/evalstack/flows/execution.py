"""A plan being carried out: what each Prefect task does."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from evalstack.core.cases import Case
from evalstack.core.errors import Halt, describe
from evalstack.core.scores import Output, Score
from evalstack.datasets.dataset import Dataset
from evalstack.flows.lanes import Lanes
from evalstack.flows.ledger import Ledger, Tally, checked, compute_elsewhere
from evalstack.flows.plan import Plan, Step
from evalstack.flows.read_log import ReadLog
from evalstack.flows.reuse import Reuse
from evalstack.flows.triage import Job
from evalstack.models.courier import Courier
from evalstack.models.gateway import Gateway, Session
from evalstack.registry import cases, results
from evalstack.registry.calls import SqlCallLog
from evalstack.registry.runs import StartedRun
from evalstack.registry.store import Store, StoreError
from evalstack.tasks.metric import Metric, outcome_of

if TYPE_CHECKING:
    from evalstack.flows.early_stop import EarlyStop

T = TypeVar("T")

INTERRUPTED = "The run was interrupted. What was computed is kept, and the same command finishes the rest."
_SAVE_SECONDS = 0.5  # a model's reply is stored as it arrives; the scores read from replies can wait for company


@dataclass
class Chunk:
    number: int
    positions: range
    dataset: Dataset

    @cached_property
    def cases(self) -> list[Case]:
        return self.dataset.cases(self.positions)


@dataclass
class _Queue:
    """One step's cases start in order, across chunks, so that the border between two chunks is no pause."""

    places: asyncio.Semaphore
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Execution:
    def __init__(
        self,
        plan: Plan,
        store: Store,
        run: StartedRun,
        reuse: Reuse,
        courier: Courier,
        lanes: Lanes,
        early: "EarlyStop | None",
    ) -> None:
        self.plan, self.store, self.run, self.lanes, self.early = plan, store, run, lanes, early
        self.tallies = {step.name: Tally() for step in plan.steps}
        self.stopped: str | None = None
        self.interruption = asyncio.Event()
        own_calls = reuse.resumed | {run.number} if reuse.fresh else None
        self.gateway = Gateway(SqlCallLog(store, run.number, own_calls), plan.stack.spec.budget, courier)
        self._scope = {step.name: run.id for step in plan.steps if not reuse.fresh and reuse.runs_for(step) is not None}
        self._queues = {step.name: _Queue(asyncio.Semaphore(2 * step.width)) for step in plan.steps if step.width}
        self.step_ids = dict(zip((step.name for step in plan.steps), run.step_ids, strict=True))
        self.ledgers = {step.name: self._ledger(step, reuse) for step in plan.steps}

    def stop(self, cause: str) -> None:
        """Start nothing more. Calls in flight are paid for, so they finish."""
        self.stopped = self.stopped or cause

    def interrupt(self) -> None:
        self.stop(INTERRUPTED)
        self.interruption.set()

    def advance(self, step: Step, tally: Tally) -> None:
        self.tallies[step.name].add(tally)
        if self.early:
            self.early.update(self.store, step, self.step_ids[step.name])

    async def load(self, chunk: Chunk) -> Tally:
        records = self.plan.stack.dataset.records(chunk.positions)
        await self.unless_interrupted(
            _on(self.lanes.clerk, cases.add, self.store, self.run.number, chunk.positions, records)
        )
        return Tally(done=len(chunk.positions), computed=len(chunk.positions))

    async def perform(self, step: Step, chunk: Chunk) -> Tally:
        total = Tally()

        def report(tally: Tally) -> None:
            total.add(tally)
            self.advance(step, tally)

        try:
            await self.unless_interrupted((self._call if step.width else self._compute)(step, chunk, report))
        except Halt as halt:
            self.stop(str(halt))
        return total

    def _is_spared(self, job: Job) -> bool:
        is_light = isinstance(job.work, Metric) and job.work.is_light
        return self.early is not None and self.early.is_decided and not job.is_queued and not is_light

    def _seconds_between_saves(self, step: Step) -> float:
        if not step.models:
            return 0  # a live target's output is in no call log
        return _SAVE_SECONDS / 10 if self.early else _SAVE_SECONDS  # an early stop decides on what is saved

    def _ledger(self, step: Step, reuse: Reuse) -> Ledger:
        only_runs, read_log = reuse.runs_for(step), ReadLog(step, reuse, self.run.number)
        reuses = only_runs != frozenset() and results.any_cached(self.store, step.version)
        return Ledger(self.run.number, step, self.step_ids, read_log, reuses, only_runs)

    async def unless_interrupted(self, work: Awaitable[T]) -> T | None:
        working, waiting = asyncio.ensure_future(work), asyncio.create_task(self.interruption.wait())
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
        if not working.cancel():
            return working.result()
        await asyncio.wait([working])
        return None

    async def _compute(self, step: Step, chunk: Chunk, report: Callable[[Tally], None]) -> None:
        ledger = self.ledgers[step.name]
        if process := self.lanes.process(step, chunk.number):
            report(await _on(process, compute_elsewhere, self.store.url, ledger, chunk.positions))
            return

        def report_or_stop(tally: Tally) -> None:
            report(tally)
            if self.interruption.is_set():
                raise Halt(INTERRUPTED)

        await _on(
            self.lanes.thread(step),
            lambda: ledger.compute(self.store, chunk.positions, chunk.cases, report_or_stop, self._is_spared),
        )

    async def _call(self, step: Step, chunk: Chunk, report: Callable[[Tally], None]) -> None:
        ledger, queue = self.ledgers[step.name], self._queues[step.name]
        jobs, tally = await _on(self.lanes.clerk, lambda: ledger.open_jobs(self.store, chunk.positions, chunk.cases))
        report(tally)
        finished: list[tuple[Any, bytes | None, Score | Output]] = []
        saved_at = time.monotonic()
        patience = self._seconds_between_saves(step)

        def save() -> None:
            nonlocal saved_at
            report(ledger.save(self.store, finished))
            finished.clear()
            saved_at = time.monotonic()

        async def work(job: Job) -> None:
            try:
                result = await result_of(job, Session(self.gateway, job.slot[1], self._scope.get(step.name)))
            except (Halt, StoreError) as halt:  # a retry would buy more replies that cannot be kept
                self.stop(str(halt))
            else:
                finished.append((job.slot, job.key, result))
                if time.monotonic() - saved_at >= patience:
                    save()

        try:
            async with asyncio.TaskGroup() as working, queue.turn:
                for job in jobs:
                    await queue.places.acquire()
                    if self.stopped or self._is_spared(job):
                        queue.places.release()
                        continue
                    working.create_task(work(job)).add_done_callback(lambda _: queue.places.release())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            save()


async def result_of(job: Job, session: Session) -> Score | Output:
    """A failure of the work itself is this case's error. One of the run, or of the store, is not."""
    result: Score | Output
    try:
        if isinstance(job.work, Metric):
            result = checked(await job.work.assess(job.case, session), job.work)
        else:
            result = Output(await job.work.produce(job.case, session))
    except (Halt, StoreError):
        raise
    except Exception as error:
        result = outcome_of(error) if isinstance(job.work, Metric) else Output(error=describe(error))
    result.calls = session.calls
    return result


def _on(executor: Executor, function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
    return asyncio.get_running_loop().run_in_executor(executor, function, *arguments)
