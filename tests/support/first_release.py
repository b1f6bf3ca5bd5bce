"""The project behind the store of release 0.1.0 that the tests keep, and that store on either database.

`tests/registry/first_release/make_store.py` imports this under 0.1.0, so evalstack is imported only where it is used.
"""

import gzip
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from support.claims import judge_claims
from support.provider import Http, failure, grade

KEPT = Path(__file__).parents[1] / "registry" / "first_release"
PORT = 20418  # a model's address is part of its version
CUSTOMER = "ada.quill@example.org"
REFUSED = "Question 5?"  # the provider does not let the judge `polite` see it


def answer(request):
    """As the service, as the target's model, and as each judge, which passes the odd cases."""
    if not request.path.endswith("/chat/completions"):
        return Http(200, {"output": f"Served {request.body.get('question')}"})
    prompt = request.prompt
    if '"claims"' in prompt:
        return judge_claims(request)
    number = int(re.search(r"Question (\d+)", prompt)[1])
    if prompt.startswith("Answer:"):
        return f"It is {number}." + f" Dear {CUSTOMER}." * (CUSTOMER in prompt)
    if "Polite" in prompt and REFUSED in prompt:
        return failure(400, "This input was flagged.", "content_filter")
    return grade(5 if number % 2 else 1, f"It is for {CUSTOMER}." if CUSTOMER in prompt else "Because.")


def write_project(ws, provider):
    """Three specs: recorded outputs with labels, three kinds of target, and a query with a recurring flow."""
    data = [
        {"id": f"c{i}", "input": f"Question {i}?", "output": f"It is {i}.", "reference": f"It is {i - i % 3}."}
        | {"contexts": [f"It is {i}." if i % 2 else "No."], "stars": 5 if i % 4 else 1}
        | {"customer": f"customer-{i // 2}", "language": ["en", "de"][i % 2]}
        for i in range(6)
    ]
    for row in data[:2]:
        row |= {"customer": CUSTOMER, "input": f"{row['input']} I am {CUSTOMER}."}
    ws.write("cases.jsonl", "".join(json.dumps(row) + "\n" for row in data).encode())
    ws.write("tasks/shop.py", "def answer(input):\n    return input.upper()\n")
    ws.write("tasks/checks.py", "def short(output):\n    return len(output) < 9\n")
    models = {"models": {"grader": provider.model(price={"input": 1, "output": 2})}, "judge_model": "grader"}
    right = {"rubric": {"id": "right", "criteria": "It is right."}}
    query = "SELECT :start AS id, 'Question 1?' AS input, 'It is 1.' AS output WHERE :start >= :start AND :start < :end"
    specs = {
        "recorded": {
            "dataset": {"path": "cases.jsonl", "cluster": "customer", "slices": ["language", "customer"]},
            "objective": ["exact_match", "bleu", "classification", "short"],
            "rag": ["faithfulness"],
            "judge": [right, {"rubric": {"id": "polite", "criteria": "Polite.", "when": "exact_match == 0"}}],
            "composite": {"overall": {"right": 2, "exact_match": 1}},
            "human": {"sample": 1, "labels": {"right": "stars"}},
            "gates": [{"metric": "exact_match", "min": 0.3}, {"metric": "right", "min": 0.9}],
        },
        "live": {
            "dataset": "cases.jsonl",
            "targets": {
                "bot": {"model": "grader", "prompt": "Answer: {{ input }}"},
                "code": {"python": "shop.answer"},
                "service": {
                    "http": {"url": f"{provider.url}/ask", "body": {"question": "{{ input }}"}},
                    "version": "1",
                },
            },
            "objective": ["token_f1"],
            "judge": [right],
        },
        "traffic": {
            "dataset": {"sql": {"url": "sqlite://", "time_as": "epoch", "query": query}},
            "objective": [{"length": {"min": 9}}],
            "gates": [{"metric": "length", "min": 1}],
        },
    }
    for name, spec in specs.items():
        ws.write(f"{name}.yaml", json.dumps({"name": name} | models | spec, indent=1).encode())
    ws.write(
        "often.yaml",
        json.dumps({"spec": "traffic.yaml", "interval": "1h", "notify": {"webhook": f"{provider.url}/hook"}}),
    )


def printed():
    """What 0.1.0 printed with `--json`, by command."""
    return json.loads(gzip.decompress((KEPT / "printed.json.gz").read_bytes()))


def restore(url):
    """Put the store at an address, still in the format of 0.1.0."""
    from evalstack.registry.connection.location import sqlite_file

    is_sqlite = url.startswith("sqlite")
    with closing(sqlite3.connect(sqlite_file(url)[0] if is_sqlite else ":memory:")) as old:
        old.executescript(gzip.decompress((KEPT / "store.sql.gz").read_bytes()).decode())
        if not is_sqlite:
            _copy_to_postgresql(old, url)


def _copy_to_postgresql(old, url):
    from sqlalchemy import MetaData, create_engine, text

    from evalstack.registry.connection.location import store_url
    from evalstack.registry.connection.store import VERSION_TABLE, Store, migrate

    tables = MetaData()
    with create_engine("sqlite://", creator=lambda: old).connect() as source, closing(Store(store_url(url))) as store:
        tables.reflect(source)
        with store.writing() as connection:
            connection.execute(text("SET LOCAL TIME ZONE 'UTC'"))
            migrate(connection, "0001")
            for table in tables.sorted_tables:
                if table.name != VERSION_TABLE:
                    connection.execute(table.insert(), [row._asdict() for row in source.execute(table.select())])
            for name in ("runs", "steps", "calls", "outputs", "scores", "labels", "calibrations"):
                key = "number" if name == "runs" else "id"
                connection.execute(
                    text(f"SELECT setval(pg_get_serial_sequence('{name}', '{key}'), max({key})) FROM {name}")
                )
