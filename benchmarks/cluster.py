"""Runs on Dask's workers. They need the empty PostgreSQL database that BENCH_POSTGRES names."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import texts
from bench import line

WAITING = """
import time


def waits(output):
    time.sleep(0.05)
    return 1
"""
_DASK = [sys.executable, "-m", "dask"]
_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def dask_workers(bench, most=16, total=4800):
    """The metric only waits, so the machine's cores do not limit it."""
    if not (store := os.environ.get("BENCH_POSTGRES")):
        return
    (bench.folder / "tasks").mkdir()
    (bench.folder / "tasks" / "waiting.py").write_text(WAITING)
    bench.spec(objective=["waits"])
    seconds = {}
    for workers in (most, 1):
        with _cluster(bench, workers) as address:
            for cases in (20 * workers, total):  # the first run has the workers do their imports
                bench.data(texts.summaries(cases))
                seconds[workers] = bench.run("--runner", address, "--store", store, "--fresh").seconds
    note = f"{seconds[1] / seconds[most]:.1f}x as fast"
    line(f"{total:,} cases of 50 ms on {most} Dask workers", seconds[most], "one worker", seconds[1], note)


@contextmanager
def _cluster(bench, workers):
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    address = f"tcp://127.0.0.1:{port}"
    worker = [*_DASK, "worker", address, *_ON_LOOPBACK, "--no-nanny", "--nthreads", "1"]
    with ExitStack() as running:
        for command in ([*_DASK, "scheduler", *_ON_LOOPBACK, "--port", port], *[worker] * workers):
            process = running.enter_context(
                subprocess.Popen(command, cwd=bench.folder, env=bench.env, stderr=subprocess.DEVNULL)
            )
            running.callback(process.send_signal, signal.SIGKILL)
        with Client(address, timeout=120) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address
