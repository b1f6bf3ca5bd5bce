"""The workspace's recurring flows: their next times and last results, and writing a new one."""

import os
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from evalstack.core.disk.unsaved import unsaved
from evalstack.core.errors import InvalidInput, Problem, invalid
from evalstack.core.secrecy import secrets
from evalstack.core.wording import count
from evalstack.registry.connection.store import Store
from evalstack.registry.monitoring import flows
from evalstack.registry.types import now
from evalstack.reports.alterations import with_altered_reports
from evalstack.services.runs.list_runs import ListedRun, in_brief
from evalstack.services.workbench.environment import reading_workspace
from evalstack.services.workbench.files import WorkspaceFiles
from evalstack.specs.schedules import RecurringFlow
from evalstack.specs.variants import dumped

_RUNS_SHOWN = 5
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True)
class ListedFlow:
    """A file in flows/. One with a mistake has only its name and that."""

    name: str
    mistake: str | None = None
    spec: str | None = None
    rhythm: str = ""
    next: datetime | None = None
    runs: tuple[ListedRun, ...] = ()
    altered: frozenset[str] = frozenset()  # the ids of the runs whose report does not match its seal


@dataclass(frozen=True)
class NewFlow:
    """A new flow, as its form has it."""

    spec: str
    when: str  # an interval such as `1h`, or a cron expression
    timezone: str
    notify: str


def list_flows(files: WorkspaceFiles, store: Store | None) -> list[ListedFlow]:
    """Every flow, with its newest runs first."""
    with reading_workspace():
        return [_listed(files, store, name) for name in files.names("flows")]


def _listed(files: WorkspaceFiles, store: Store | None, name: str) -> ListedFlow:
    try:
        flow = RecurringFlow.read(files.path(name))
    except InvalidInput as error:
        return ListedFlow(name, secrets.scrub(str(error)))
    when = flow.schedule
    rhythm = f"cron {when.cron}" if when.cron else f"every {_spelt(when.interval or timedelta())}"
    last = flows.last_runs(store, flow.name, _RUNS_SHOWN) if store else []
    altered = with_altered_reports(store, last) if store else frozenset()
    due = next(when.times_after(now()), None)
    return ListedFlow(name, None, files.name_of(flow.spec_path), rhythm, due, tuple(map(in_brief, last)), altered)


def _spelt(interval: timedelta) -> str:
    seconds = round(interval.total_seconds())
    unit, size = next((unit, size) for unit, size in _UNITS.items() if not seconds % size)
    return count(seconds // size, unit).removeprefix("1 ")


def write_flow(files: WorkspaceFiles, new: NewFlow) -> str:
    """Write a flow's file, unless it would have a mistake, and return its name."""
    spec = files.path(new.spec)
    if new.notify and not re.fullmatch(r"[A-Za-z_]\w*", new.notify):
        what = "A webhook's address is a secret, and does not belong in a flow's file."
        raise invalid("", what, "Put it in .env, and give the name of its variable here.")
    name = files.unused(f"flows/{spec.stem}.yaml")
    path = files.path(name)
    settings = {
        "spec": Path(os.path.relpath(spec, path.parent)).as_posix(),
        "cron" if len(new.when.split()) > 2 else "interval": new.when,
        "timezone": new.timezone,
        "notify": new.notify and f"${{{new.notify}}}",
    }
    text = dumped({key: value for key, value in settings.items() if value})
    path.parent.mkdir(exist_ok=True)  # the spec's path leads through it
    try:
        with reading_workspace(), unsaved({path: text}):
            RecurringFlow.read(path)
    except InvalidInput as error:
        raise InvalidInput(*(Problem("", each.what, each.fix) for each in error.problems)) from None
    return files.save(name, text, "").name
