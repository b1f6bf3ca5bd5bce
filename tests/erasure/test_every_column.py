"""One customer's text is put in every column that can hold it, and erased."""

import json
from base64 import b64encode
from io import BytesIO

import pytest
from PIL import Image
from sqlalchemy import LargeBinary
from support.provider import failure, grade

import evalstack
from evalstack.registry.tables import metadata
from evalstack.registry.types import text_columns

ADA = "ada.quill@example.org"

HOLD_HER_TEXT = {
    "runs": "spec_text report",
    "cases": "fields",
    "run_cases": "case_id cluster slices",
    "calls": "request reply error",
    "batch_rows": "sent outcome",
    "outputs": "fields reason",
    "scores": "counts reason details",
    "metric_reads": "reads",
    "labels": "note",
    "calibrations": "report",
    "failure_kinds": "content",
    "announcements": "state",
}
COME_FROM_HER_TEXT = {  # images, and hashes against which a guess could be tested
    "images": "name content",
    "cases": "key",
    "run_cases": "case_key salt",
    "calls": "key salt",
    "batch_rows": "key",
    "outputs": "key salt",
    "scores": "key salt",
    "labels": "subject salt",
    "runs": "salt",
    "calibrations": "salt",
}
OF_LARGE_RUNS = {"packs": "content"}  # tests/reports/test_packs.py sees it go
STAY = {
    "versions": "hash kind content",  # `erase` names one that holds her text
    "version_names": "name hash",
    "runs": "id kind spec spec_path git_commit evalstack_version dataset_hash status process flow flow_run progress",
    "steps": "target metric layer label version judge_version prompt_version model_version settings",
    "calls": "model_version model_served batch",
    "batches": "name model_version model endpoint provider_id files",
    "batch_rows": "batch",
    "outputs": "model_served calls status",
    "scores": "model_served calls status skip_cause",
    "screens": "version why_unused",
    "screened_cases": "role signals",
    "metric_reads": "version place",
    "labels": "spec metric scale rater made_by origin",
    "calibrations": "judge_version metric",
    "announcements": "flow",
    "windows": "database query",
    "window_rows": "row_key",  # or else the next window would take her row again
    "seals": "kind content hash",
    "seal_parts": "table_name hash names figures texts",
}
TASKS = """
    from pathlib import Path

    from evalstack import Score


    def answer(input, customer):
        if "broken" in input:
            raise ValueError(f"No order of {customer}.")
        return f"Dear {customer.upper()}."


    def on_file(customer):
        return Score(float(Path(f"{customer}.txt").read_text() == "x"), details={"customer": customer})
"""


def named(columns):
    return {(table, column) for table, names in columns.items() for column in names.split()}


def test_every_column_is_accounted_for():
    """A new column belongs in one of the lists. If it can hold a case's text, `erase` must learn to reach it."""
    stored = {
        (table.name, column.name)
        for table in metadata.tables.values()
        for column in (*text_columns(table), *(column for column in table.c if isinstance(column.type, LargeBinary)))
    }
    assert stored == named(HOLD_HER_TEXT) | named(COME_FROM_HER_TEXT) | named(OF_LARGE_RUNS) | named(STAY)


def picture(colour):
    Image.new("RGB", (4, 4), colour).save(file := BytesIO(), "PNG")
    return f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"


def judge(request):
    if request.body["model"] == "sorter":
        kind = {"name": f"Rude to {ADA}", "description": "It is curt."}
        return json.dumps({"kinds": [kind], "assignments": [{"line": 1, "kind": 1}]})
    if ADA not in request.prompt.lower():
        return grade(5)
    if "broken" in request.prompt:
        return failure(400, f"The text {ADA} was flagged.", "content_filter")
    return grade(1, f"It names {ADA}.").replace("@", "\\u0040")


def fill(ws, provider):
    provider.answer = judge
    data = [
        {"id": f"c{i}", "input": f"Question {i}?", "customer": f"other-{i}", "reference": "yes", "stars": 5 - i % 2}
        | {"output": "yes", "images": [picture("blue")], "why": "Fine."}
        for i in range(4)
    ]
    for row, question in zip(data, (f"Where is the order of {ADA}?", f"It is broken, says {ADA}."), strict=False):
        row |= {"id": f"{ADA}/{row['id']}", "customer": ADA, "input": question, "images": [picture("red")]}
        row |= {"output": f"<think>{ADA}</think>No.", "reference": ADA, "why": f"Kind to {ADA}."}
    for row in data:
        ws.write(f"{row['customer']}.txt", "x")
    ws.write("tasks/shop.py", TASKS)
    groups = {"cluster": "customer", "slices": ["customer"]}
    sections = provider.judging() | {
        "description": f"After a complaint by {ADA}.",
        "targets": {"recorded": None, "bot": {"python": "shop.answer"}},
        "objective": ["classification", "on_file"],
        "human": {"labels": {"quality": "stars"}, "notes": {"quality": "why"}},
    }
    first = ws.run({"rows": [data[0] | {"output": ADA}, *data[2:]]} | groups, **sections).run
    ws.cli("calibrate", "spec.yaml")
    ws.run({"rows": data} | groups, {"baseline": first}, **sections)
    ws.write("registry/models/sorter.yaml", json.dumps(provider.model("openai/sorter")))
    ws.cli("failures", "latest:recorded", "--metric", "quality", "--model", "sorter")
    quoted = {"said": json.dumps({"said": ADA})}
    ws.sql("INSERT INTO announcements VALUES ('nightly', :said, '2026-01-01')", **quoted)
    ws.sql("INSERT INTO batches VALUES ('b', 1, 'v', 'm', NULL, 1, NULL, '[]', false, true, '2026-01-01')")
    ws.sql("INSERT INTO batch_rows VALUES ('b', 0, :key, :said, :said)", key=b"k", **quoted)


def values(ws, table, column):
    return [value for (value,) in ws.sql(f'SELECT "{column}" FROM {table} WHERE "{column}" IS NOT NULL')]


def holding_her(ws):
    return {
        (table.name, column.name)
        for table in metadata.tables.values()
        for column in text_columns(table)
        if "quill" in repr(values(ws, table.name, column.name)).lower()
    }


def files_holding_her(ws):
    if ws.store.startswith("sqlite"):
        return [file.name for file in ws.folder.glob("store.db*") if b"quill" in file.read_bytes().lower()]
    ws.sql("CHECKPOINT")
    return ws.sql(
        "SELECT relname FROM pg_class WHERE relkind IN ('r', 'i', 't') AND NOT relisshared AND oid >= 16384 "
        "AND position('quill' IN pg_read_binary_file(pg_relation_filepath(oid))) > 0"
    )


def figures(ws):
    reports = [
        ws.cli("show", run, "--json").json
        for (run,) in ws.sql("SELECT id FROM runs WHERE kind = 'run' ORDER BY number")
    ]
    compared = ws.cli("compare", "latest:recorded", "latest:bot", "--json").json["results"]
    return [
        (result["value"], result["ci"], sorted(str(part["value"]) for part in result["slices"]))
        for report in reports
        for result in report["results"]
    ] + [(result["difference"], result["pairs"]) for result in compared]


@pytest.mark.parametrize(
    ("store_url", "how"),
    [("sqlite", ("--where", f"customer == '{ADA}'")), ("postgresql", ("--text", ADA.title()))],
    indirect=["store_url"],
)
def test_she_is_gone_from_all_of_them_and_the_rest_stands(ws, provider, how):
    fill(ws, provider)
    assert holding_her(ws) == named(HOLD_HER_TEXT)
    assert files_holding_her(ws)
    [(anothers,)] = ws.sql("SELECT max(score_id) FROM score_lineage WHERE case_id = 'c3' AND metric = 'quality'")
    before, audit = figures(ws), evalstack.audit(anothers)
    hashes = {column: set(map(repr, values(ws, *column))) for column in named(COME_FROM_HER_TEXT)}

    erased = ws.cli("erase", *how, "--yes", "--json")

    assert (erased.json["cases"], erased.json["images"], erased.json["left"]) == (2, 1, {})
    assert "quill" not in erased.out.lower()
    assert (holding_her(ws), files_holding_her(ws)) == (set(), [])
    assert [column for column, old in hashes.items() if old <= set(map(repr, values(ws, *column)))] == []
    assert figures(ws) == before
    assert evalstack.audit(anothers) == audit
    assert ws.cli("verify", "--json").json["faults"] == []
