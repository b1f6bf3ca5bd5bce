"""One scheduled run of a recurring flow: the run, its baseline, its review sheet, and whom to tell."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from evalstack.core import wording
from evalstack.core.errors import INTERRUPTED, EvalstackError, describe
from evalstack.core.secrecy import secrets
from evalstack.engine.evaluation import RunSettings
from evalstack.engine.steps.reuse import Reuse
from evalstack.flows.recurring import RunSkipped
from evalstack.formats import run_text
from evalstack.formats.exports import write_table
from evalstack.labels import review
from evalstack.labels.drift import drift_of
from evalstack.labels.reviewing import sheet_export
from evalstack.registry.connection.store import Store
from evalstack.registry.monitoring import flows
from evalstack.registry.run_data import runs
from evalstack.registry.types import now
from evalstack.reports import flow_events
from evalstack.reports.comparisons.baseline import FIRST_RUN, Baseline, load_baseline
from evalstack.reports.comparisons.comparison import Selection
from evalstack.reports.report import Report
from evalstack.services.judges.calibrate import calibrate
from evalstack.services.runs.rescore import rescore
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.runner import Runner
from evalstack.services.schedules.notify import announce
from evalstack.specs.loader import Stack, load
from evalstack.specs.schedules import RecurringFlow
from evalstack.specs.sections import Gate
from evalstack.specs.workspace import unload_env

_LATE_BY_CHANCE = timedelta(minutes=1)


def run(file: str, store: str, due: datetime | None) -> Report:
    """Run the flow in `file`, and tell its recipients what has changed. Raises RunSkipped where it is not its turn."""
    opened, recurring_flow = None, None
    try:
        recurring_flow = RecurringFlow.read(Path(file))
        if due and _is_overtaken(recurring_flow, due):
            raise RunSkipped("A later run is due already.")
        with Runner(Environment(_store_url(store))) as runner:
            opened = runner.store
            with opened.exclusively(f"flow {recurring_flow.name}") as is_free:
                if not is_free:
                    raise RunSkipped("The run before is still going.")
                return _run(runner, recurring_flow)
    except RunSkipped:
        raise
    except Exception as error:
        print(f"{file}: {secrets.scrub(describe(error))}", file=sys.stderr, flush=True)
        if recurring_flow:
            announce(opened, recurring_flow, flow_events.after_crash)
        raise


def after_crash(file: str, store: str) -> None:
    """Record and announce a run whose process has died."""
    with suppress(EvalstackError):
        opened = Store.open(_store_url(store))
        runs.mark_crashed(opened)
        announce(opened, RecurringFlow.read(Path(file)), flow_events.after_crash)
    unload_env()  # or later runs would inherit it


def _store_url(public: str) -> str:
    return os.environ.get("EVALSTACK_STORE") or public


def _is_overtaken(recurring_flow: RecurringFlow, due: datetime) -> bool:
    """After downtime, only the last of the missed runs is made up."""
    return now() - due > _LATE_BY_CHANCE and next(recurring_flow.schedule.times_after(due)) <= now()


def _run(runner: Runner, recurring_flow: RecurringFlow) -> Report:
    store, name = runner.store, recurring_flow.name
    _announce_untold_end(store, recurring_flow)
    with runner.loaded(recurring_flow.spec_path, name) as stack:
        baseline = _baseline(runner, recurring_flow, stack)
        report = runner.execute(
            stack,
            RunSettings(Reuse(fresh_targets=True), baseline=baseline, batch=recurring_flow.schedule.batch, flow=name),
        )
    print(f"{wording.moment(now())} {name}, run {report.run}: {run_text.verdict(report)}", flush=True)
    if report.stopped == INTERRUPTED:  # somebody chose that, so there is nothing to tell
        return report
    _announce_run(store, recurring_flow, report, stack.spec.gates)  # first, since a calibration can take long or fail
    drifted = _drifts(store, report).keys()
    _with_people(runner, recurring_flow, report)
    if (drifts := _drifts(store, report)).keys() != drifted:
        announce(store, recurring_flow, lambda before: before | {"drift": drifts}, report)
    return report


def _announce_run(store: Store, recurring_flow: RecurringFlow, report: Report, gates: Sequence[Gate]) -> None:
    drifts = _drifts(store, report)
    announce(store, recurring_flow, lambda before: flow_events.after_run(before, report, gates, drifts), report)


def _drifts(store: Store, report: Report) -> dict[str, str]:
    return {r.version: drift for r in report.results if r.judge_version and (drift := drift_of(store, r.judge_version))}


def _announce_untold_end(store: Store, recurring_flow: RecurringFlow) -> None:
    """The last run may have been killed, even between closing its window and telling anyone."""
    if (last := flows.last_run(store, recurring_flow.name)) is None:
        return
    if runs.status_of(last) == "crashed":
        announce(store, recurring_flow, flow_events.after_crash)
    elif flows.is_untold(store, last) and (report := Report.frozen_in(last)):
        _announce_run(store, recurring_flow, report, gates=())  # a report with a verdict needs none


def _baseline(runner: Runner, recurring_flow: RecurringFlow, stack: Stack) -> Baseline | None:
    """Where a gated metric has changed since, the baseline's stored outputs are scored again."""
    gated = {gate.metric for gate in stack.spec.gates if gate.max_drop is not None}
    name = recurring_flow.schedule.baseline or (
        flows.pinned_baseline(runner.store, recurring_flow.name) if gated else None
    )
    if name is None:
        return FIRST_RUN if gated else None
    file = recurring_flow.path.parent / name
    if file.suffix and ":" not in name:
        return load_baseline(runner.store, str(file), stack)
    baseline = load_baseline(runner.store, name, stack)
    selection = Selection.named(runner.store, baseline.name)
    wanted = {wired.metric.lineage.own.hash for wired in stack.metrics if wired.id in gated}
    lacking = wanted - {side.version for side in baseline.sides}
    again = rescore(runner, selection, stack, lacking) if lacking and not selection.run.pruned_at else {}
    return baseline.with_rescored(again)


def _with_people(runner: Runner, recurring_flow: RecurringFlow, report: Report) -> None:
    schedule, store = recurring_flow.schedule, runner.store
    try:
        queue = review.queue_of(store, runs.find(store, report.run)) if schedule.review else []
        if schedule.review and (items := review.unlabelled(store, queue)):
            sheet = recurring_flow.path.parent / schedule.review / f"{report.started_at:%Y-%m-%d}-{report.run}.xlsx"
            write_table(sheet, *sheet_export.sheet(store, items), for_people=True)
        if schedule.calibrate:
            calibrate(runner, load(recurring_flow.spec_path))
    except EvalstackError as error:  # such as there being no labels yet
        print(f"{recurring_flow.name}: {error}", file=sys.stderr, flush=True)
