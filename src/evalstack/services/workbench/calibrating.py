"""A calibration that a page starts, and how far it is."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal

from evalstack.registry import labels, queues
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun, metric_steps
from evalstack.registry.run_data import runs
from evalstack.services.judges.calibrate import calibrate
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.runner import Runner
from evalstack.services.workbench.jobs import About, Jobs
from evalstack.specs.loader import load

_NOT_STORED = "It was stopped, or the judge failed on too many labelled outputs."


@dataclass(frozen=True)
class CalibrationState:
    """Where the latest calibration of a spec stands."""

    status: Literal["none", "running", "done", "failed"]
    run: str = ""  # the id of the latest that is stored
    at: datetime | None = None
    done: int = 0
    total: int = 0
    judges: list[str] = field(default_factory=list)
    has_later_labels: bool = False
    error: str = ""


def start_calibration(jobs: Jobs, store: Store, run: str, after: str) -> None:
    """Calibrate the spec of a run, unless that is under way or has happened since the calibration `after`.

    `after` is the one that the person knew of when they asked, so that asking twice pays once.
    """
    found, state = runs.find(store, run), calibration_state(jobs, store, run)
    if state.status != "running" and state.run == after:
        jobs.start(_about(found), partial(_calibrate, Path(found.spec_path)))


def calibration_state(jobs: Jobs, store: Store, run: str) -> CalibrationState:
    """Where the latest calibration of a run's spec stands, whether a page or the terminal started it."""
    found = runs.find(store, run)
    job = next((job for job in jobs.all() if job.about == _about(found)), None)
    outcome = job.outcome if job else None  # before the store is read, which then has all that the job left
    latest = queues.latest_calibration(store, found.spec)
    is_at_work, latest_id = job is not None and outcome is None, latest.id if latest else ""
    if latest and (runs.status_of(latest) == "running" or (is_at_work and job and job.run == latest.id)):
        done, total = (sum(step[name] for step in latest.progress or []) for name in ("done", "total"))
        return CalibrationState("running", latest.id, done=done, total=total)
    if is_at_work:
        return CalibrationState("running", latest_id)
    is_newest = job and (not latest or job.run == latest.id or job.started_at > latest.started_at)
    if is_newest and outcome and outcome.error:
        return CalibrationState("failed", latest_id, error=outcome.error)
    return _ended(store, latest) if latest else CalibrationState("none")


def _about(run: StoredRun) -> About:
    return About(kind="calibrate", title=f"Calibrate {run.spec}", subject=run.spec_path)


def _calibrate(spec: Path, environment: Environment) -> None:
    with Runner(environment) as runner:
        calibrate(runner, load(spec))


def _ended(store: Store, run: StoredRun) -> CalibrationState:
    steps = metric_steps(runs.steps_of(store, run.number))
    judges = {step.metric: step.judge_version for step in steps if step.judge_version}
    stored = [
        metric
        for metric, version in judges.items()
        if any(each.run == run.number for each in labels.calibrations_of(store, version))
    ]
    if len(stored) < len(judges):
        return CalibrationState("failed", run.id, run.started_at, judges=stored, error=_NOT_STORED)
    has_later = labels.any_since(store, run.spec, run.started_at)
    return CalibrationState("done", run.id, run.started_at, judges=stored, has_later_labels=has_later)
