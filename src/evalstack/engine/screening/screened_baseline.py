"""Where a `max_drop` limit lies within the error of the baseline's screen, the judge scores what that one settled."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from evalstack.core.cases import has_content
from evalstack.engine.compiler.derived_stacks import stack_on_cases
from evalstack.engine.compiler.plan import Plan, compile_plan
from evalstack.engine.screening.doubts import GateDoubts
from evalstack.engine.steps.run_results import MemoryResults, StoredResults
from evalstack.labels.review import judged_cases
from evalstack.registry.connection.store import batches
from evalstack.registry.run_data import runs
from evalstack.reports.comparisons import pairing
from evalstack.reports.comparisons.baseline import Baseline
from evalstack.reports.comparisons.comparison import Selection
from evalstack.reports.comparisons.pairing import Side

# Walks another plan under this run's limiters and budget.
WalkAside: TypeAlias = Callable[[Plan, MemoryResults], Awaitable[None]]


class ScreenedBaseline:
    """Has the judge score the cases that a baseline's screen settled.

    The baseline's run has ended and takes no further score. The replies are stored, and so are bought once.
    """

    def __init__(self, plan: Plan, results: StoredResults, baseline: Baseline) -> None:
        self.stack, self.store, self.run, self.baseline = plan.stack, results.store, results.run, baseline

    async def judge_where_in_doubt(self, walk: WalkAside) -> None:
        for earlier, later in await asyncio.to_thread(list, self._in_doubt()):
            judged = await self._judged(earlier, later.metric, walk)
            sides = [judged if side is earlier else side for side in self.baseline.sides]
            self.baseline = replace(self.baseline, sides=sides)

    def _in_doubt(self) -> Iterator[tuple[Side, Side]]:
        """A baseline file and a pruned run have no outputs to judge."""
        own, seen = Selection(self.store, runs.by_number(self.store, self.run)).sides, set()
        for earlier, later in pairing.matched(self.baseline.sides, own):
            if not (earlier.measured.screened and earlier.source) or id(earlier) in seen:
                continue
            gates = [gate for gate in self.stack.spec.gates if gate.covers(later.metric, later.target)]
            is_in_doubt = any(GateDoubts(gates, [earlier]).doubts_drop(gate, later) for gate in gates)
            if is_in_doubt and not runs.by_number(self.store, earlier.step.run).pruned_at:
                seen.add(id(earlier))
                yield earlier, later

    async def _judged(self, side: Side, metric: str, walk: WalkAside) -> Side:
        measured, screened = side.measured, side.measured.screened
        assert screened
        rows, steps = np.flatnonzero(screened.is_settled), runs.steps_of(self.store, side.step.run)
        slots = list(zip(measured.positions[rows].tolist(), measured.trials[rows].tolist(), strict=True))
        stored = [case for part in batches(slots) for case in judged_cases(self.store, side.step, steps, part)]
        rows = rows[list(map(has_content, stored))]  # an erased case keeps the screen's verdict
        if not len(rows):
            return side
        cases = ((case, None) for case in stored if has_content(case))
        wired = next(wired for wired in self.stack.metrics if wired.id == metric)
        on_all = replace(wired, metric=wired.metric.model_copy(update={"when": None, "sample": None}), condition={})
        stack = await asyncio.to_thread(stack_on_cases, self.stack, [on_all], cases)
        with closing(stack.dataset):
            plan = compile_plan(stack)
            await walk(plan, results := MemoryResults(self.store, plan.steps))
        raw, is_settled = measured.raw.copy(), screened.is_settled.copy()
        for (position, _), score in results.scores(metric, range(len(rows))).items():
            if score.value is not None:
                raw[rows[position]], is_settled[rows[position]] = score.value, False
        still_screened = replace(screened, is_settled=is_settled) if is_settled.any() else None
        return replace(side, measured=replace(measured, raw=raw, screened=still_screened))
