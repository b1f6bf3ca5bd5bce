"""A plan being carried out: the work of each task, and how a run is stopped."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from evalstack.core.errors import INTERRUPTED, EvalstackError, Halt
from evalstack.core.results.progress import StepProgress, Tally
from evalstack.engine.batching import batched_models
from evalstack.engine.compiler.plan import Plan, Step
from evalstack.engine.steps.result_saver import ResultSaver
from evalstack.engine.steps.run_results import RunResults, StoredResults
from evalstack.engine.steps.select_jobs import Job
from evalstack.engine.steps.step_runner import StepRunner, result_of
from evalstack.engine.walk import Chunk, walk
from evalstack.engine.workers.executors import Executors, is_light
from evalstack.engine.workers.worker import compute_in_worker
from evalstack.models.gateway import Gateway, Session
from evalstack.registry.connection.store import StoreError
from evalstack.tasks.targets.python import PythonTarget

if TYPE_CHECKING:
    from evalstack.engine.early_stop import EarlyStop
    from evalstack.engine.screening.screened_walk import ScreenedWalk

T = TypeVar("T")
# Has the work of a step (or None, for loading) on a range of cases done, in the end through `Execution.perform`.
Submit: TypeAlias = Callable[[Step | None, range, list[T]], Awaitable[T | None]]

_SAVE_SECONDS = 0.5  # a model's reply is stored as it arrives; the scores read from replies can wait for company
_ROUNDS_AHEAD = 8  # of as many calls as a step makes at once
_SHARE_IN_A_ROUND = 0.05  # of a screen's cases, at the least
_CASES_IN_FLIGHT = 10_000
_BYTES_IN_FLIGHT = 50_000_000
# A batch may take a day, so as many cases as memory allows wait for one together.
_CASES_IN_BATCHES = 100_000
_BYTES_IN_BATCHES = 200_000_000


@dataclass
class _Admission:
    """One step's cases start in order, across chunks, so that the border between two chunks is no pause."""

    places: asyncio.Semaphore
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass
class Execution:
    """What the tasks of one run share in its own process: the limiters, the budget, the threads and the counts."""

    id: str
    plan: Plan
    results: RunResults
    gateway: Gateway
    executors: Executors
    own_calls_only: frozenset[str] = frozenset()  # the steps that must not reuse a call of another run
    early: "EarlyStop | None" = None
    screening: "ScreenedWalk | None" = None
    stopped: str | None = field(default=None, init=False)  # why nothing more is started
    is_interrupted: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        steps = self.plan.steps
        self.tallies = {step.name: Tally() for step in steps}
        batcher = self.gateway.batcher
        self._batched = {step.name: batched_models(step, batcher.by_default) if batcher else [] for step in steps}
        self._admissions = {
            step.name: _Admission(asyncio.Semaphore(_CASES_IN_BATCHES if self._batched[step.name] else 2 * step.width))
            for step in steps
            if step.width
        }
        self._chunks: WeakValueDictionary[range, Chunk] = WeakValueDictionary()
        self._interruption = asyncio.Event()
        self._cancelling: Future[None] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    async def run(self, submit: Submit[Any] | None = None, *, workers: int = 0) -> None:
        """Walk the plan. With `submit`, each piece of work goes through a scheduler, which may have `workers`."""
        try:
            await self.walk(submit, workers)
        finally:
            await self.gateway.close()

    async def walk(self, submit: Submit[Any] | None = None, workers: int = 0) -> None:
        """As `run`, but the gateway stays open."""

        async def visit(step: Step | None, chunk: Chunk, before: list[Any]) -> Any:
            self._chunks[chunk.positions] = chunk
            return await (submit(step, chunk.positions, before) if submit else self.perform(step, chunk.positions))

        self._loop = asyncio.get_running_loop()
        at_once = max(3, (workers or self.executors.workers) + 1, _chunks_to_keep_models_busy(self.plan))
        if any(self._batched.values()):
            at_once = max(at_once, _chunks_within(self.plan, _CASES_IN_BATCHES, _BYTES_IN_BATCHES))
        each_chunk = partial(walk, self.plan, chunks_at_once=at_once, is_stopped=lambda: self.stopped)
        await (self.screening.carry_out(self, each_chunk, visit) if self.screening else each_chunk(visit))

    async def walk_aside(self, plan: Plan, results: RunResults) -> None:
        """Walk another plan under this run's limiters and budget."""
        aside = Execution(self.id, plan, results, self.gateway, self.executors)
        try:
            await self.unless_interrupted(aside.walk())
        except Halt as halt:
            aside.stop(str(halt))
        if aside.stopped:
            self.stop(aside.stopped)

    async def perform(self, step: Step | None, positions: range) -> Tally:
        """Do one task. It may be done again, and then does only what is missing."""
        chunk, total = self._chunks[positions], Tally()
        if step is None:
            await self.unless_interrupted(_on(self.executors.store, self.results.add_cases, chunk))
            return Tally(done=len(positions), computed=len(positions))

        def report(tally: Tally) -> None:
            total.add(tally)
            self.advance(step, tally)

        try:
            await self.unless_interrupted((self._call if step.width else self._compute)(step, chunk, report))
        except Halt as halt:
            self.stop(str(halt))
        return total

    def advance(self, step: Step, tally: Tally) -> None:
        """Count results that have been kept."""
        self.tallies[step.name].add(tally)
        if self.early:
            self.early.update(self.results, step)

    def spares(self, step: Step) -> bool:
        """Whether the gates are decided, so that this step does only the cases that people are to review."""
        return self.early is not None and self.early.is_decided and not is_light(step)

    def progress(self) -> list[StepProgress]:
        batcher = self.gateway.batcher
        return [
            StepProgress(
                step.name,
                self.plan.size_of(step),
                tally.done,
                tally.reused,
                tally.errors,
                tally.cost_usd,
                batcher.progress(self._batched[step.name]) if batcher else [],
            )
            for step, tally in zip(self.plan.steps, self.tallies.values(), strict=True)
        ]

    def stop(self, cause: str) -> None:
        """Start nothing more. Calls in flight are paid for, so they finish."""
        self.stopped = self.stopped or cause

    def interrupt(self) -> None:
        """Stop, and abandon the calls in flight too. Any thread may call it."""
        self.stop(INTERRUPTED)
        self.is_interrupted = True
        if self._loop:
            with suppress(RuntimeError):  # the loop is closed, so nothing waits any more
                self._loop.call_soon_threadsafe(self._interruption.set)

    def cancel(self) -> None:
        """Interrupt, having cancelled the batches at providers, which Ctrl-C leaves at work. Any thread may call it."""
        if not (self._loop and self.gateway.batcher and any(self._batched.values())):
            self.interrupt()
        elif self._cancelling is None:
            self.stop(INTERRUPTED)
            with suppress(RuntimeError):  # the loop is closed
                self._cancelling = asyncio.run_coroutine_threadsafe(
                    self.gateway.batcher.cancel(INTERRUPTED), self._loop
                )
                self._cancelling.add_done_callback(lambda _: self.interrupt())

    async def unless_interrupted(self, work: Awaitable[T]) -> T | None:
        """The result of `work` or, once the run is interrupted, None."""
        working, waiting = asyncio.ensure_future(work), asyncio.create_task(self._interruption.wait())
        try:
            await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
            return working.result() if working.done() else None
        finally:  # also if this task is cancelled: the work must save its results while the gateway is open
            waiting.cancel()
            if working.cancel():
                await asyncio.wait([working])

    async def _compute(self, step: Step, chunk: Chunk, report: Callable[[Tally], None]) -> None:
        results, runner = self.results, StepRunner(step, self.results)
        if (
            isinstance(results, StoredResults)
            and not step.signals
            and (process := self.executors.process(step, chunk.number))
        ):
            cache = results.caches[step.name]
            report(await _on(process, compute_in_worker, results.store.url, self.id, cache, chunk.positions))
            return

        def report_or_stop(tally: Tally) -> None:
            report(tally)
            if self.is_interrupted:
                raise Halt(INTERRUPTED)

        def compute() -> None:
            runner.compute(chunk.positions, chunk.cases, report_or_stop, lambda job: self._is_spared(step, job))

        await _on(self.executors.thread(step), compute)

    async def _call(self, step: Step, chunk: Chunk, report: Callable[[Tally], None]) -> None:
        runner, admission = StepRunner(step, self.results), self._admissions[step.name]
        work = await _on(self.executors.store, lambda: runner.open_work(chunk.positions, chunk.cases))
        report(work.tally)
        scope = self.id if step.name in self.own_calls_only else None
        saver = ResultSaver(lambda group: report(runner.save(group)), self.gateway.calls.thread, self._halt)
        patience = self._seconds_between_saves(step)

        async def do(job: Job) -> None:
            try:
                result = await result_of(job, Session(self.gateway, job.slot[1], scope))
            except (Halt, StoreError) as halt:  # a retry would buy more replies that cannot be kept
                self._halt(halt)
            else:
                saver.finished.append((job.slot, job.key, result))
                if time.monotonic() - saver.saved_at >= patience:
                    await saver.save()

        async with saver.saving_every(patience or _SAVE_SECONDS), asyncio.TaskGroup() as doing, admission.turn:
            for job in work.jobs:
                await admission.places.acquire()
                if self.stopped or self._is_spared(step, job):
                    admission.places.release()
                    continue
                doing.create_task(do(job)).add_done_callback(lambda _: admission.places.release())

    def _halt(self, cause: EvalstackError) -> None:
        self.stop(str(cause))
        if self.gateway.batcher:
            self.gateway.batcher.give_up_after(cause)

    def _is_spared(self, step: Step, job: Job) -> bool:
        if self.screening and self.screening.spares(step, job):
            return True
        return self.spares(step) and not job.is_queued

    def _seconds_between_saves(self, step: Step) -> float:
        if isinstance(step.work, PythonTarget):
            return _SAVE_SECONDS / 10  # a commit for each call can take far longer than the call
        if not step.models:
            return 0  # a live target's output is in no call log
        return _SAVE_SECONDS / 10 if self.early else _SAVE_SECONDS  # an early stop decides on what is saved


def _chunks_to_keep_models_busy(plan: Plan) -> int:
    """Enough that no model waits at the border of a chunk, within bounds on memory."""
    if not plan.chunks:
        return 0
    rows, fitting = len(plan.chunks[0]), _chunks_within(plan, _CASES_IN_FLIGHT, _BYTES_IN_FLIGHT)
    wanted = [_cases_to_keep_busy(step) for step in plan.steps if step.width]
    return min(fitting, 2 + int(max(wanted) / rows)) if wanted else fitting


def _cases_to_keep_busy(step: Step) -> float:
    """A sampled or screened metric calls its model for a share of the cases only, and so needs more of them ahead."""
    share = getattr(step.work, "sample", None) or 1
    share *= _SHARE_IN_A_ROUND if step.signals else 1
    return _ROUNDS_AHEAD * step.width / share


def _chunks_within(plan: Plan, cases: int, size_bytes: int) -> int:
    dataset = plan.stack.dataset
    return min(cases, size_bytes * len(dataset) // dataset.size_bytes) // len(plan.chunks[0]) if plan.chunks else 0


def _on(executor: Executor, function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
    return asyncio.get_running_loop().run_in_executor(executor, function, *arguments)
