import csv
import json
import sys
from datetime import date, timedelta

import pandas as pd
import pytest
from support.provider import grade
from support.workspace import rows

from evalstack.registry.run_data.scores import LINEAGE_COLUMNS

HEAVY = {"prefect", "litellm", "rouge_score", "sentence_transformers", "torch", "alembic", "scipy.stats"}


def test_a_report_has_figures_gates_and_worst_cases(ws):
    ws.spec(rows(10, wrong=[3]), objective=["exact_match"], gates=[{"metric": "exact_match", "min": 0.95}])
    out = ws.cli("run", "spec.yaml", code=1).out
    for fact in ("0.900", "0.596 to 0.982", "10 scored", "✗ min 0.95", "c3", 'Got "no"', "evalstack audit 4"):
        assert fact in out
    assert ws.cli("show", "latest").out == out


def test_case_text_is_printed_as_text(ws):
    ws.spec([{"id": "[bold]x", "output": "\x1b[2J[/red] :smile:", "reference": "a"}], objective=["exact_match"])
    out = ws.cli("run", "spec.yaml").out + ws.cli("audit", "1").out
    assert "\x1b" not in out
    assert "[bold]x" in out
    assert "[/red] :smile:" in out


@pytest.mark.both_stores
def test_runs_are_listed_and_found_by_the_start_of_their_id(ws):
    first, second = ws.run(rows(2), objective=["exact_match"]), ws.run()
    assert [run["run"] for run in ws.cli("runs", "--json").json["runs"]] == [second.run, first.run]
    assert first.run in ws.cli("runs").out
    assert (
        ws.cli("show", first.run[:6], "--json").json["run"]
        == ws.cli("show", "previous", "--json").json["run"]
        == first.run
    )
    assert "no such run" in ws.cli("show", "%", code=2).err


@pytest.mark.both_stores
def test_exports_agree(ws):
    ws.run([{"id": "=1+1", "output": "a", "reference": "a"}, *rows(1, wrong=[0])], objective=["exact_match"])
    for name in ("out.csv", "out.jsonl", "out.parquet"):
        ws.cli("export", "latest", "-o", name)
    with (ws.folder / "out.csv").open() as file:
        assert [row["case_id"] for row in csv.DictReader(file)] == ["'=1+1", "c0"]
    lines = [json.loads(line) for line in (ws.folder / "out.jsonl").read_text().splitlines()]
    frame = pd.read_parquet("out.parquet")
    assert tuple(frame.columns) == tuple(lines[0]) == LINEAGE_COLUMNS
    assert frame.value.tolist() == [line["value"] for line in lines] == [1, 0]
    assert "Did you mean `parquet`" in ws.cli("export", "-o", "out.parket", code=2).err


@pytest.mark.both_stores
def test_a_score_is_audited_after_its_files_are_gone(ws, provider):
    provider.answer = lambda _: grade(2, "Too curt.")
    ws.run(rows(2), **provider.judging())
    ws.run()
    for name in ("spec.yaml", "cases.jsonl"):
        (ws.folder / name).unlink()
    out = ws.cli("audit", ws.scores("quality", "score_id")["c1"]).out
    facts = [
        "quality@1",
        "2 of 5",
        "{{ criteria | trim }}",
        "reply-00001",
        '"score": 2',
        provider.served,
        "never calibrated",
    ]
    assert [fact for fact in facts if fact not in out] == []

    today = date.today()  # noqa: DTZ011
    assert ws.cli("audit", "--case", "c1", "--at", today, "--json").json["scores"][0]["run"] == ws.last.run
    assert "No run up to" in ws.cli("audit", "--case", "c1", "--at", today - timedelta(days=1), code=2).err
    assert "no such score" in ws.cli("audit", "9" * 30, code=2).err


@pytest.mark.both_stores
def test_judge_versions_and_their_differences(ws, provider):
    for criteria in ("Polite.", "Polite.", "Brief."):
        ws.run(rows(2), **provider.judging({"rubric": {"id": "tone", "criteria": criteria}}))
    listed = ws.cli("judges", "--json").json["judges"]
    assert [(j["version"], j["runs"], j["scores"], j["changed"]) for j in listed] == [
        ("tone@1", 2, 4, []),
        ("tone@2", 1, 2, ["criteria"]),
    ]
    assert "openai/grader" in ws.cli("judges", "tone").out
    assert ws.cli("judges", "tone@1", listed[1]["judge_version"][:8]).out == "criteria\n  -Polite.\n  +Brief.\n"


def test_reading_creates_no_store(ws):
    assert ws.cli("runs", "--json").json == {"runs": []}
    assert ws.cli("show", "--json", code=2).json["status"] == "error"
    assert list(ws.folder.iterdir()) == []


def test_a_wrong_command_line_exits_with_2(ws):
    assert "--fresh" in ws.cli("run", "spec.yaml", "--fersh", code=2).err


def test_quick_commands_import_nothing_heavy(ws, provider):
    ws.run(rows(1), objective=["rouge"], **provider.judging())

    def imported(*arguments):
        err = ws.process(*arguments, command=[sys.executable, "-X", "importtime", "-m", "evalstack"]).err
        return {line.rpartition("|")[2].strip() for line in err.splitlines()}

    assert not (HEAVY | {"sqlalchemy", "pydantic", "numpy"}) & imported("--help")
    for arguments in (["check", "spec.yaml"], ["audit", "1"], ["show"], ["compare", "latest", "latest"]):
        assert not HEAVY & imported(*arguments)


def test_a_folder_is_no_place_for_a_report(ws):
    ws.spec(rows(1), objective=["exact_match"])
    assert "This is a folder" in ws.cli("run", "spec.yaml", "--markdown", ".", code=2).err


@pytest.mark.parametrize(("least", "options", "code"), [(0, [], 0), (1, ["--json"], 1)])
def test_the_exit_code_outlasts_a_closed_pipe(ws, least, options, code):
    data = {"rows": [row | {"n": n} for n, row in enumerate(rows(200, wrong=[0]))], "slices": "n"}
    ws.spec(data, objective=["exact_match"], gates=[{"metric": "exact_match", "min": least}])
    running = ws.start("run", "spec.yaml", *options)
    running.stdout.close()
    assert (running.wait(120), running.stderr.read()) == (code, "")


def test_an_export_ends_quietly_once_its_reader_has_gone(ws):
    ws.run(rows(200), objective=["exact_match"])
    exporting = ws.start("export")
    exporting.stdout.close()
    assert (exporting.wait(120), exporting.stderr.read()) == (0, "")
