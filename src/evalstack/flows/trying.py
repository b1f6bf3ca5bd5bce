"""`try`: a few cases at once, without Prefect and without the store."""

import asyncio
from contextlib import closing
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

from evalstack.core.calls import MemoryLog
from evalstack.core.cases import Case
from evalstack.core.errors import invalid, suggest
from evalstack.core.scores import Output, Score
from evalstack.flows.execution import result_of
from evalstack.flows.ledger import score_jobs
from evalstack.flows.plan import Step, compile_plan
from evalstack.flows.preview import with_earlier
from evalstack.flows.triage import Earlier, triage
from evalstack.models.courier import Courier
from evalstack.models.gateway import Gateway, Session
from evalstack.registry.results import Slot
from evalstack.specs.loader import Stack
from evalstack.tasks.judge import together


def try_out(stack: Stack, count: int, case_ids: list[str], metric: str | None) -> list[dict[str, Any]]:
    """One trial of each case. `sample` is set aside, or there would be little to see."""
    cases = [case for case in stack.dataset if case.id in case_ids] if case_ids else list(islice(stack.dataset, count))
    if unknown := set(case_ids) - {case.id for case in cases}:
        raise invalid(
            "--case",
            f"There is no case `{min(unknown)}`.",
            suggest(min(unknown), (case.id for case in islice(stack.dataset, 5000))),
        )
    unsampled = [replace(wired, metric=wired.metric.model_copy(update={"sample": None})) for wired in stack.metrics]
    plan = compile_plan(replace(stack, metrics=unsampled, spec=stack.spec.model_copy(update={"repeats": 1})))
    wanted = [step for step in plan.steps if step.layer and metric in (None, step.version_name)]
    if not wanted:
        raise invalid(
            "--metric", f"There is no metric `{metric}`.", suggest(metric or "", (wired.id for wired in stack.metrics))
        )
    steps = with_earlier(plan, wanted)
    with closing(Courier()) as courier:
        known = asyncio.run(_all_steps(steps, cases, Gateway(MemoryLog(), stack.spec.budget, courier)))
    return [
        {
            "case": case.fields,
            "steps": [
                {"step": step.name, "status": result.status, **asdict(result)}
                for step in steps
                for result in [known[step.name][case.position, case.trial]]
            ],
        }
        for case in cases
    ]


async def _all_steps(steps: list[Step], cases: list[Case], gateway: Gateway) -> dict[str, dict[Slot, Score | Output]]:
    running: dict[str, asyncio.Task[dict[Slot, Score | Output]]] = {}

    async def one(step: Step) -> dict[Slot, Score | Output]:
        sorted_ = triage(step, cases, Earlier.of(step, {name: await running[name] for name in step.after}))
        results: list[Score | Output]
        if step.width:
            results = await together(result_of(job, Session(gateway, job.slot[1])) for job in sorted_.jobs)
        else:
            scores = score_jobs(sorted_.jobs)
            results = [scores[job.key] for job in sorted_.jobs]
        return dict(sorted_.settled) | {job.slot: result for job, result in zip(sorted_.jobs, results, strict=True)}

    try:
        running.update((step.name, asyncio.create_task(one(step))) for step in steps)
        return dict(zip(running, await together(running.values()), strict=True))
    finally:
        await gateway.close()
