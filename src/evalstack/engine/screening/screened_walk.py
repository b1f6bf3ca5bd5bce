"""The walk of a plan that has screens: all other steps first, and then the judges, round by round."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias

from evalstack.core.results.progress import Tally
from evalstack.engine.compiler.plan import Plan, Step
from evalstack.engine.screening import doubts
from evalstack.engine.screening.screened_baseline import ScreenedBaseline
from evalstack.engine.screening.screened_step import ScreenedStep
from evalstack.engine.steps.run_results import RunResults, StoredResults
from evalstack.engine.steps.select_jobs import Job
from evalstack.engine.walk import Chunk, Visit
from evalstack.registry.run_data import screens
from evalstack.reports.comparisons.baseline import Baseline

Walk: TypeAlias = Callable[[Visit[Any]], Awaitable[None]]


class Running(Protocol):
    """What a screen needs of the run's execution."""

    stopped: str | None

    def advance(self, step: Step, tally: Tally) -> None: ...

    async def walk_aside(self, plan: Plan, results: RunResults) -> None: ...


class ScreenedWalk:
    """Walks a plan once for each round of its screens.

    No step waits for a screened one: a judge that another metric reads scores every case.
    """

    def __init__(self, plan: Plan, results: StoredResults, baseline: Baseline | None, *, stops_early: bool) -> None:
        self.plan, self.results, self.baseline = plan, results, baseline
        self.steps: dict[str, ScreenedStep] = {}
        for step in (step for step in plan.steps if step.signals):
            if reason := doubts.before_any_call(step, plan, baseline, stops_early=stops_early):
                unused = screens.StoredScreen(results.step_ids[step.name], why_unused=reason)
                screens.add(results.store, results.run, unused, None, ())
                continue
            sides = baseline.sides if baseline else ()
            gates = doubts.GateDoubts(doubts.gates_on(step, plan), sides, plan.stack.spec.max_error_rate)
            self.steps[step.name] = ScreenedStep(step, plan, results, gates)

    def spares(self, step: Step, job: Job) -> bool:
        """Whether a job is left out of this round."""
        return step.name in self.steps and job.slot not in self.steps[step.name].wanted

    async def carry_out(self, run: Running, walk: Walk, visit: Visit[Any]) -> None:
        """Do all the plan's work, and then whatever a gate needs of a baseline that was screened."""
        await self._rounds(run, walk, visit)
        if self.baseline and not run.stopped and any(side.measured.screened for side in self.baseline.sides):
            earlier = ScreenedBaseline(self.plan, self.results, self.baseline)
            await earlier.judge_where_in_doubt(run.walk_aside)
            self.baseline = earlier.baseline

    async def _rounds(self, run: Running, walk: Walk, visit: Visit[Any]) -> None:
        """Walk once for each round. A run that is stopped settles nothing, since its audit may be unfinished."""
        outcomes: dict[tuple[str | None, int], Any] = {}

        async def visit_once(step: Step | None, chunk: Chunk, before: list[Any]) -> Any:
            if step and step.name in self.steps:
                is_due = not due[step.name].isdisjoint(chunk.positions)
                return await visit(step, chunk, before) if is_due else None
            if (key := (step.name if step else None, chunk.number)) not in outcomes:
                outcomes[key] = await visit(step, chunk, before)
            return outcomes[key]

        due: dict[str, set[int]] = {name: set() for name in self.steps}
        await walk(visit_once)
        left = [] if run.stopped else list(self.steps.values())
        for screened in left:
            run.advance(screened.step, await asyncio.to_thread(screened.survey))
        while left and not run.stopped:
            for screened in list(left):
                if not await asyncio.to_thread(screened.next_round):
                    run.advance(screened.step, await asyncio.to_thread(screened.settle))
                    left.remove(screened)
                due[screened.step.name] = {position for position, _ in screened.wanted}
            if left:
                await walk(visit_once)
