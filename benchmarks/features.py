"""Each feature against a baseline taken in the same run."""

import json

import texts
from bench import LEXICAL, line, median

FLOOR = """
import json
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU
rouge, bleu = RougeScorer(["rouge1", "rougeL"]), BLEU(effective_order=True)
for row in map(json.loads, open("cases.jsonl")):
    rouge.score(row["reference"], row["output"]), bleu.sentence_score(row["output"], [row["reference"]])
"""
ENCODE = """
import json
from sentence_transformers import SentenceTransformer
rows = list(map(json.loads, open("cases.jsonl")))
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
model.encode(list({r[k] for r in rows for k in ("output", "reference")}))
"""


def start_up(bench):
    bench.data(texts.summaries(20))
    bench.spec(objective=["exact_match", "rouge"])
    prefect = "importing Prefect", median(lambda: bench.python("from prefect import flow")).seconds
    line("20 cases, server warm", bench.first_runs(5).seconds, *prefect)
    line(
        "20 cases, from Python",
        median(lambda: bench.python("import evalstack; evalstack.run('spec.yaml', fresh=True)")).seconds,
        *prefect,
    )
    for command in (["--help"], ["check", "spec.yaml"], ["audit", "1"], ["show"]):
        line(f"`{command[0]}`", median(lambda command=command: bench.cli(*command)).seconds, *prefect)
    line("20 cases, server cold", bench.first_runs(cold=True).seconds, *prefect)


def million(bench):
    bench.data(texts.summaries(10_000))
    floor = 100 * bench.python(FLOOR).seconds
    bench.data(texts.summaries(1_000_000))
    bench.spec(objective=LEXICAL)
    run = bench.run()
    line(
        "A million cases, four metrics",
        run.seconds,
        "the reference packages, from 10,000",
        floor,
        f"{run.megabytes:.0f} MB",
    )


def embeddings(bench):
    bench.data(texts.summaries(1500, words=30))
    bench.spec(judge=["similarity"])
    line("`similarity`, 1,500 cases", bench.first_runs(1).seconds, "one `encode`", bench.python(ENCODE).seconds)


def pipeline(bench):
    bench.data(case | {"input": case["output"]} for case in texts.summaries(2000))
    bench.spec(**bench.judging())
    bench.endpoint.reset()
    alone = bench.first_runs(1).seconds
    line("2,000 judge calls, first to last", bench.endpoint.last - bench.endpoint.first, "their latency", 6.25)
    bench.spec(
        **bench.judging(), targets={"live": {"http": {"url": f"{bench.endpoint.url}/service", "concurrency": 64}}}
    )
    line("2,000 cases through a service, then the judge", bench.first_runs(1).seconds, "the judge alone", alone)


def conversations(bench, cases=500):
    bench.data({"turns": [f"row-{number:06}, turn {turn}" for turn in range(5)]} for number in range(cases))
    models = bench.judging()["models"]
    bench.spec(
        models=models, targets={"bot": "grader"}, conversation={"turns": "turns"}, objective=[{"length": {"min": 1}}]
    )
    run, endpoint = bench.first_runs(1), bench.endpoint
    line(
        f"{cases} conversations of five turns, first call to last",
        endpoint.last - endpoint.first,
        "their latency",
        5 * cases * endpoint.latency / 64,
        f"{endpoint.calls:,} calls; the whole run took {run.seconds:.1f} s, and {run.cpu_seconds:.1f} s of CPU",
    )


def agents(bench):
    bench.data(texts.trajectories(10_000))
    bench.spec(
        agent=["trajectory", "tool_selection", "tool_arguments", "efficiency", {"task_completion": {"field": "reward"}}]
    )
    parsing = bench.python("import json\nfor line in open('cases.jsonl'): json.loads(line)").seconds
    run = bench.run()
    line("10,000 trajectories, five agent metrics", run.seconds, "parsing the file", parsing, f"{run.megabytes:.0f} MB")


def comparison(bench):
    bench.spec(objective=LEXICAL)
    for seed in (0, 1):
        bench.data(texts.summaries(50_000, seed=seed))
        run = bench.run()
    line(
        "`compare`, two runs of 50,000 cases",
        bench.cli("compare", "previous", "latest").seconds,
        "one of the runs",
        run.seconds,
    )


def stopping_early(bench):
    bench.data(texts.summaries(50_000))
    bench.spec(**bench.judging(), gates=[{"metric": "rubric", "min": 0.9}], budget={"calls": 50_000})
    shares = []

    def once():
        bench.forget()
        bench.endpoint.reset(one_failure_in=20)
        run = bench.run("--stop-early")
        shares.append(f"{bench.endpoint.calls / 50_000:.1%} ({json.loads(run.out)['status']})")
        return run

    line(
        "`--stop-early`, 50,000 cases at 0.95",
        median(once).seconds,
        "the latency of all",
        50_000 * 0.2 / 64,
        f"judged {', '.join(shares)}",
    )
