import json
import os
import pty

import jsonschema_rs
import pytest
from support.provider import grade
from support.workspace import ROOT, rows

import evalstack
from evalstack.authoring.editor_schema import spec_schema
from evalstack.core.disk.yamltext import read_yaml

ALL = ["--exact", "--free-text", "--rag", "--agent", "--monitor"]


def test_a_new_workspace_runs_as_it_is_and_nothing_is_overwritten(ws):
    ws.cli("init", *ALL)
    assert {result.layer for result in evalstack.run("specs/first.yaml").results} == {
        "objective",
        "judge",
        "rag",
        "agent",
    }
    assert ws.cli("check", "specs/first.yaml", "--json").json["cases"] == 4
    ws.write("specs/first.yaml", "mine")
    (ws.folder / "flows/hourly.yaml").unlink()
    assert "This file exists, and nothing was written" in ws.cli("init", *ALL, code=2).err
    assert ((ws.folder / "specs/first.yaml").read_text(), list(ws.folder.glob("flows/*"))) == ("mine", [])


def test_without_a_judge_its_metrics_are_commented_out(ws, monkeypatch):
    monkeypatch.setattr("evalstack.authoring.scaffold.default_judge", lambda: None)
    ws.cli("init", "new", "--free-text", "--rag")
    assert evalstack.run("new/specs/first.yaml").status == "passed"
    assert "# - faithfulness" in (ws.folder / "new/specs/first.yaml").read_text()


def test_the_questions_are_asked_in_a_terminal(ws):
    ours, theirs = pty.openpty()
    os.write(ours, b"n\nn\nn\ny\nn\n")
    assert "Does the system act" in ws.process("init", stdin=theirs).err
    assert "agent" in read_yaml(ws.folder / "specs/first.yaml").data


@pytest.mark.parametrize(
    ("header", "line", "metrics"),
    [
        ("Customer question;Bot answer;Correct answer", "Q{0}?;It is {0};{0}", ["numeric"]),
        ("output;reference", "It is {0};2 bags and {0} more make that many pears #### {0}", ["numeric"]),
        ("output;reference", "It is {0};{0}\\sqrt2", ["math"]),
        ("output;reference", "The answer is B.;B", ["choice"]),
        ("text,prediction,label", "t{0},c{1},c{1}", ["classification"]),
        ("output,reference", "town {0} hall,town {0} hall", ["exact_match", "token_f1"]),
        ("output;reference", '{{"a": {0}}};{{"a": {0}}}', ["json_schema", "json_fields"]),
        (
            "question,answer,ground_truth,contexts",
            "Q?,A.,A long answer in seven words {0}.,C.",
            ["rouge", "correctness", "faithfulness", "context_recall"],
        ),
        ("question,answer", "Q{0}?,A{0}.", ["length", "helpfulness"]),
    ],
)
def test_a_stack_is_proposed_from_the_columns(ws, header, line, metrics):
    ws.write("My Answers.csv", "\n".join([header, *(line.format(n, n % 2) for n in range(12))]))
    spec = ws.cli("init", "--from", "My Answers.csv", "--judge", "openai/gpt-4o-mini", "--json").json["spec"]
    assert [step["metric"] for step in ws.cli("check", spec, "--json").json["steps"]] == metrics


def test_a_column_that_cannot_be_guessed_is_asked_for(ws):
    ws.write("a.csv", "left,right\nx,y\n")
    assert "--field output=COLUMN. The columns are: left, right" in ws.cli("init", "--from", "a.csv", code=2).err
    ws.cli("init", "--from", "a.csv", "--field", "output=left", "--field", "reference=right")
    assert evalstack.run("specs/a.yaml").result("exact_match").value == 0


def test_the_editor_schema_takes_our_specs_and_finds_slips(ws):
    ws.cli("init", *ALL)
    assert (
        (ws.folder / "specs/first.yaml")
        .read_text()
        .startswith("# yaml-language-server: $schema=../registry/spec.schema.json")
    )
    assert json.loads((ws.folder / "registry/spec.schema.json").read_text()) == spec_schema()
    validator = jsonschema_rs.validator_for(spec_schema())
    for path in (*ROOT.glob("specs/*.yaml"), ws.folder / "specs/first.yaml"):
        validator.validate(read_yaml(path).data)
    for slip in (
        {"objective": [{"rouge": {"varient": "rouge1"}}]},
        {"objective": [{"rouge": {"variant": "L"}}]},
        {"gate": []},
    ):
        assert not validator.is_valid({"name": "a", "dataset": "a.csv"} | slip)


def test_metrics_are_listed_and_explained(ws):
    assert {"rouge", "faithfulness", "trajectory"} < {
        each["name"] for each in ws.cli("metrics", "--json").json["metrics"]
    }
    assert "rougeLsum" in ws.cli("metrics", "rouge").out
    assert "Did you mean `rouge`?" in ws.cli("metrics", "rogue", code=2).err


OPEN = {"output": "One two three four five six seven.", "reference": "It took 30 days from start to end."}
SHARP = {"rubric": "It names the amount and the date of the refund."}


@pytest.mark.parametrize(
    ("case", "sections", "topics"),
    [
        ({}, {"objective": ["exact_match"]}, []),
        ({"contexts": ["c"]}, {"objective": ["exact_match"]}, ["faithfulness"]),
        ({"tool_calls": ["f"]}, {"objective": ["exact_match"]}, ["completion"]),
        ({}, {"judge": [SHARP]}, ["exact check"]),
        ({"reference": r"5\sqrt{2}"}, {"objective": ["numeric"]}, ["expressions"]),
        ({"reference": "B"}, {"objective": ["contains"]}, ["letters"]),
        ({}, {"objective": ["bleu"]}, ["short texts"]),
        (OPEN, {"objective": ["bleu"]}, ["overlap alone"]),
        (OPEN, {"judge": ["similarity"]}, ["numbers"]),
        (OPEN, {"judge": [{"rubric": "The answer is of good quality."}]}, ["vague rubric"]),
        (OPEN, {"judge": [SHARP], "gates": [{"metric": "rubric", "min": 0.5}]}, ["calibration"]),
        ({}, {"objective": ["exact_match"], "gates": [{"metric": "exact_match", "min": 0.9}]}, ["too few cases"]),
        (None, {"judge": [SHARP]}, ["sampling"]),
    ],
)
def test_advice(ws, case, sections, topics):
    data = (
        {"sql": {"url": "sqlite://", "query": "SELECT 'a' AS output"}}
        if case is None
        else [row | case for row in rows(10)]
    )
    ws.spec(data, judge_model="openai/never-retired", **sections)
    assert [advice["topic"] for advice in ws.cli("check", "spec.yaml", "--json").json["advice"]] == topics
    assert ws.cli("check", "spec.yaml").out.count("Advice") == len(topics)


def test_trying_shows_prompts_and_replies_and_stores_nothing(ws, provider):
    provider.answer = lambda request: grade(2, "Too curt.") if request.body["model"] == "grader" else "Hm."
    sections = provider.judging({"rubric": {"criteria": "Warm.", "sample": 0.0001}}) | {
        "targets": {"bot": "bot"},
        "objective": ["rouge"],
    }
    sections["models"]["bot"] = provider.model("openai/bot")
    ws.spec(rows(9), **sections)
    out = ws.cli("try", "spec.yaml", "--case", "c7", "--metric", "rubric").out
    assert [text for text in ("Question 7?", "Warm.", '"score": 2', "rubric: 0.250") if text not in out] == []
    assert (len(provider.take()), "rouge" in out) == (2, False)
    assert len(ws.cli("try", "spec.yaml", "--json").json["cases"]) == 3
    assert not (ws.folder / "store.db").exists()
