"""The program of a job's process: it does the work that it is sent, and writes down how that ended."""

import os
import pickle
import signal
import sys
import threading
from pathlib import Path

from pydantic_core import to_jsonable_python

from evalstack.core.errors import describe
from evalstack.core.secrecy import secrets
from evalstack.services.runtime.environment import Environment
from evalstack.services.workbench.jobs import Job, Outcome

_POLL_SECONDS = 0.2


def main(job: Job) -> None:
    """Do the work that arrives on standard input, and end the process."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # an app in the background ignores it, as would we
    ended = threading.Event()
    try:
        work, store_url, parent = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_interrupt_on_request, args=(job, parent, ended), daemon=True).start()
        result = work(Environment(store_url, on_start=lambda started: job.note("run", started.run)))
        outcome = Outcome(result=to_jsonable_python(result, fallback=str))
    except KeyboardInterrupt:
        outcome = Outcome(error="It was cancelled. What it had computed is kept.")
    except Exception as error:
        outcome = Outcome(error=secrets.scrub(describe(error)))
    ended.set()
    job.note("outcome", outcome.model_dump_json())
    os._exit(0)  # all is stored by now, and a cancelled run may have left threads waiting


def _interrupt_on_request(job: Job, parent: int | None, ended: threading.Event) -> None:
    while not ended.wait(_POLL_SECONDS):
        if job.is_cancelled or parent not in (None, os.getppid()):
            os.kill(os.getpid(), signal.SIGINT)
            return


if __name__ == "__main__":
    main(Job(Path(sys.argv[1])))
