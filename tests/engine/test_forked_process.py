"""Forks are made only by a process that has one thread, so each test runs a program of its own."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")

CALLS = """
import fcntl, os, sys, threading
from evalstack.core.process.startup import own_this_process
from evalstack.engine.workers.forked_process import ForkedProcess, can_fork

print(can_fork())
own_this_process()
print(can_fork())
lock = open(sys.argv[1], "w")
fcntl.flock(lock, fcntl.LOCK_EX)
first, second = ForkedProcess(int), ForkedProcess(int)
print(len({os.getpid(), first.submit(os.getpid).result(), second.submit(os.getpid).result()}), can_fork())
lock.close()
fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX | fcntl.LOCK_NB)
print(type(first.submit(int, "x").exception()).__name__, first.submit(int, "11", base=2).result())
print(first.submit(os._exit, 1).exception(), flush=True)
first.shutdown()
os.kill(os.getpid(), 9)
"""

RUN = """
import os, sys
from pathlib import Path
from evalstack.core.process.startup import own_this_process
from evalstack.engine.workers import executors
from evalstack.engine.evaluation import Evaluation, RunSettings
from evalstack.registry.connection.store import Store
from evalstack.specs.loader import load
import asyncio, multiprocessing, psutil

own_this_process()
os.sched_getaffinity = lambda _: {0, 1}
with Evaluation(Store.open(sys.argv[2]), load(Path(sys.argv[1])), RunSettings()) as evaluation:
    print([type(child).__name__ for child in multiprocessing.active_children()].count("ForkProcess"))
    asyncio.run(evaluation.start().run())
    print([(result.value, result.scored) for result in evaluation.conclude().results], psutil.Process().children())
"""


def output_of(program, *arguments):
    """It returns only when the forks have ended too, since they hold its standard error."""
    ended = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=120, check=False
    )
    assert not ended.stderr
    return ended.stdout.splitlines()


def test_a_fork_holds_no_lock_passes_errors_on_and_ends_with_its_parent(tmp_path):
    killed = "A process that computes scores was killed, perhaps for lack of memory."
    assert output_of(CALLS, tmp_path / "lock") == ["False", "True", "3 False", "ValueError 3", killed]


@pytest.mark.both_stores
def test_built_in_metrics_are_computed_in_forks(ws):
    data = [{"input": f"{i} " * 50, "output": f"a{i}", "reference": f"a{i}" if i % 4 else "b"} for i in range(5000)]
    spec = ws.spec(data, objective=["exact_match", "rouge"])
    assert output_of(RUN, ws.folder / spec, ws.store) == ["2", "[(0.75, 5000), (0.75, 5000)] []"]
