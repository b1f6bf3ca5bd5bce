"""What the workbench's views share: the workspace, its jobs and its schedules."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Self

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import RedirectResponse

from evalstack.core.errors import invalid
from evalstack.services.workbench.files import WorkspaceFiles
from evalstack.services.workbench.jobs import Job, Jobs
from evalstack.services.workbench.scheduler import Scheduler
from evalstack.web.dependencies import NEEDS_EDIT_TOKEN


@dataclass(frozen=True)
class Workbench:
    """The workspace that the app edits, with the work and the flows that it runs."""

    files: WorkspaceFiles
    jobs: Jobs
    scheduler: Scheduler

    @classmethod
    def here(cls, store_url: str) -> Self:
        """Of the workspace in which the app was started."""
        files = WorkspaceFiles.here()
        jobs = Jobs(files.root, store_url)
        return cls(files, jobs, Scheduler(files, jobs))


def _workbench(request: Request) -> Workbench:
    workbench: Workbench = request.app.state.workbench
    return workbench


Bench = Annotated[Workbench, Depends(_workbench)]


def guarded_router() -> APIRouter:
    """A router whose addresses all need the edit token."""
    return APIRouter(prefix="/workbench", dependencies=[NEEDS_EDIT_TOKEN])


def to_job(job: Job) -> RedirectResponse:
    """Send the browser to a job's page."""
    return RedirectResponse(f"/workbench/jobs/{job.id}", 303)


@asynccontextmanager
async def serving_flows(app: FastAPI) -> AsyncIterator[None]:
    """The flows that are switched on run for as long as the app does."""
    scheduler: Scheduler = app.state.workbench.scheduler
    scheduler.start()
    try:
        yield
    finally:
        scheduler.close()


def whole_number(form: dict[str, str], name: str) -> int:
    """A form's field as a whole number, which is 0 where it is blank."""
    if not re.fullmatch(r"[0-9]{1,9}", given := form.get(name, "0")):
        raise invalid(name, "This must be a whole number.")
    return int(given)
