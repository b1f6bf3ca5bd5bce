"""A folder with a store, used as people use one: through the command line and the Python interface."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pytest
from sqlalchemy import text

import evalstack
from evalstack.cli.app import invoke
from evalstack.registry.connection.store import Store

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "evalstack"]


def rows(n, wrong=()):
    return [
        {
            "id": f"c{i}",
            "input": f"Question {i}?",
            "output": "no" if i in wrong else f"reply-{i:05d}",
            "reference": f"reply-{i:05d}",
        }
        for i in range(n)
    ]


def questions(n):
    return [{name: value for name, value in row.items() if name != "output"} for row in rows(n)]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.03)
    return result


@dataclass
class Ended:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Workspace:
    def __init__(self, folder, store, capture):
        self.folder, self.store, self.capture, self.processes = folder, store, capture, []

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return path

    def spec(self, data, **sections):
        """`data` is rows, or the value of `dataset`; a mapping may hold its rows under `rows`."""
        data = {"rows": data} if isinstance(data, list) else data
        if isinstance(data, dict) and "rows" in data:
            self.write("cases.jsonl", "".join(json.dumps(row) + "\n" for row in data["rows"]).encode())
            data = {"path": "cases.jsonl"} | {key: value for key, value in data.items() if key != "rows"}
        return self.write("spec.yaml", json.dumps({"name": "test", "dataset": data, **sections}, indent=1).encode())

    def run(self, data=None, options=None, **sections):
        if data is not None:
            self.spec(data, **sections)
        self.last = evalstack.run("spec.yaml", **options or {})
        return self.last

    def scores(self, metric, column="value"):
        query = f"SELECT case_id, {column} FROM score_lineage WHERE run_id = :run AND metric = :metric"
        return dict(self.sql(query, run=self.last.run, metric=metric))

    def audit(self, metric, case):
        return evalstack.audit(self.scores(metric, "score_id")[case])

    def refusal(self, data=None, **sections):
        if data is not None:
            self.spec(data, **sections)
        with pytest.raises(evalstack.InvalidInput) as refused:
            evalstack.run("spec.yaml")
        return str(refused.value)

    def cli(self, *arguments, code=0):
        self.capture.readouterr()
        ended = Ended(invoke([str(argument) for argument in arguments]), *self.capture.readouterr())
        assert ended.code == code, ended.out + ended.err
        assert "Traceback" not in ended.err
        return ended

    def start(self, *arguments, command=COMMAND, env=None, **options):
        """As a process, in a group of its own."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        process = subprocess.Popen(
            [*command, *map(str, arguments)], env=os.environ | (env or {}), text=True, start_new_session=True, **streams
        )
        self.processes.append(process)
        return process

    def process(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=300)
        assert process.returncode == code, out + err
        assert "Traceback" not in err
        return Ended(code, out, err)

    def sql(self, query, **parameters):
        with closing(Store.open(self.store)) as store, store.writing() as connection:
            result = connection.execute(text(query), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None

    def everything_stored(self):
        """All text in the store and in the local server's folder."""
        from evalstack.registry.tables import metadata

        stored = [repr(self.sql(f"SELECT * FROM {table}")).encode() for table in metadata.tables]
        files = Path(os.environ["EVALSTACK_HOME"]).glob("*/*.*")
        return b"".join([*stored, *(file.read_bytes() for file in files if file.is_file())]).decode(errors="replace")
