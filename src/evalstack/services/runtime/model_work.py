"""Calls to models for a command that scores no cases, made as a run makes them.

The work is stored as a run of its own kind, so it has the cache, a budget, progress, `cancel` and lineage.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from evalstack.core.errors import CaseError, Halt, invalid
from evalstack.core.process.event_loop import run_to_end
from evalstack.core.release import VERSION
from evalstack.core.results.progress import StepProgress, Tally
from evalstack.core.versions import Lineage
from evalstack.engine.forecast import Forecast, refuse_uncallable
from evalstack.engine.monitor import Monitor
from evalstack.models.budget import Budget, refuse_without_budget
from evalstack.models.calls.litellm_client import LiteLLMClient
from evalstack.models.gateway import Gateway, Session
from evalstack.registry import versions
from evalstack.registry.connection.store import Store
from evalstack.registry.model_calls.calls import SqlCallLog
from evalstack.registry.run_data import runs
from evalstack.reports.report import Usage
from evalstack.services.runtime.environment import Environment, Started
from evalstack.tasks.metric import Estimate

T = TypeVar("T")

_CANCELLED = "It was cancelled. The replies so far are kept, and starting it again finishes the rest."


@dataclass(frozen=True)
class WorkPlan:
    """What a command means to ask of models."""

    kind: str  # the command's name, stored as the run's kind
    name: str  # what it works on, such as a spec's name
    estimates: Sequence[Estimate]  # of all its calls, with at least one for each model
    budget: Budget = field(default_factory=Budget)
    folder: Path = field(default_factory=Path.cwd)
    settings: str = ""  # its options, for the record
    id: str = field(default_factory=runs.new_id)

    def forecast(self) -> Forecast:
        """The calls, tokens and cost that it takes where no reply is stored yet."""
        forecast = Forecast(is_upper_bound=True)
        for estimate in self.estimates:
            forecast.expect(estimate, 1)
        return forecast

    def refuse_before_spending(self) -> None:
        """Raise InvalidInput for a model that cannot be called, and for a large bill without a budget."""
        models = [estimate.model for estimate in self.estimates]
        for model in (model for model in models if model.is_local_judge):
            raise invalid(model.model, f"The local judge answers only yes or no, which cannot serve `{self.kind}`.")
        refuse_uncallable(models, self.budget, self.kind, "--budget-calls")
        if self.budget == Budget():
            refuse_without_budget(self.kind, round(self.forecast().calls))


class ModelWork:
    """One command's calls to models. Give `run` the coroutine that makes them, each within a `session`."""

    def __init__(self, store: Store, plan: WorkPlan, environment: Environment) -> None:
        self.store, self.plan, self.environment, self.id = store, plan, environment, plan.id
        self.usage = Usage()  # once `run` has ended
        self.stopped: str | None = None  # a command that goes on after a Halt, with what it has, says why here
        self._totals: dict[str, int] = {}
        self._tallies: dict[str, Tally] = {}
        self._task: asyncio.Task[object] | None = None
        self._is_cancelled = False

    def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Record the work and do it, once. Raises Halt for a wrong key, a spent budget or a request to cancel."""
        self.plan.refuse_before_spending()
        number, is_done = self._record(), False
        try:
            with (
                closing(LiteLLMClient(verbose=self.environment.verbose)) as client,
                closing(Monitor(self.store, number, self)),
            ):
                self._gateway = Gateway(SqlCallLog(self.store, number), self.plan.budget, client)
                if self.environment.on_start:
                    self.environment.on_start(Started(self.id, self.progress, None))
                result, is_done = run_to_end(self._carry_out(work)), True
                return result
        finally:
            self._finish(number, is_done and not self.stopped)

    def expect(self, step: str, total: int) -> None:
        """Say how many pieces of work a step has in all, for the display of progress. It may be said again."""
        self._tallies.setdefault(step, Tally())
        self._totals[step] = total

    @contextmanager
    def session(self, step: str) -> Iterator[Session]:
        """The gateway for one piece of a step's work. The piece counts as done when the block ends."""
        session, tally = Session(self._gateway), self._tallies.setdefault(step, Tally())
        try:
            yield session
        except CaseError:
            tally.errors += 1
            raise
        finally:
            bought = [call for call in session.calls if not call.is_reused]
            is_reused = bool(session.calls) and not bought
            tally.add(Tally(done=1, reused=is_reused, cost_usd=sum(call.cost_usd or 0 for call in bought)))

    def progress(self) -> list[StepProgress]:
        """How far each step has come. Any thread may ask."""
        return [
            StepProgress(step, max(self._totals.get(step, 0), t.done), t.done, t.reused, t.errors, t.cost_usd)
            for step, t in list(self._tallies.items())
        ]

    def cancel(self) -> None:
        """Stop the work. Any thread may call it."""
        if self._task and not self._is_cancelled:
            self._is_cancelled = True
            with suppress(RuntimeError):  # the loop is closed
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    async def _carry_out(self, work: Callable[[], Awaitable[T]]) -> T:
        self._task = working = asyncio.ensure_future(work())
        try:
            return await working
        except asyncio.CancelledError:
            raise Halt(_CANCELLED) from None
        finally:
            await self._gateway.close()

    def _record(self) -> int:
        plan = self.plan
        new = runs.NewRun(plan.id, plan.kind, plan.name, str(plan.folder), plan.settings, None, VERSION, "", 0)
        number = runs.start(self.store, new, [])
        with self.store.writing(alone=True) as connection:
            for model in {estimate.model.version.hash: estimate.model for estimate in plan.estimates}.values():
                versions.register(self.store, connection, model.model, Lineage(model.version))
        return number

    def _finish(self, number: int, is_complete: bool) -> None:
        from evalstack.reports.summary import so_far  # NumPy

        try:
            report = so_far(self.store, runs.by_number(self.store, number), figures=False)
            report.status, report.stopped = "passed" if is_complete else "incomplete", self.stopped
            self.usage = report.usage
            runs.finish(self.store, number, report.status, report.model_dump(mode="json"), window_closed=False)
        except BaseException:
            runs.abandon(self.store, self.id)
            raise
