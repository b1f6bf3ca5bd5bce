"""The flow has a thread and an event loop to itself: the caller's loop may be running, and signals stay ours."""

import asyncio
import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from importlib import import_module
from typing import TYPE_CHECKING, Any

from evalstack.core import secrets
from evalstack.core.errors import describe
from evalstack.flows import orchestrator
from evalstack.flows.execution import INTERRUPTED, Execution
from evalstack.reports.report import Report

if TYPE_CHECKING:
    from evalstack.reports.baseline import Baseline

_GRACE_SECONDS = 1.2  # of the two in which an interrupted run ends
_POLL_SECONDS = 0.5
_QUICK_SCORES = 100_000  # as many as can be summarised in the rest


class Interrupted(KeyboardInterrupt):
    def __init__(self, report: Report) -> None:
        self.report = report


class FlowThread:
    def __init__(
        self, execution: Execution, settings: dict[str, Any], dead_flow_runs: list[str], baseline: "Baseline | None"
    ) -> None:
        from evalstack.flows.flow import Evaluation

        self.execution, self.baseline = execution, baseline
        self.settings, self.dead_flow_runs = settings, dead_flow_runs
        self.evaluation = Evaluation(execution, self._conclude)
        self.loop = asyncio.new_event_loop()
        self.ended: Future[None] = Future()
        self.concluding = threading.Lock()
        self.concluded: Report | None = None

    def report(self, prefect: orchestrator.Orchestrator) -> Report:
        try:
            threading.Thread(target=copy_context().run, args=[self._run], name="flow", daemon=True).start()
            # NumPy is imported while the flow waits for its server.
            threading.Thread(target=import_module, args=["evalstack.reports.summary"], daemon=True).start()
            while not wait([self.ended], _POLL_SECONDS).done:
                if self.concluded and prefect.has_lost_its_server():
                    break  # its client would go on trying for minutes
            return self._conclude()
        except KeyboardInterrupt:
            self.execution.stop(INTERRUPTED)
            with suppress(RuntimeError, TimeoutError, KeyboardInterrupt):
                self.loop.call_soon_threadsafe(self.execution.interrupt)
                self.ended.result(_GRACE_SECONDS)
            raise Interrupted(self._conclude()) from None

    def _run(self) -> None:
        try:
            with orchestrator.applied(self.settings), asyncio.Runner(loop_factory=lambda: self.loop) as runner:
                orchestrator.mark_crashed(self.dead_flow_runs)
                runner.run(self.evaluation.as_flow())
                orchestrator.send_remaining_events(0.3 if self.execution.interruption.is_set() else 10)
        except BaseException as error:  # once the scores are in, Prefect's trouble takes nothing from them
            self.execution.stop(f"Prefect failed. {secrets.scrub(describe(error))}")
        finally:
            self.ended.set_result(None)

    def _conclude(self) -> Report:
        from evalstack.reports.summary import Ending, conclude

        execution, early = self.execution, self.execution.early
        with self.concluding:
            if self.concluded is None:
                execution.lanes.close()
                if early and early.is_decided and not execution.stopped:
                    early.skip_the_rest(execution.store, execution.run.number, execution.step_ids)
                size = max(sum(tally.done for tally in execution.tallies.values()), len(execution.plan.stack.dataset))
                has_time = execution.stopped != INTERRUPTED or size <= _QUICK_SCORES
                ending = Ending(execution.stopped, self.baseline, early.verdicts() if early else {}, has_time)
                self.concluded = conclude(execution.store, execution.run.number, execution.plan.stack.spec, ending)
            return self.concluded
