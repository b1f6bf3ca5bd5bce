"""The program of the workbench's jobs, with runs that the engine walks by itself."""

import sys
from pathlib import Path

import pytest

from evalstack.services.workbench.job_process import main
from evalstack.services.workbench.jobs import Job
from support.engine import without_prefect

if __name__ == "__main__":
    without_prefect(pytest.MonkeyPatch())
    main(Job(Path(sys.argv[1])))
