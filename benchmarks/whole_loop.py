"""Each part of the loop from documents to erasure, at one size and at ten times that, by command and from Python."""

import json
import random
import sys

import loop_provider
from growth import at_two_sizes
from PIL import Image

import texts
from bench import CRITERIA, EVALSTACK, Timing

JUDGE = {"rubric": {"criteria": CRITERIA, "scale": "binary"}}
ANY_ANSWER = [{"length": {"min": 1}}]
IN_A_NOTEBOOK = """
import time, evalstack, pandas
frame = pandas.read_json("cases.jsonl", lines=True).rename(columns={"output": "draft"})
def bot(draft): return draft
def is_short(output): return len(output) < 340
spec = {"name": "notebook", "objective": ["exact_match", is_short]}
evalstack.run(spec, data=frame.head(), target=bot).to_frame()
started = time.perf_counter()
run = evalstack.run(spec, data=frame, target=bot)
ran = time.perf_counter()
assert run.status == "passed" and len(run.to_frame()) == 2 * len(frame)
print(ran - started, time.perf_counter() - ran)
"""
TOOL = '''
def add_to_basket(item: str, state: dict) -> str:
    """Put an item in the basket."""
    state[item] = 1
    return f"The basket holds {item}."
'''


def _done(bench, *arguments):
    """Only a command that has done its work is worth timing, so any exit code but 0 ends the benchmark."""
    return bench.timed(EVALSTACK, *arguments, "--json", codes=(0,))


def _first_run(bench, cases, *options, **sections):
    bench.forget()
    bench.data(cases)
    bench.spec(judge_model="judge", **sections)
    return _done(bench, "run", "spec.yaml", *options)


@at_two_sizes
def generating(bench, n):
    (folder := bench.folder / f"documents-{n}").mkdir()
    for number in range(200 * n):
        (folder / f"{number}.md").write_text(texts.document(20, seed=number))
    options = "-n", 100 * n, "--model", "writer", "-o", f"generated-{n}.jsonl"
    yield "documents and cases, `generate`", _done(bench, "generate", folder, *options)
    (book := bench.folder / "book.md").write_text(texts.document(2000 * n))
    options = "-n", 20, "--model", "writer", "-o", f"from-book-{n}.jsonl"
    yield "length of a document, `generate`", _done(bench, "generate", book, *options)


@at_two_sizes
def after_a_run(bench, n):
    """All that is done with a run of which the judge failed half."""
    cases = [case | {"customer": f"c-{at % (50 * n)}"} for at, case in enumerate(texts.summaries(500 * n))]
    dataset = {"path": "cases.jsonl", "slices": "customer"}
    yield "requests, `run --batch`", _first_run(bench, cases, "--batch", dataset=dataset, judge=[JUDGE])
    keep = "cases", "add", "latest", "--where", "rubric < 1", "--to", f"regressions-{n}.jsonl"
    commands = {
        "failures, `failures`": ("failures", "latest", "--embeddings", "none"),
        "failures, `cases add`": keep,
        "failures, `cases add` again": keep,
        "failures, `failures --model`": ("failures", "latest", "--model", "judge"),
        "judged cases, `verify`": ("verify",),
        "judged cases, `audit --replay`": ("audit", 1, "--replay"),
        "judged cases, `erase --where`": ("erase", "--where", "customer == 'c-7'", "--yes"),
        "judged cases, `erase --text`": ("erase", "--text", "row-000042", "--yes"),
        "judged cases, `prune`": ("prune", "--older-than", "1s"),
    }
    for what, command in commands.items():
        yield what, _done(bench, *command)


@at_two_sizes
def many_runs(bench, n):
    bench.data(texts.summaries(50))
    bench.spec(objective=["exact_match", "token_f1"])
    bench.python(f"import evalstack\nfor _ in range({10 * n}): evalstack.run('spec.yaml')")
    yield "runs, `verify`", _done(bench, "verify")
    yield "runs, `erase`", _done(bench, "erase", "--text", "row-000042", "--yes")
    yield "runs, `prune`", _done(bench, "prune", "--older-than", "1s")
    yield "runs, `verify` after both", _done(bench, "verify")


@at_two_sizes
def tuning(bench, n):
    rng = random.Random(0)
    labelled = enumerate(texts.summaries(150 * n))
    bench.data(case | {"person": (at + 1 + (rng.random() < 0.2)) % 2} for at, case in labelled)
    bench.spec(judge_model="judge", judge=[JUDGE], human={"labels": {"rubric": "person"}})
    yield "labels, `tune`", _done(bench, "tune", "spec.yaml", "--rounds", 1)
    yield "labels, `tune` from Python, again", bench.python("import evalstack; evalstack.tune('spec.yaml', rounds=1)")


@at_two_sizes
def screening(bench, n):
    summaries = enumerate(texts.summaries(2000 * n))
    cases = (case | {"output": case["reference"]} if at % 2 == 0 else case for at, case in summaries)
    judge = {"rubric": JUDGE["rubric"] | {"screen": ["token_f1"]}}
    budget = {"calls": 2000 * n}
    yield "screened cases", _first_run(bench, cases, objective=["token_f1"], judge=[judge], budget=budget)


@at_two_sizes
def talking(bench, n):
    """Each request repeats the turns before it, so ten times the turns are a hundred times the text."""

    def goals(count):
        return ({"goal": case["reference"]} for case in texts.summaries(count))

    def simulated(turns):
        user = {"model": "speaker", "goal": "{{ goal }}"}
        return {"targets": {"bot": "speaker"}, "conversation": {"user": user, "max_turns": turns}}

    yield "conversations", _first_run(bench, goals(20 * n), objective=ANY_ANSWER, **simulated(5))
    yield "turns", _first_run(bench, goals(10), objective=ANY_ANSWER, **simulated(10 * n))
    by_turn = {"rubric": JUDGE["rubric"] | {"over": "turns"}}
    yield "logged turns, each judged", _first_run(bench, texts.chats(10, 10 * n), judge=[by_turn])


@at_two_sizes
def using_tools(bench, n):
    (bench.folder / "tasks").mkdir(exist_ok=True)
    (bench.folder / "tasks" / "shop.py").write_text(TOOL)
    for what, count, steps in (("agents with tools", 40 * n, 5), ("steps of an agent", 10, 10 * n)):
        bot = {"model": "speaker", "tools": [{"python": "shop.add_to_basket"}], "max_steps": steps}
        cases = ({"input": case["reference"]} for case in texts.summaries(count))
        yield what, _first_run(bench, cases, targets={"bot": bot}, agent=["tool_validity"])


@at_two_sizes
def streaming(bench, n):
    for what, count, events in (("streams", 100 * n, 200), ("events in a stream", 10, 2000 * n)):
        bot = {"http": {"url": f"{loop_provider.url()}/stream/{events}", "concurrency": 64}}
        yield what, _first_run(bench, texts.summaries(count), targets={"bot": bot}, objective=ANY_ANSWER)


@at_two_sizes
def showing_images(bench, n):
    def with_images(count, height):
        for at, case in enumerate(texts.summaries(count)):
            noise = random.Random(at).randbytes(500 * height)
            Image.frombytes("L", (500, height), noise).save(bench.folder / f"{at}.png", compress_level=0)
            yield case | {"images": [f"{at}.png"]}

    yield "images", _first_run(bench, with_images(50 * n, 200), judge=[JUDGE])
    yield "size of the images", _first_run(bench, with_images(10, 2000 * n), judge=[JUDGE])


@at_two_sizes
def reading_traces(bench, n):
    sections = {"dataset": {"traces": "cases.jsonl"}, "objective": ANY_ANSWER}
    yield "traces", _first_run(bench, texts.spans(500 * n, 3), **sections)
    yield "spans in a trace", _first_run(bench, texts.spans(10, 150 * n), **sections)


@at_two_sizes
def from_python(bench, n):
    bench.data(texts.summaries(2000 * n))
    program = bench.timed(sys.executable, "-c", IN_A_NOTEBOOK, codes=(0,))
    for what, seconds in zip(("`run` with functions", "`to_frame`"), program.out.split(), strict=True):
        yield f"rows of a DataFrame, {what}", Timing(float(seconds), program.megabytes, "", program.cpu_seconds)


@at_two_sizes
def under_pytest(bench, n):
    bench.data(texts.summaries(200))
    (folder := bench.folder / f"suite-{n}").mkdir()
    for number in range(3 * n):
        spec = {"name": f"s{number}", "dataset": "../cases.jsonl", "objective": ["exact_match", "token_f1"]}
        gates = [{"metric": metric, "min": 0.05} for metric in spec["objective"]]
        (folder / f"s{number}.eval.yaml").write_text(json.dumps(spec | {"gates": gates}))
    yield "specs, under pytest", bench.timed(sys.executable, "-m", "pytest", "-q", folder, codes=(0,))
