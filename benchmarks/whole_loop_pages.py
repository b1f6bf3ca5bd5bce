"""The pages of the workbench and of review, at one size and at ten times that."""

import csv
import json
import random
import subprocess
import time
from contextlib import contextmanager
from statistics import median

import httpx
from growth import at_two_sizes
from whole_loop import ANY_ANSWER, JUDGE

import texts
from bench import EVALSTACK, Timing


@contextmanager
def _app(bench):
    """A client of the running app, with the edit token and a rater's name."""
    command = [EVALSTACK, "ui", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=bench.folder, env=bench.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            addresses = json.loads("".join(next(server.stdout) for _ in range(4)))
            url = addresses["url"].rstrip("/")
            with httpx.Client(base_url=url, headers={"Origin": url}, timeout=120, follow_redirects=True) as client:
                client.headers["Authorization"] = f"Bearer {httpx.URL(addresses['edit_url']).params['token']}"
                client.cookies["evalstack_rater"] = "first"
                yield client
        finally:
            server.terminate()


def _timed(send, *arguments, **options):
    """The median of three requests, which leaves out the imports that the first one causes."""

    def once():
        started = time.perf_counter()
        send(*arguments, **options).raise_for_status()
        return time.perf_counter() - started

    return Timing(median(once() for _ in range(3)), 0, "", 0)


def _run(bench, cases, *options, **sections):
    bench.data(cases)
    bench.spec(**sections)
    return json.loads(bench.run(*options).out)["run"]


def _label_half_of_the_queue(bench, sheet):
    bench.cli("review", "export", "latest", "-o", sheet)
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    rng = random.Random(0)
    with sheet.open("w", newline="") as file:
        labels = [(row["item"], rng.randrange(2)) for row in rows[: len(rows) // 2]]
        csv.writer(file).writerows([("item", "label"), *labels])
    return bench.timed(EVALSTACK, "review", "import", sheet, "--rater", "first", codes=(0,))


@at_two_sizes
def editing(bench, n):
    (bench.folder / "specs").mkdir(exist_ok=True)
    bench.data(texts.summaries(2000 * n))
    spec = {"name": "edited", "dataset": "../cases.jsonl", "judge_model": "judge", "judge": [JUDGE]}
    (bench.folder / "specs" / "edited.yaml").write_text(json.dumps(spec))
    inline = spec | {"dataset": {"cases": list(texts.summaries(50 * n))}}
    with _app(bench) as app:
        for what, typed in (("cases in the data", spec), ("length of the spec", inline)):
            form = {"file": "specs/edited.yaml", "text": json.dumps(typed, indent=2)}
            yield f"{what}, the editor's check", _timed(app.post, "/workbench/check", data=form)

        def upload(name, content):
            source = app.put("/workbench/uploads", params={"name": name}, content=content).raise_for_status().json()
            return app.get("/workbench/new/questions", params={"source": source})

        yield "cases, an upload", _timed(upload, "cases.jsonl", (bench.folder / "cases.jsonl").read_bytes())
        yield "length of a document, an upload", _timed(upload, "book.md", texts.document(1000 * n).encode())


@at_two_sizes
def reading_and_reviewing(bench, n):
    chats = (chat | {"output": chat["messages"][-1]["content"]} for chat in texts.chats(1, 100 * n))
    dialogue = _run(bench, chats, objective=ANY_ANSWER)
    sections = {"judge_model": "judge", "judge": [JUDGE], "human": {"sample": 1}}
    run = _run(bench, texts.summaries(400 * n), "--batch", gates=[{"metric": "rubric", "min": 0.9}], **sections)
    yield "labels, `review import`", _label_half_of_the_queue(bench, bench.folder / f"sheet-{n}.csv")
    with _app(bench) as app:
        yield "turns, a dialogue's page", _timed(app.get, f"/runs/{dialogue}/cases/0")
        yield "failures and labels, a run's page", _timed(app.get, f"/runs/{run}")
        yield "failures, their kinds on that page", _timed(app.get, f"/runs/{run}/kinds")
        yield "queue, the list of queues", _timed(app.get, "/review")
        yield "queue, its page", _timed(app.get, f"/runs/{run}/review")
        yield "queue, one's own labels", _timed(app.get, f"/runs/{run}/review/labels")
        case = app.post(f"/runs/{run}/review/rater", data={"rater": "first"}).url
        yield "queue, a label and the next case", _timed(app.post, case, data={"rater": "first", "label": "1"})
