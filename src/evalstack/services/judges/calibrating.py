"""A calibration that the web app starts, and how far it is.

It has a process of its own, because it reads the spec's `.env` and runs its Python, and it outlives the app.
"""

import os
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from datetime import datetime
from tempfile import TemporaryFile
from typing import IO, Literal

from evalstack.registry import labels, queues, runs
from evalstack.registry.records import StoredRun, metric_steps
from evalstack.registry.store import Store

_ERROR_CHARACTERS = 2000
_NOT_IN_FORCE = "It was stopped, or the judge failed on too many labelled outputs."


@dataclass(frozen=True)
class CalibrationState:
    """Where the latest calibration of a spec stands."""

    status: Literal["none", "running", "done", "failed"]
    run: str = ""  # its id, once it is stored
    at: datetime | None = None
    done: int = 0
    total: int = 0
    judges: list[str] = field(default_factory=list)
    has_later_labels: bool = False
    error: str = ""


@dataclass(frozen=True)
class _Process:
    child: subprocess.Popen[bytes]
    errors: IO[bytes]
    after: str  # the id of the calibration before it


_processes: dict[tuple[str, str], _Process] = {}  # by store and spec
_lock = threading.RLock()


def start_calibration(store: Store, run: str, after: str) -> None:
    """Calibrate the spec of a run, unless that is under way or has happened since the calibration `after`.

    `after` is the one that the person knew of when they asked, so that asking twice pays once.
    """
    found = runs.find(store, run)
    with _lock:
        state = calibration_state(store, run)
        if state.status == "running" or state.run != after:
            return
        if earlier := _processes.get((store.url, found.spec)):
            earlier.errors.close()
        errors = TemporaryFile()  # noqa: SIM115 - it is read once the process has ended
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "evalstack", "calibrate", "--json", "--", found.spec_path],
            env=os.environ | {"EVALSTACK_STORE": store.url},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
        _processes[store.url, found.spec] = _Process(child, errors, after)


def calibration_state(store: Store, run: str) -> CalibrationState:
    """Of the spec of a run, whoever started it."""
    spec = runs.find(store, run).spec
    with _lock:
        process = _processes.get((store.url, spec))
        is_alive = process is not None and process.child.poll() is None
        latest = queues.latest_calibration(store, spec)
        latest_id = latest.id if latest else ""
        if process and process.after == latest_id:  # it has stored no run
            if is_alive:
                return CalibrationState("running", latest_id)
            return CalibrationState("failed", latest_id, error=_said_by(process) or _NOT_IN_FORCE)
        if latest is None:
            return CalibrationState("none")
        if is_alive or runs.status_of(latest) == "running":
            done, total = (sum(step[name] for step in latest.progress or []) for name in ("done", "total"))
            return CalibrationState("running", latest.id, done=done, total=total)
        return _ended(store, latest, _said_by(process) if process and process.child.returncode else "")


def _ended(store: Store, run: StoredRun, error: str) -> CalibrationState:
    steps = metric_steps(runs.steps_of(store, run.number))
    stored = [
        step.metric
        for step in steps
        if step.judge_version
        and any(each.run == run.number for each in labels.calibrations_of(store, step.judge_version))
    ]
    if len(stored) < sum(bool(step.judge_version) for step in steps):
        return CalibrationState("failed", run.id, run.started_at, judges=stored, error=error or _NOT_IN_FORCE)
    has_later = labels.any_since(store, run.spec, run.started_at)
    return CalibrationState("done", run.id, run.started_at, judges=stored, has_later_labels=has_later)


def _said_by(process: _Process) -> str:
    process.errors.seek(0)
    return process.errors.read().decode(errors="replace")[-_ERROR_CHARACTERS:].strip()
