"""A scratch folder in which whole processes are timed."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

EVALSTACK = str(Path(sys.executable).with_name("evalstack"))
LEXICAL = ["exact_match", {"rouge": {"id": "rouge1", "variant": "rouge1"}}, {"rouge": {"id": "rougeL"}}, "bleu"]
CRITERIA = "The summary is coherent and stays on one story."


@dataclass
class Timing:
    seconds: float
    megabytes: float  # the peak of the process, its children and the launchers' forks
    out: str
    cpu_seconds: float  # of the same processes, as last seen

    @property
    def results(self):
        return {result["metric"]: result for result in json.loads(self.out)["results"]}


class Bench:
    def __init__(self, folder, home, endpoint):
        self.folder, self.home, self.endpoint = folder, Path(home), endpoint
        self.env = {
            name: value for name, value in os.environ.items() if name != "CI" and not name.startswith("PREFECT_")
        }
        self.env |= {"EVALSTACK_HOME": str(home), "EVALSTACK_STORE": str(folder / "store.db"), "DO_NOT_TRACK": "1"}

    def data(self, cases, name="cases.jsonl"):
        with (self.folder / name).open("w") as file:
            file.writelines(json.dumps(case) + "\n" for case in cases)

    def spec(self, **sections):
        (self.folder / "spec.yaml").write_text(json.dumps({"name": "bench", "dataset": "cases.jsonl", **sections}))

    def judging(self, **options):
        grader = {"model": "openai/gpt-4o-mini", "api_base": f"{self.endpoint.url}/evalstack/v1", "api_key": "mock"}
        return {
            "models": {"grader": grader | {"concurrency": 64}},
            "judge_model": "grader",
            "judge": [{"rubric": {"criteria": CRITERIA, **options}}],
        }

    def forget(self):
        for file in self.folder.glob("store.db*"):
            file.unlink()

    def run(self, *options):
        return self.cli("run", "spec.yaml", "--json", *options)

    def first_runs(self, times=3, *, cold=False):
        """The median of runs on a new store."""

        def once():
            self.forget()
            if cold:
                self.cli("server", "stop")
            return self.run()

        return median(once, times)

    def cli(self, *arguments):
        return self.timed(EVALSTACK, *arguments)

    def python(self, code):
        return self.timed(sys.executable, "-c", code)

    def await_launchers(self):
        """Until they have done their imports, commands do their own."""
        while self.env.get("EVALSTACK_LAUNCHER") != "off" and len(list(self.home.glob("*/*.socket"))) < 2:
            time.sleep(0.1)

    def _launchers(self):
        return [
            each
            for each in psutil.process_iter(["cmdline", "cwd"])
            if "evalstack.launcher.resident" in (each.info["cmdline"] or ())
            and Path(each.info["cwd"] or "").is_relative_to(self.home)
        ]

    def timed(self, *command, env=None, codes=(0, 1)):
        peak, cpu, done, launchers = [0], {}, threading.Event(), self._launchers()
        started = time.perf_counter()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = psutil.Popen(list(map(str, command)), cwd=self.folder, env=self.env | (env or {}), text=True, **pipes)

        def watch():
            while not done.wait(0.2):
                with suppress(psutil.Error):
                    forks = (each for parent in (process, *launchers) for each in parent.children(recursive=True))
                    family = (process, *forks)
                    peak.append(sum(each.memory_full_info().pss for each in family))  # shared pages count once
                    cpu.update({each.pid: sum(each.cpu_times()[:2]) for each in family})

        threading.Thread(target=watch, daemon=True).start()
        out, err = process.communicate()
        seconds = time.perf_counter() - started
        done.set()
        if process.returncode not in codes or "Traceback" in err:
            raise RuntimeError(f"{command} ended with {process.returncode}: {err[-2000:]}{out[-500:]}")
        return Timing(seconds, max(peak) / 1e6, out, sum(cpu.values()))


def median(measure, times=3):
    return sorted((measure() for _ in range(times)), key=lambda timing: timing.seconds)[times // 2]


def line(what, seconds, against=None, baseline=None, note=""):
    ratio = f"{seconds / baseline:.2f}x {against} ({baseline:.2f} s)" if baseline else ""
    print(f"| {what} | {seconds:.2f} s | {ratio} | {note} |", flush=True)
