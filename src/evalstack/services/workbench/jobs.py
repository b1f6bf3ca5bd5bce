"""Work in a process of its own, which outlives the page and the app. Its state is in a folder that any app can read."""

import os
import pickle
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import JsonValue, TypeAdapter

from evalstack.core.disk.files import locked, replacing
from evalstack.core.errors import EvalstackError, invalid
from evalstack.core.process.home import home_folder
from evalstack.core.records import JsonRecord
from evalstack.core.versions import digest
from evalstack.registry.run_data import runs
from evalstack.registry.types import now
from evalstack.services.runtime.environment import Environment
from evalstack.services.workbench.environment import for_a_process

T = TypeVar("T")
JobKind = Literal["run", "generate", "tune", "failures", "calibrate"]

_KEPT = timedelta(days=1)
_PROGRAM = "evalstack.services.workbench.job_process"
_probing = threading.Lock()  # one thread's look at a lock must not pass for the job with another


class About(JsonRecord):
    """What a job is, as its starter says it. While one is at work, no second that is alike in all of this starts."""

    kind: JobKind
    title: str
    subject: str = ""  # the file or the run that it works on
    metric: str = ""
    models: str = ""
    request: str = ""  # a hash of its options and of the files that it reads


class Outcome(JsonRecord):
    """How a job ended."""

    result: JsonValue = None
    error: str | None = None


@dataclass(frozen=True)
class Job:
    """A job's folder."""

    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def about(self) -> About:
        return About.model_validate_json((self.folder / "about").read_bytes())

    @property
    def started_at(self) -> datetime:
        return datetime.fromtimestamp((self.folder / "about").stat().st_mtime, now().tzinfo)

    @property
    def run(self) -> str | None:
        """The id of the last run that it began."""
        return (self.folder / "run").read_text() if (self.folder / "run").exists() else None

    @property
    def outcome(self) -> Outcome | None:
        """None while it is at work."""
        with _probing, locked(self.folder / "lock", wait=False) as is_gone:
            if (self.folder / "outcome").exists():
                return Outcome.model_validate_json((self.folder / "outcome").read_bytes())
            return Outcome(error="Its process ended without a result. It may have been killed.") if is_gone else None

    def result(self, kind: type[T]) -> T:
        """Of a job that has ended. Raises EvalstackError where it failed."""
        outcome = self.outcome or Outcome(error="It has not ended.")
        if outcome.error:
            raise EvalstackError(outcome.error)
        return TypeAdapter(kind).validate_python(outcome.result)

    @property
    def is_cancelled(self) -> bool:
        return (self.folder / "cancel").exists()

    def cancel(self) -> None:
        """Its process then stops as on Ctrl-C."""
        self.note("cancel", "")

    def note(self, name: Literal["about", "run", "outcome", "cancel"], text: str) -> None:
        with replacing(self.folder / name) as file:
            file.write(text.encode())


@dataclass(frozen=True)
class Jobs:
    """The jobs of one workspace and store."""

    root: Path
    store_url: str

    @property
    def folder(self) -> Path:
        folder = _folder_of_store(self.store_url) / _short_hash(str(self.root))
        Path(home_folder()).mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder

    def all(self) -> list[Job]:
        """Newest first. Those that ended over a day ago are removed."""
        found = []
        for job in (Job(file.parent) for file in self.folder.glob("*/about")):
            with suppress(FileNotFoundError):  # another request has just removed it
                if (started_at := job.started_at) < now() - _KEPT and job.outcome and not _ended_lately(job):
                    shutil.rmtree(job.folder, ignore_errors=True)
                else:
                    found.append((started_at, job))
        return [job for _, job in sorted(found, key=lambda pair: pair[0], reverse=True)]

    def find(self, job_id: str) -> Job:
        if not (found := [job for job in self.all() if job.id == job_id]):
            raise invalid(job_id, "Nothing is known of this work. Its record is kept for a day.")
        return found[0]

    def start(self, about: About, work: Callable[[Environment], object]) -> Job:
        """`work` must be fit for pickling. A second click finds the first one's job."""
        with locked(self.folder / "lock"):
            twins = (job for job in self.all() if not job.outcome and job.about == about and not job.is_cancelled)
            return next(twins, None) or self.spawn(about, work)[0]

    def answer(self, work: Callable[[Environment], T], kind: type[T]) -> T:
        """Wait for short work, and keep nothing of it."""
        job, process = self.spawn(None, work)
        try:
            process.wait()
            return job.result(kind)
        finally:
            shutil.rmtree(job.folder, ignore_errors=True)

    def spawn(self, about: About | None, work: Callable[[Environment], object]) -> tuple[Job, subprocess.Popen[bytes]]:
        """Without `about` the job is listed nowhere, and it ends with this process."""
        job = Job(self.folder / runs.new_id())
        job.folder.mkdir()
        with locked(job.folder / "lock") as lock:  # the process inherits it, and holds it until it is gone
            assert lock
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", _PROGRAM, job.folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,  # the user's code may print secrets
                stderr=subprocess.DEVNULL,
                env=for_a_process(),
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        if about:
            job.note("about", about.model_dump_json())
        request = pickle.dumps((work, self.store_url, None if about else os.getpid()))
        threading.Thread(target=process.communicate, args=[request], daemon=True).start()
        return job, process


def forget_ended_jobs(store_url: str) -> None:
    """In every workspace that uses this store. A result or an error may quote cases."""
    for outcome in _folder_of_store(store_url).glob("*/*/outcome"):  # also of short work whose app was killed
        shutil.rmtree(outcome.parent, ignore_errors=True)


def _folder_of_store(store_url: str) -> Path:
    return Path(home_folder()) / "workbench" / _short_hash(store_url)


def _short_hash(text: str) -> str:
    return digest(text.encode()).hex()[:16]


def _ended_lately(job: Job) -> bool:
    outcome = job.folder / "outcome"
    return outcome.exists() and outcome.stat().st_mtime > (now() - _KEPT).timestamp()
