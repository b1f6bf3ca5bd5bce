"""One scheduled run of a recurring flow. Prefect starts a process for it, which imports `recurring` from here."""

import os
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas import FlowRun, State
from prefect.context import FlowRunContext
from prefect.states import Cancelled, Crashed

from evalstack.core import secrets
from evalstack.core.errors import EvalstackError, InvalidInput, describe
from evalstack.flows import calibrating
from evalstack.flows.flow import HOSTED, final_state
from evalstack.flows.notifying import announce
from evalstack.flows.orchestrator import Orchestrator
from evalstack.flows.rescoring import rescore
from evalstack.flows.reuse import Reuse
from evalstack.flows.runner import Runner
from evalstack.registry import flows, runs
from evalstack.registry.store import Store
from evalstack.registry.types import now
from evalstack.reports import ci, review, standing, status, wording
from evalstack.reports.baseline import FIRST_RUN, Baseline, load_baseline
from evalstack.reports.comparison import Selection
from evalstack.reports.export import write_table
from evalstack.reports.report import Report
from evalstack.specs.loader import Stack, load
from evalstack.specs.schedules import Recurring
from evalstack.specs.workspace import unload_env

_LATE_BY_CHANCE = timedelta(minutes=1)


def _on_crash(_: object, flow_run: FlowRun, state: State[Any]) -> None:
    """Called by the process that watched a run die."""
    with suppress(EvalstackError):
        store = Store.open(_store_url(flow_run.parameters["store"]))
        runs.bury_dead(store)
        announce(store, Recurring.read(Path(flow_run.parameters["file"])), status.after_crash)
    unload_env()  # or later runs would inherit it


@flow(name="evalstack", persist_result=False, on_crashed=[_on_crash])
def recurring(file: str, store: str) -> State[Any]:
    """`store` has no credentials: EVALSTACK_STORE, where it is set, takes its place."""
    store_opened, recurring_flow = None, None
    try:
        recurring_flow = Recurring.read(Path(file))
        if _is_stale(recurring_flow):
            return Cancelled(name="Skipped", message="A later run is due already.")
        with Orchestrator() as prefect, Runner(prefect, _store_url(store)) as runner:
            store_opened = runner.store
            with runner.store.exclusively(f"flow {recurring_flow.name}") as is_free:
                if not is_free:
                    return Cancelled(name="Skipped", message="The run before is still going.")
                return _run(runner, recurring_flow)
    except Exception as error:  # its text may quote the data, so it goes to this machine's log and not to Prefect
        print(f"{file}: {secrets.scrub(describe(error))}", file=sys.stderr, flush=True)
        if recurring_flow:
            announce(store_opened, recurring_flow, status.after_crash)
        places = (
            ", ".join(problem.where for problem in error.problems)
            if isinstance(error, InvalidInput)
            else type(error).__name__
        )
        return Crashed(message=f"It could not run ({secrets.scrub(places)}). The process's log has the cause.")


def _store_url(public: str) -> str:
    return os.environ.get("EVALSTACK_STORE") or public


def _is_stale(recurring_flow: Recurring) -> bool:
    """After downtime, only the last of the missed runs is made up."""
    context = FlowRunContext.get()
    flow_run = context.flow_run if context else None
    if not flow_run or not flow_run.auto_scheduled or not flow_run.expected_start_time:
        return False
    due = flow_run.expected_start_time
    return now() - due > _LATE_BY_CHANCE and next(recurring_flow.schedule.times_after(due)) <= now()


def _run(runner: Runner, recurring_flow: Recurring) -> State[Any]:
    store, name = runner.store, recurring_flow.name
    HOSTED.set(True)
    if (last := flows.last_run(store, name)) and runs.status_of(last) == "crashed":
        announce(store, recurring_flow, status.after_crash)
    with runner.loaded(recurring_flow.spec_path, name) as stack:
        baseline = _baseline(runner, recurring_flow, stack)
        report = runner.execute(stack, Reuse(fresh_targets=True), baseline=baseline, flow=name)
    print(f"{wording.moment(now())} {name}, run {report.run}: {wording.verdict(report)}", flush=True)
    _with_people(runner, recurring_flow, report)
    drifts = {
        r.version: drift
        for r in report.results
        if r.judge_version and (drift := standing.drift(store, r.judge_version))
    }
    announce(store, recurring_flow, lambda before: status.after_run(before, report, drifts), report)
    with suppress(Exception):  # the results are stored, whatever becomes of Prefect
        create_markdown_artifact(ci.markdown(report), description=f"Run {report.run}")
    return final_state(report)


def _baseline(runner: Runner, recurring_flow: Recurring, stack: Stack) -> Baseline | None:
    """Where a gated metric has changed since, the baseline's stored outputs are scored again."""
    gated = {gate.metric for gate in stack.spec.gates if gate.max_drop is not None}
    name = recurring_flow.schedule.baseline or (
        flows.pinned_baseline(runner.store, recurring_flow.name) if gated else None
    )
    if name is None:
        return FIRST_RUN if gated else None
    file = recurring_flow.path.parent / name
    if file.suffix and ":" not in name:
        return load_baseline(runner.store, str(file), stack.spec.name)
    baseline = load_baseline(runner.store, name, stack.spec.name)
    selection = Selection.named(runner.store, baseline.name)
    wanted = {wired.metric.lineage.own.hash for wired in stack.metrics if wired.id in gated}
    lacking = wanted - {side.version for side in baseline.sides}
    again = rescore(runner, selection, stack, lacking) if lacking and not selection.run.pruned_at else {}
    return baseline.with_rescored(again)


def _with_people(runner: Runner, recurring_flow: Recurring, report: Report) -> None:
    schedule, store = recurring_flow.schedule, runner.store
    try:
        queue = review.queue_of(store, runs.find(store, report.run)) if schedule.review else []
        if schedule.review and (items := review.unlabelled(store, queue)):
            sheet = recurring_flow.path.parent / schedule.review / f"{report.started_at:%Y-%m-%d}-{report.run}.xlsx"
            write_table(sheet, *review.sheet(items), for_people=True)
        if schedule.calibrate:
            calibrating.calibrate(runner, load(recurring_flow.spec_path))
    except EvalstackError as error:  # such as there being no labels yet
        print(f"{recurring_flow.name}: {error}", file=sys.stderr, flush=True)
