"""Keeping the flows that were switched on served, for as long as the app runs. Each has a process of its own."""

import shutil
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from evalstack.core.disk.files import replacing
from evalstack.core.errors import InvalidInput
from evalstack.services.runtime.environment import Environment, Started
from evalstack.services.schedules import deploy
from evalstack.services.workbench.files import WorkspaceFiles
from evalstack.services.workbench.jobs import Job, Jobs

_POLL_SECONDS = 1
_RETRY_SECONDS = 30
_STOP_SECONDS = 20


@dataclass(frozen=True)
class Serving:
    """Whether this app runs a flow."""

    state: Literal["off", "starting", "on", "broken"]
    error: str | None = None


@dataclass(frozen=True)
class _Served:
    job: Job
    process: subprocess.Popen[bytes]
    version: str  # of the flow's file
    since: float

    def stop(self) -> None:
        self.job.cancel()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
        shutil.rmtree(self.job.folder, ignore_errors=True)


class Scheduler:
    """Serves the flows that are switched on.

    A flow spends money, and may be served elsewhere, so none runs here until a person switches it on.
    """

    def __init__(self, files: WorkspaceFiles, jobs: Jobs) -> None:
        self.files, self.jobs = files, jobs
        self._served: dict[str, _Served] = {}
        self._switching, self._closed = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_serving, name="scheduler", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    @property
    def switched_on(self) -> list[str]:
        file = self.jobs.folder / "flows"
        return file.read_text().splitlines() if file.exists() else []

    def switch(self, name: str, *, on: bool) -> None:
        self.files.path(name)
        with self._switching, replacing(self.jobs.folder / "flows") as file:
            file.write("\n".join([*(each for each in self.switched_on if each != name), *[name] * on]).encode())

    def serving(self, name: str) -> Serving:
        if name not in self.switched_on:
            return Serving("off")
        with suppress(FileNotFoundError):  # it is being started anew
            if (served := self._served.get(name)) and (outcome := served.job.outcome):
                return Serving("broken", outcome.error)
            if served and served.job.run:
                return Serving("on")
        return Serving("starting")

    def _keep_serving(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            with suppress(InvalidInput, OSError):  # a file that is being replaced is looked at again
                self._reconcile()
        for served in self._served.values():
            served.job.cancel()
        for served in self._served.values():
            served.stop()

    def _reconcile(self) -> None:
        wanted = {name: self._version(name) for name in self.switched_on if name in self.files.names("flows")}
        for name, served in list(self._served.items()):
            is_due_again = served.process.poll() is not None and time.monotonic() - served.since > _RETRY_SECONDS
            if wanted.get(name) != served.version or is_due_again:
                self._served.pop(name).stop()
        for name in wanted.keys() - self._served.keys():
            job, process = self.jobs.spawn(None, partial(_serve, self.files.path(name)))
            self._served[name] = _Served(job, process, wanted[name], time.monotonic())

    def _version(self, name: str) -> str:
        return self.files.path(name).read_bytes().hex()


def _serve(flow: Path, environment: Environment) -> None:
    def announce(serving: deploy.Serving) -> None:
        assert environment.on_start
        environment.on_start(Started(serving.flows[0].flow, list, serving.prefect_api))

    deploy.serve(deploy.check_flows([flow]), environment.store, announce)
