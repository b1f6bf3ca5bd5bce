"""Kinds of failure: finding, saving and comparing them."""

import json
import re

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn.metrics import silhouette_score
from support.provider import grade
from support.scoring import score
from support.workspace import rows

from evalstack.reports.failures.grouping import group_reasons, sort_by_words
from evalstack.reports.failures.own_kinds import own_kind
from evalstack.stats.clustering import silhouette, ward_merges

REASONS = {
    "refund": ["It promises a refund against policy.", "A refund is promised, against the policy."],
    "rude": ["The tone is rude to the customer.", "Rude tone, which blames the customer."],
    "german": ["It is written in German, not English.", "German is written instead of English."],
}
GET, PAY = {"name": "get", "arguments": {"id": 1}}, {"name": "pay", "arguments": {}}


def judged(ws, provider, **sizes):
    faults = [fault for fault, size in sizes.items() for _ in range(size)]
    faults += ["none"] * (60 - len(faults))
    data = [{"id": f"c{n}", "input": f"{n}?", "output": f"fault-{f}-{n}", "desk": f} for n, f in enumerate(faults)]

    def answer(request):
        fault, n = re.search(r"fault-(\w+)-(\d+)", request.prompt).groups()
        return grade(1, REASONS[fault][int(n) % 2]) if fault in REASONS else grade(5)

    provider.answer = answer
    judge = provider.judging({"rubric": {"id": "quality", "criteria": "It is good."}})
    return ws.run({"rows": data, "slices": ["desk"]}, **judge, gates=[{"metric": "quality", "min": 0.9}]).run


def test_ward_and_silhouette_equal_their_references():
    points = np.random.default_rng(0).normal(size=(40, 3))
    squared, groups = ((points[:, None] - points) ** 2).sum(axis=2), np.arange(40)
    for (first, second), row in zip(ward_merges(squared), linkage(points, "ward"), strict=True):
        groups[groups == groups[first]] = groups[second]
        assert (groups == groups[second]).sum() == row[3]
    groups = np.arange(40) % 3
    assert silhouette(squared**0.5, groups) == pytest.approx(silhouette_score(points, groups))


@pytest.mark.parametrize(
    ("metric", "output", "reference", "kind"),
    [
        ("classification", "refund", "billing", '"billing" taken for "refund"'),
        ("exact_match", "It is Paris, surely", "Paris", "The expected answer, with more around it"),
        ("exact_match", "Rome", "Paris", "Another answer"),
        ("numeric", "3", "4", "Another number"),
        ("json_fields", {"a": [{"b": 1}]}, {"a": [{"b": 2}]}, "Wrong field: a[*].b"),
        ("json_fields", {}, {"a": 2}, "Missing field: a"),
        ("tool_selection", [GET], [GET, PAY], "Missing tool: pay"),
        ("trajectory", [GET], [GET, PAY], "Missing call: pay"),
        ("trajectory", [PAY, GET], [GET, PAY], "pay came before get"),
        ("tool_arguments", [GET | {"arguments": {"id": 2}}], [GET], "Wrong argument of get: id"),
    ],
)
def test_metrics_know_their_own_kinds(metric, output, reference, kind):
    reason = score(metric, output, reference, case={"tool_calls": output, "expected_tool_calls": reference}).reason
    assert own_kind(metric, reason) == kind


def test_reasons_past_the_sample_are_assigned():
    words = [a + b for a in "bcdfg" for b in "klmnpq"]
    reasons = [f"{REASONS[fault][0]} {word}{fault[1]}" for fault in REASONS for word in words]
    groups = group_reasons(reasons, "rubric", [], sort_by_words, sample_size=30)
    assert sorted(sorted(group.reasons) for group in groups) == sorted(reasons[at : at + 30] for at in (0, 30, 60))


@pytest.mark.both_stores
def test_saved_kinds_are_edited_applied_compared_and_pruned(ws, provider):
    first = judged(ws, provider, refund=14, rude=8)
    found = ws.cli("failures", "--embeddings", "none", "--save", "--json").json
    assert [(kind["count"], kind["slices"][0]["label"]) for kind in found["kinds"]] == [(14, "refund"), (8, "rude")]
    file = ws.folder / "registry/kinds/test.quality.yaml"
    file.write_text(re.sub(r"name: (?i:.*rude.*)", "name: Rudeness  # mine", file.read_text()))
    second = judged(ws, provider, refund=14, rude=20, german=9)
    assert "20 of 43: Rudeness" in ws.cli("show").out
    changes = ws.cli("compare", first, second, "--json").json["kinds"]
    assert [(each["change"], each["a"], each["b"]) for each in changes] == [
        ("grew", 8, 20),
        ("new", 0, 9),
        ("same", 14, 14),
    ]
    assert "(new)" in ws.cli("failures", "--embeddings", "none").out
    added = ws.cli("cases", "add", "--kind", "rudeness", "--to", "kept.jsonl", "--json").json["added"]
    assert added == [f"c{n}" for n in range(14, 34)]
    ws.cli("failures", "--embeddings", "none", "--save")
    assert "# mine" in file.read_text() and file.read_text().count("name:") == 3
    ws.sql("UPDATE runs SET started_at = '2001-01-01 00:00:00'")
    ws.cli("prune", "--older-than", "1d")
    assert ws.sql("SELECT * FROM failure_kinds") == []
    assert "pruned" in ws.cli("failures", code=2).err + ws.cli("cases", "add", "--kind", 1, "--to", "k.csv", code=2).err


def test_a_model_names_and_assigns_once(ws, provider):
    judged(ws, provider, refund=6, rude=4)
    ws.write("registry/models/namer.yaml", json.dumps(provider.model()))

    def answer(request):
        lines = re.findall(r"^(\d+)\. (.*)", request.prompt.partition("<reasons>")[2], re.MULTILINE)
        assignments = [{"line": int(n), "kind": int("refund" in text)} for n, text in lines]
        return json.dumps({"kinds": [{"name": "Refunds", "description": "Money."}], "assignments": assignments})

    provider.answer = answer
    for calls in (2, 0):
        found = ws.cli("failures", "--model", "namer", "--json").json
        assert [(kind["name"], kind["count"]) for kind in found["kinds"]] == [("Refunds", 6), ("Other", 4)]
        assert found["usage"]["calls"] == calls
    assert "6 of 10: Refunds" in ws.cli("show").out


def test_labels_of_chosen_cases_correct_no_rate(ws, provider):
    provider.answer = lambda request: grade(5 if "reply-" in request.prompt else 1)
    judge = provider.judging({"rubric": {"id": "quality", "criteria": "It is good.", "pass_at": 0.5}})
    ws.run([{**row, "reference": ""} for row in rows(45, range(40))], **judge, human={"sample": 1})
    assert ws.cli("review", "export", "--where", "quality < 1", "-o", "s.csv", "--json").json["items"] == 40
    items = re.findall(r"run-\w+-\d+-chosen", (ws.folder / "s.csv").read_text())
    ws.write("s.csv", "item,label\n" + "".join(f"{item},1\n" for item in items))
    assert ws.cli("review", "import", "s.csv", "--json").json["chosen_agreed"] == 40
    assert ws.cli("show", "--json").json["results"][0]["corrected"] is None
    assert ws.cli("review", "export", "-o", "queue.csv", "--json").json["items"] == 45
