"""The Prefect flow of a schedule. Deployments name `recurring` by its path, and each run has a process."""

from contextlib import suppress
from datetime import datetime
from pkgutil import resolve_name
from typing import Any, Protocol

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas import FlowRun, State
from prefect.context import FlowRunContext
from prefect.states import Cancelled, Crashed

from evalstack.core.errors import InvalidInput
from evalstack.core.secrecy import secrets
from evalstack.flows.flow import final_state
from evalstack.formats.markdown import markdown_of
from evalstack.reports.report import Report


class RunSkipped(Exception):
    """A scheduled run is not made, for the reason given."""


class _ScheduledRuns(Protocol):
    def run(self, file: str, store: str, due: datetime | None) -> Report: ...

    def after_crash(self, file: str, store: str) -> None: ...


def _service() -> _ScheduledRuns:
    """Prefect enters a scheduled run here, as a user would at a front door, so this one call goes up by name."""
    service: _ScheduledRuns = resolve_name("evalstack.services.schedules.scheduled_run")
    return service


def _on_crash(_: object, flow_run: FlowRun, state: State[Any]) -> None:
    """Called by the process that watched a run die."""
    _service().after_crash(flow_run.parameters["file"], flow_run.parameters["store"])


@flow(name="evalstack", persist_result=False, on_crashed=[_on_crash])
def recurring(file: str, store: str) -> State[Any]:
    """Run the recurring flow in `file`. `store` has no credentials: EVALSTACK_STORE, where set, takes its place."""
    try:
        report = _service().run(file, store, _due())
    except RunSkipped as skipped:
        return Cancelled(name="Skipped", message=str(skipped))
    except Exception as error:  # its text may quote the data, so Prefect is told only where it was
        places = (
            ", ".join(problem.where for problem in error.problems)
            if isinstance(error, InvalidInput)
            else type(error).__name__
        )
        return Crashed(message=f"It could not run ({secrets.scrub(places)}). The process's log has the cause.")
    with suppress(Exception):  # the results are stored, whatever becomes of Prefect
        create_markdown_artifact(markdown_of(report), description=f"Run {report.run}")
    return final_state(report)


def _due() -> datetime | None:
    """When this run was due; None for one that was started by hand."""
    context = FlowRunContext.get()
    flow_run = context.flow_run if context else None
    return flow_run.expected_start_time if flow_run and flow_run.auto_scheduled else None
