"""The Prefect flow of a run. The engine walks the plan, and each piece of work becomes a task."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from uuid import UUID

from prefect import Flow
from prefect.client.schemas import State
from prefect.context import AsyncClientContext
from prefect.runtime import flow_run
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Failed

from evalstack.core.errors import INTERRUPTED, describe
from evalstack.core.secrecy import secrets
from evalstack.engine.compiler.plan import Step
from evalstack.engine.evaluation import Evaluation
from evalstack.flows.dispatch import Dispatcher
from evalstack.flows.tasks import EndedTask, StepFailed, as_task, public_cause, states_within, task_state
from evalstack.registry.connection.store import StoreError
from evalstack.registry.run_data import runs
from evalstack.reports.report import Report

if TYPE_CHECKING:
    from evalstack.flows.dask_cluster import DaskCluster

_LOAD = "load cases"
_CANCEL_POLL_SECONDS = 0.5

# By the run's id. Tasks that call models run where the run's limiters and budget are, and find them here.
_running: dict[str, "RunFlow"] = {}


async def _evaluate() -> State[Any]:
    """The flow run is named by the run's id. A parameter would make Prefect import FastAPI to encode it."""
    return final_state(await _running[flow_run.name].carry_out())


async def _perform(run: str, step: str, version: str, start: int, stop: int) -> State[Any]:
    """The body of every task in this process. `version` is there for those who read Prefect's UI."""
    return await _running[run].perform(step, range(start, stop))


class RunFlow:
    """One started run as Prefect sees it."""

    def __init__(self, evaluation: Evaluation, cluster: "DaskCluster | None") -> None:
        self.evaluation, self.execution, self.cluster = evaluation, evaluation.execution, cluster
        self._dispatcher = cluster and Dispatcher(cluster, self.execution, evaluation.results.caches)
        self._steps = {step.name: step for step in evaluation.plan.steps}
        self._tasks = {name: as_task(_perform, name) for name in (_LOAD, *self._steps)}
        self._last_failure = ""  # in full, which Prefect is not told

    async def run(self) -> None:
        """As a flow run of its own, but for a scheduled run: its tasks belong to the deployment's flow run."""
        _running[self.execution.id] = self
        try:
            if self.evaluation.settings.flow:
                async with AsyncClientContext.get_or_create():
                    await self.carry_out()
            else:
                await self._flow()(return_state=True)
        finally:
            del _running[self.execution.id]

    async def carry_out(self) -> Report:
        """Walk the plan within the current flow run, and report on it."""
        with suppress(StoreError):
            runs.note(self.evaluation.store, self.evaluation.results.run, flow_run=flow_run.id)
        watching = asyncio.create_task(self._obey_cancel(UUID(flow_run.id)))
        try:
            await self.execution.run(self._submit, workers=self.cluster.workers if self.cluster else 0)
        finally:
            watching.cancel()
        return self.evaluation.conclude()

    async def perform(self, step: str, positions: range) -> State[Any]:
        """Do the work of one task, and return the state that Prefect should record."""
        execution = self.execution
        try:
            tally = await execution.perform(self._steps.get(step), positions)
        except Exception as error:
            self._last_failure, cause = secrets.scrub(describe(error)), public_cause(error)
        else:
            return Cancelled() if execution.is_interrupted else task_state(tally, whole=not execution.stopped)
        raise StepFailed(cause)  # outside the handler, or the original would travel along as its context

    def _flow(self) -> Any:
        return Flow(
            _evaluate,
            name=flow_name(self.evaluation.stack.spec.name),
            flow_run_name=self.execution.id,
            validate_parameters=False,
            persist_result=False,
            # Nothing is written there. Without it, Prefect would ask its server twice where results go.
            result_storage=get_current_settings().results.local_storage_path,
        )

    async def _submit(
        self, step: Step | None, positions: range, before: list[list[EndedTask]]
    ) -> list[EndedTask] | None:
        execution, name = self.execution, step.name if step else _LOAD
        upstream = [task for tasks in before for task in tasks]
        if step and not step.width and not step.signals and self._dispatcher:  # a screen's rounds are known only here
            computing = self._dispatcher.compute(step, positions, upstream)
            ended = await execution.unless_interrupted(computing) or [EndedTask(positions, Cancelled())]
        else:
            version = step.version.hash if step else self.evaluation.stack.dataset.hash
            references = execution.id, name, version, positions.start, positions.stop
            state = await self._tasks[name](*references, wait_for=states_within(upstream, positions), return_state=True)
            ended = [EndedTask(positions, state)]
        for _, state in ended:
            if state.is_failed() or state.is_crashed():
                cause = self._last_failure or state.message
                execution.stop(f"The step `{name}` failed, also when tried again. {cause}")
        return ended if all(state.is_completed() for _, state in ended) else None

    async def _obey_cancel(self, flow_run_id: UUID) -> None:
        """Cancel in Prefect's UI only sets a state, which nothing else acts on for a flow that is called directly."""
        async with AsyncClientContext.get_or_create() as context:
            while True:
                await asyncio.sleep(_CANCEL_POLL_SECONDS)
                with suppress(Exception):  # the run goes on without its server
                    state = (await context.client.read_flow_run(flow_run_id)).state
                    if state and (state.is_cancelling() or state.is_cancelled()):
                        self.execution.cancel()


def final_state(report: Report) -> State[Any]:
    """The state that tells Prefect's UI how the gates went."""
    if report.stopped == INTERRUPTED:
        return Cancelled(message="Interrupted.")
    if report.status == "incomplete":
        return Failed(name="Incomplete", message=f"See `evalstack show {report.run}`.")
    if failed := [f"{gate.metric} ({gate.rule})" for gate in report.gates if not gate.passed]:
        return Failed(name="GateFailed", message=f"Failed: {', '.join(failed)}.")
    return Completed(name="NoData" if report.status == "no_data" else "Completed")


def flow_name(spec: str) -> str:
    """The name under which Prefect lists the runs of a spec."""
    return "evalstack " + spec.translate(str.maketrans("/%&><", "-----"))  # Prefect refuses these in a name
