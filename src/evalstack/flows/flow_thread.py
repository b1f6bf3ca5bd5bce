"""The flow has a thread and an event loop to itself: the caller's loop may be running, and signals stay ours."""

import asyncio
import threading
from contextlib import suppress
from contextvars import copy_context
from importlib import import_module
from typing import Any

from evalstack.core.errors import describe
from evalstack.core.secrecy import secrets
from evalstack.flows import prefect_api
from evalstack.flows.flow import RunFlow
from evalstack.reports.report import Report

_GRACE_SECONDS = 1.0  # of the two in which an interrupted run ends
_POLL_SECONDS = 0.1


class FlowThread:
    """Runs a flow in a thread of its own, while the caller waits for it or for an interruption."""

    def __init__(self, flow: RunFlow, api: prefect_api.PrefectApi, settings: dict[str, Any]) -> None:
        """`settings` are Prefect's own, for the flow's thread."""
        self.flow, self.api, self.settings = flow, api, settings
        self._ended = threading.Event()

    def report(self) -> Report:
        """Run the flow to its end. After Ctrl-C or a signal of Prefect's, the run is recorded as interrupted."""
        try:
            self._start_and_wait()
            return self.flow.evaluation.conclude()
        except BaseException as error:
            if not isinstance(error, Exception):
                self.flow.execution.interrupt()
                with suppress(KeyboardInterrupt):
                    self._ended.wait(_GRACE_SECONDS)
                self.flow.evaluation.conclude()
            raise

    def _start_and_wait(self) -> None:
        threading.Thread(target=copy_context().run, args=[self._run], name="flow", daemon=True).start()
        # NumPy is imported while the flow waits for its server.
        threading.Thread(target=import_module, args=["evalstack.reports.summary"], daemon=True).start()
        while not self._ended.wait(_POLL_SECONDS):
            if self.flow.execution.is_interrupted:
                self._ended.wait(_GRACE_SECONDS)
                return
            if self.flow.evaluation.report and self.api.has_lost_its_server():
                return  # its client would go on trying for minutes

    def _run(self) -> None:
        try:
            with prefect_api.applied(self.settings):
                prefect_api.mark_crashed(run.flow_run for run in self.flow.evaluation.crashed_runs if run.flow_run)
                asyncio.run(self.flow.run())
                prefect_api.send_remaining_events(0.3 if self.flow.execution.is_interrupted else 10)
        except BaseException as error:  # once the scores are in, Prefect's trouble takes nothing from them
            self.flow.execution.stop(f"Prefect failed. {secrets.scrub(describe(error))}")
        finally:
            self._ended.set()
