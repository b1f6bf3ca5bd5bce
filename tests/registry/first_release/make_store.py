"""Has release 0.1.0 make `store.sql.gz` and `printed.json.gz`, which lie beside this file.

git archive --prefix=old/ 99add41 | tar -x -C "$TMPDIR"
PYTHONPATH="$TMPDIR/old/src:tests" python tests/registry/first_release/make_store.py
"""

import csv
import gzip
import json
import os
import socket
import sqlite3
import tempfile
from contextlib import closing, redirect_stdout
from contextvars import copy_context
from io import BytesIO, TextIOWrapper
from pathlib import Path

from support import first_release as project
from support.provider import KEY, Provider
from support.workspace import Workspace

from evalstack.cli.app import invoke


def cli(command):
    with redirect_stdout(TextIOWrapper(BytesIO(), write_through=True)) as out:
        assert invoke([*command.split(), "--json"]) in (0, 1, 3), out.buffer.getvalue()
    return json.loads(out.buffer.getvalue())


def label_the_queue():
    cli("review export latest -o sheet.csv")
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as sheet:
        rows = list(csv.DictReader(sheet))
    with Path("sheet.csv").open("w", newline="") as sheet:
        writer = csv.DictWriter(sheet, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": "5"} for row in rows if row["metric"] == "right")
    cli("review import sheet.csv --rater first")


def fill(ws):
    from evalstack.flows.orchestrator import Orchestrator, applied

    from evalstack.flows.recurring import recurring

    with Orchestrator() as prefect, applied(prefect.connect()):
        copy_context().run(recurring, str(ws.folder / "often.yaml"), ws.store, return_state=True)
    ws.sql("UPDATE runs SET started_at = datetime(started_at, '-2 days')")
    cli("prune --older-than 1d")
    first = cli("run recorded.yaml")["run"]
    label_the_queue()
    cli("calibrate recorded.yaml")
    second = cli(f"run recorded.yaml --baseline {first}")["run"]
    live = cli("run live.yaml")["run"]
    commands = ["runs", "judges right", f"compare {first} {second}", f"compare {live}:bot {live}:code"]
    commands += [f"show {run}" for (run,) in ws.sql("SELECT id FROM runs WHERE kind = 'run'")]
    commands += [f"audit {score}" for (score,) in ws.sql("SELECT id FROM scores")]
    return {command: cli(command) for command in commands}


def keep(name, text, folder):
    neutral = text.replace(str(folder), "/project").replace(f'"{socket.gethostname()}', '"host')
    (project.KEPT / name).write_bytes(gzip.compress(neutral.encode(), mtime=0))


def main(folder):
    os.environ.update(EVALSTACK_HOME=f"{folder}/home", EVALSTACK_STORE=f"sqlite:///{folder}/store.db", LOOPBACK_KEY=KEY)
    os.chdir(folder)
    from evalstack.flows.server import all_servers

    ws = Workspace(folder, os.environ["EVALSTACK_STORE"], None)
    with Provider(project.PORT) as provider:
        provider.answer = project.answer
        project.write_project(ws, provider)
        try:
            keep("printed.json.gz", json.dumps(fill(ws)), folder)
        finally:
            for server in all_servers():
                server.stop()
    with closing(sqlite3.connect(folder / "store.db")) as store:
        keep("store.sql.gz", "\n".join(store.iterdump()), folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
