"""Larger inputs, other shapes of input, and a store that has been in use for long."""

import json
import os
import sqlite3
import subprocess
import time
from contextlib import closing
from itertools import takewhile

import httpx
import psutil
from growth import tenfold_line

import texts
from bench import EVALSTACK, LEXICAL, line, median

CHECKS = ["exact_match", "token_f1", "edit_similarity", "numeric", "contains", "chrf"]


def nightly(bench):
    """Also on the empty PostgreSQL database that BENCH_POSTGRES names."""
    bench.data(texts.summaries(50_000))
    bench.spec(objective=LEXICAL, **bench.judging(sample=0.02))
    for name, store in (("SQLite", "store.db"), ("PostgreSQL", os.environ.get("BENCH_POSTGRES"))):
        if store:
            run = bench.run("--store", store)
            line(f"50,000 cases, four metrics, 2% judged, {name}", run.seconds, note=f"{run.megabytes:.0f} MB")


def tenfold(bench):
    """Each shape at a size, and at ten times that."""
    shapes = {
        "cases": lambda n: (texts.summaries(4000 * n), {}, LEXICAL),
        "words in an answer": lambda n: (texts.summaries(300, words=300 * n), {}, LEXICAL),
        "Cyrillic cases": lambda n: (texts.summaries(1000 * n, script=texts.CYRILLIC), {}, CHECKS),
        "metrics": lambda n: (texts.summaries(2000), {}, [{"length": {"id": f"m{i}", "max": i}} for i in range(4 * n)]),
        "slices": lambda n: (
            (case | {"team": at % (50 * n)} for at, case in enumerate(texts.summaries(5000))),
            {"slices": "team"},
            LEXICAL,
        ),
    }
    for name, shape in shapes.items():
        runs = []
        for cases, options, metrics in map(shape, (1, 10)):
            bench.data(cases)
            bench.spec(dataset={"path": "cases.jsonl", **options}, objective=metrics)
            runs.append(bench.first_runs(1))
        tenfold_line(name, *runs)


def tenfold_calls(bench):
    """The provider answers at once, so that our own work shows."""
    service = {"url": f"{bench.endpoint.url}/service", "concurrency": 64}
    faithfulness = bench.judging() | {"judge": [], "rag": ["faithfulness"]}

    def targets(n):
        named = {f"t{i}": {"http": service} for i in range(2 * n)}
        return list(texts.summaries(500)), {"targets": named, "objective": LEXICAL}

    def contexts(n):
        filler = [case["reference"] for case in texts.summaries(20 * n)]
        return [case | {"contexts": case["contexts"] + filler} for case in texts.answers(200)], faithfulness

    for name, shape in {"targets": targets, "length of the contexts": contexts}.items():
        runs = []
        for cases, sections in map(shape, (1, 10)):
            bench.data(cases)
            bench.spec(**sections)
            bench.endpoint.reset(cases, latency=0)
            runs.append(bench.first_runs(1))
        tenfold_line(name, *runs)


def full_store(bench):
    def monitoring(seeds):
        def once():
            bench.data(texts.summaries(1000, seed=next(seeds)))
            return bench.run()

        bench.spec(name="monitoring", objective=LEXICAL)
        return median(once).seconds

    on_empty = monitoring(iter(range(10, 13)))
    bench.forget()
    bench.spec(objective=LEXICAL)
    for seed in (0, 1):
        bench.data(texts.summaries(50_000, seed=seed))
        run = json.loads(bench.run().out)["run"]
    _multiply(bench.folder / "store.db", 23)
    _pages(bench, run)
    line("1,000 new cases, 5 million scores stored", monitoring(iter(range(20, 23))), "an empty store", on_empty)


def _multiply(store, times):
    """Copies of the first run's steps and scores, under cache keys of their own, as earlier runs."""
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("PRAGMA cache_size=-1000000")

        def copy(table, where, **changed):
            names = [f'"{row[1]}"' for row in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(str(changed.get(name.strip('"'), name)) for name in names)
            database.execute(f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {table} WHERE {where}")

        for n in range(1, times + 1):
            copy("runs", "number = 1", number=-n, id=f"'{n}-' || id")
            copy("steps", "run = 1", run=-n, id=f"id + {100 * n}")
            copy("scores", "step <= 4", id="NULL", step=f"step + {100 * n}", key="randomblob(length(key))")


def _pages(bench, run):
    cases = f"/runs/{run}/cases"
    paths = {
        "specs": "/",
        "a spec": "/spec?name=bench",
        "a run": f"/runs/{run}",
        "cases": cases,
        "the last page of cases": f"{cases}?page=999",
        "a search": f"{cases}?q=row-049999",
        "a search that most cases match": f"{cases}?q=the",
        "cases by score": f"{cases}?step=8&order=lowest",
        "a case": f"{cases}/49999",
        "an audit": "/scores/300000",
        "judges": "/judges",
        "review": "/review",
        "compare": "/compare?a=previous&b=latest",
    }
    command = [EVALSTACK, "ui", "--port", "0", "--json"]
    with subprocess.Popen(command, env=bench.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            announced = json.loads("".join(takewhile(lambda text: text != "}\n", server.stdout)) + "}")
            with httpx.Client(base_url=announced["url"], timeout=60) as client:
                for name, path in paths.items():
                    cpu_before = sum(psutil.Process(server.pid).cpu_times()[:2])
                    first = _load(client, path)
                    cpu = sum(psutil.Process(server.pid).cpu_times()[:2]) - cpu_before
                    line(f"Page: {name}", first, note=f"{cpu:.2f} s of CPU; {_load(client, path):.2f} s again")
        finally:
            server.terminate()


def _load(client, path):
    started = time.perf_counter()
    client.get(path).raise_for_status()
    return time.perf_counter() - started
