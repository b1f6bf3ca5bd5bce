"""`try`: a few cases at once, without Prefect and without the store."""

from contextlib import closing
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from evalstack.core.cases import Fields
from evalstack.core.errors import Halt, invalid, suggest
from evalstack.core.process.event_loop import run_to_end
from evalstack.core.results.scores import Output, Score
from evalstack.core.secrecy.redaction import masked_reasons
from evalstack.datasets.dataset import Dataset
from evalstack.engine.compiler.plan import Plan, compile_plan
from evalstack.engine.execution import Execution
from evalstack.engine.steps.run_results import MemoryResults
from evalstack.engine.workers.executors import Executors
from evalstack.models.calls.litellm_client import LiteLLMClient
from evalstack.models.gateway import Gateway
from evalstack.specs.loader import Stack, load


class TriedStep(TypedDict):
    """What one step gave for a case: the parts of a target's Output, or those of a metric's Score."""

    step: str
    status: str
    calls: list[dict[str, Any]]
    fields: NotRequired[dict[str, Any]]
    error: NotRequired[str | None]
    value: NotRequired[float | None]
    reason: NotRequired[str | None]
    details: NotRequired[dict[str, Any] | None]
    counts: NotRequired[dict[str, float] | None]
    skip_cause: NotRequired[str | None]


class TriedCase(TypedDict):
    """A case, and what each step gave for it."""

    case: Fields
    steps: list[TriedStep]


def try_cases(spec: Path, count: int, case_ids: list[str], metric: str | None) -> list[TriedCase]:
    """Score the named cases once, or else the first `count`. With `metric`, only that and what it reads is run."""
    stack = load(spec)
    plan = plan_to_try(stack, _chosen(stack.dataset, count, case_ids), metric)
    results = walk_in_memory(plan)
    tried = []
    for case in plan.stack.dataset:
        steps = [_tried_step(step.name, results.at(step, (case.position, case.trial))) for step in plan.steps]
        tried.append(TriedCase(case=case.fields, steps=steps))
    return masked_reasons(tried)


def walk_in_memory(plan: Plan) -> MemoryResults:
    """Carry out a plan, and store nothing. Raises Halt where it stops short."""
    results = MemoryResults()
    with closing(LiteLLMClient()) as client, closing(Executors(plan, with_processes=False)) as executors:
        execution = Execution(
            "try", plan, results, Gateway(results.call_log, plan.stack.spec.budget, client), executors
        )
        run_to_end(execution.run())
    if execution.stopped:
        raise Halt(execution.stopped)
    return results


def _tried_step(step: str, result: Score | Output) -> TriedStep:
    return cast("TriedStep", {"step": step, "status": result.status, **asdict(result)})


def _chosen(dataset: Dataset, count: int, case_ids: list[str]) -> Dataset:
    records = dataset.records(range(len(dataset)))
    wanted = [record for record in records if record.id in case_ids] if case_ids else list(islice(records, count))
    if unknown := set(case_ids) - {record.id for record in wanted}:
        fix = suggest(min(unknown), (case.id for case in islice(dataset, 5000)))
        raise invalid("--case", f"There is no case `{min(unknown)}`.", fix)
    chosen = Dataset(dataset.columns, dataset.images)
    for record in wanted:
        chosen.append(record)
    return chosen


def plan_to_try(stack: Stack, dataset: Dataset, metric: str | None) -> Plan:
    """A stack on other cases, each once. `sample` is set aside, or there would be little to see."""
    unsampled = [replace(wired, metric=wired.metric.model_copy(update={"sample": None})) for wired in stack.metrics]
    once = stack.spec.model_copy(update={"repeats": 1})
    plan = compile_plan(replace(stack, dataset=dataset, metrics=unsampled, spec=once))
    wanted = [step for step in plan.steps if step.layer and metric in (None, step.version_name)]
    if not wanted:
        fix = suggest(metric or "", (wired.id for wired in stack.metrics))
        raise invalid("--metric", f"There is no metric `{metric}`.", fix)
    return plan.only(wanted)
