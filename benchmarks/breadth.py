"""Every reader, computed metric and command, each against the cheapest of its kind in the same run."""

import json

import pandas as pd

import texts
from bench import LEXICAL, line

_CASES = 10_000
_SCHEMA = {"type": "object", "required": ["total", "items"], "properties": {"total": {"type": "number"}}}


def readers(bench):
    frame, folder = pd.DataFrame(texts.summaries(_CASES)), bench.folder
    writers = {
        "jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        "jsonl.gz": lambda path: frame.to_json(path, orient="records", lines=True),
        "json": lambda path: frame.to_json(path, orient="records"),
        "csv": lambda path: frame.to_csv(path, index=False),
        "parquet": frame.to_parquet,
        "xlsx": lambda path: frame.to_excel(path, index=False),
        "yaml": lambda path: path.write_text("".join(map(_as_yaml, frame.to_dict("records")))),
    }
    seconds = {}
    for ending, write in writers.items():
        write(folder / f"cases.{ending}")
        bench.spec(dataset=f"cases.{ending}", objective=["exact_match"])
        seconds[ending] = bench.cli("check", "spec.yaml").seconds
        line(f"`check`, {_CASES:,} cases in .{ending}", seconds[ending], ".jsonl", seconds["jsonl"])


def _as_yaml(case):
    return "- " + "  ".join(f"{name}: {value}\n" for name, value in case.items())


def metrics(bench):
    on_text = ["exact_match", "token_f1", "edit_similarity", "numeric", "contains", "bleu", "chrf"]
    on_text += [{"regex": r"ko\w+ \w+\."}, {"length": {"max": 50}}, {"rouge": {"stem": True}}]
    on_text += [{"rouge": {"variant": variant}} for variant in ("rouge2", "rougeL", "rougeLsum")]
    work = [
        (texts.summaries, on_text),
        (texts.records, [{"json_schema": {"schema": _SCHEMA}}, "json_fields"]),
        (texts.labelled, ["classification", "retrieval", {"entities": {"fields": texts.ENTITY_FIELDS}}]),
    ]
    cheapest = None
    for cases, entries in work:
        bench.data(cases(_CASES))
        for entry in entries:
            bench.spec(objective=[entry])
            run = bench.first_runs(1)
            cheapest, signature = cheapest or run.seconds, json.loads(run.out)["results"][0]["signature"]
            line(f"`{signature}`, {_CASES:,} cases", run.seconds, "`exact_match`", cheapest)


def commands(bench):
    bench.data(texts.summaries(_CASES))
    bench.spec(objective=LEXICAL)
    first = bench.run().seconds
    exports = (f"export -o scores.{ending}" for ending in ("csv", "jsonl", "parquet", "xlsx"))
    reading = ("check spec.yaml", "runs", "show", "show --html run.html", "audit --case row-009999", *exports)
    for command in ("run spec.yaml", *reading, "compare previous latest", "prune --older-than 0s"):
        line(f"`{command}`, after a run of {_CASES:,} cases", bench.cli(*command.split()).seconds, "that run", first)
