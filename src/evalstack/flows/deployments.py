"""Recurring flows as Prefect deployments: served by this process, or registered on a work pool."""

import asyncio
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas import filters
from prefect.deployments.runner import DeploymentApplyError, RunnerDeployment
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError
from prefect.runner import Runner as PrefectRunner
from prefect.runner.storage import GitRepository
from prefect.schedules import Cron, Interval
from prefect.states import Cancelled
from prefect.types.entrypoint import EntrypointType

from evalstack.core.errors import invalid
from evalstack.core.secrecy import secrets
from evalstack.core.versions import digest
from evalstack.flows.flow import flow_name
from evalstack.flows.placement import Placement
from evalstack.flows.prefect_api import PrefectApi, applied
from evalstack.flows.recurring import recurring
from evalstack.registry.types import now
from evalstack.specs.schedules import CheckedFlow, RecurringFlow
from evalstack.specs.workspace import Workspace, unload_env

_POLL_SECONDS = 2


def serve(flows: Sequence[CheckedFlow], store_url: str, prefect: PrefectApi, ready: Callable[[], None]) -> None:
    """Register flows and start their runs when they are due, until interrupted."""
    unload_env()  # each run reads the file as it is then
    os.environ["EVALSTACK_STORE"] = store_url  # for the runs' processes: a parameter would be stored by Prefect
    while True:
        with applied(prefect.connect() | {"PREFECT_LOGGING_LEVEL": "INFO" if prefect.verbose else "CRITICAL"}):
            # The private server is shared by all of a user's workspaces.
            suffix = (
                "" if prefect.users_api else f"-{digest(secrets.without_credentials(store_url).encode()).hex()[:6]}"
            )
            deployments = [_deployment(flow, spec, str(flow.path), store_url, suffix) for flow, spec in flows]
            with tempfile.TemporaryDirectory(prefix="evalstack-serve-") as folder:
                if not asyncio.run(_serve(_runner_in(folder), deployments, prefect, ready)):
                    return


def _runner_in(folder: str) -> PrefectRunner:
    """Prefect would use `runner_storage` in the shared temporary folder, which only its first user may write to."""
    shared, tempfile.tempdir = tempfile.tempdir, folder
    try:
        return PrefectRunner(name="evalstack", query_seconds=_POLL_SECONDS, limit=None)
    finally:
        tempfile.tempdir = shared


async def _serve(
    runner: PrefectRunner, deployments: list[RunnerDeployment], prefect: PrefectApi, ready: Callable[[], None]
) -> bool:
    """Whether it ended because the private server died, and so should begin again."""
    for deployment in deployments:
        await _cancel_missed(await runner.aadd_deployment(deployment))
    ready()
    serving = asyncio.create_task(runner.start())
    asyncio.get_running_loop().set_exception_handler(_unless_cancelled)
    try:
        while not serving.done():
            await asyncio.wait([serving], timeout=_POLL_SECONDS)
            if prefect.has_lost_its_server():
                return True
    finally:  # on Ctrl-C too, so that the runner ends its own tasks in order
        serving.cancel()
        await asyncio.gather(serving, return_exceptions=True)
    serving.result()
    return False


def _unless_cancelled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Python 3.11 logs a traceback when the runner's connection to a run is cancelled."""
    if not isinstance(context.get("exception"), asyncio.CancelledError):
        loop.default_exception_handler(context)


async def _cancel_missed(deployment_id: Any) -> None:
    missed = filters.FlowRunFilter(
        deployment_id=filters.FlowRunFilterDeploymentId(any_=[deployment_id]),
        state=filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=["SCHEDULED"])),
        expected_start_time=filters.FlowRunFilterExpectedStartTime(before_=now()),
    )
    async with get_client() as client:
        while flow_runs := await client.read_flow_runs(flow_run_filter=missed):
            for flow_run in flow_runs:
                await client.set_flow_run_state(
                    flow_run.id, Cancelled(name="Skipped", message="Nothing served it in time."), force=True
                )


def deploy(flows: Sequence[CheckedFlow], store_url: str, prefect: PrefectApi, placement: Placement) -> None:
    """Register flows on a work pool, whose workers then run them."""
    with applied(prefect.connect(private=False)), get_client(sync_client=True) as client:
        try:
            pool = client.read_work_pool(placement.pool)
        except ObjectNotFound:
            fix = f"Create it with `prefect work-pool create {placement.pool} --type process`."
            raise invalid("--pool", f"There is no work pool `{placement.pool}` at {prefect.users_api}.", fix) from None
        except PrefectHTTPStatusError as error:
            what = f"Prefect refused the request (HTTP {error.response.status_code})."
            raise invalid(prefect.users_api or "", what, "Check PREFECT_API_AUTH_STRING or PREFECT_API_KEY.") from None
        if placement.image and "image" not in pool.base_job_template.get("variables", {}).get("properties", {}):
            raise invalid("--image", f"The pool `{pool.name}` is of type {pool.type}, which starts no image.")
        for flow, spec in flows:
            deployment = _deployment(flow, spec, _file_on_workers(flow, placement), store_url)
            if placement.git:
                deployment.storage = GitRepository(placement.git, branch=placement.branch)
            try:
                deployment.apply(work_pool_name=placement.pool, image=placement.image)
            except (DeploymentApplyError, PrefectHTTPStatusError) as error:
                raise invalid(str(flow.path), f"Prefect refused this deployment: {secrets.scrub(str(error))}") from None


def _file_on_workers(flow: RecurringFlow, placement: Placement) -> str:
    root = Workspace.around(flow.path.parent).root
    return str(PurePosixPath(placement.workspace or ("." if placement.git else root)) / flow.path.relative_to(root))


def _deployment(flow: RecurringFlow, spec: str, file: str, store_url: str, suffix: str = "") -> RunnerDeployment:
    """The same name each time, so that registering again updates it."""
    when, zone = flow.schedule, flow.schedule.timezone
    return RunnerDeployment.from_flow(
        recurring.with_options(name=flow_name(spec)),
        name=flow_name(flow.path.stem).removeprefix("evalstack ") + suffix,
        schedule=Cron(when.cron, timezone=zone)
        if when.cron
        else Interval(when.interval or 0, anchor_date=when.anchor, timezone=zone),
        paused=False,
        parameters={"file": file, "store": secrets.without_credentials(store_url)},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
