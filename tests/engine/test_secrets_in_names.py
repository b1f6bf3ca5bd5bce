"""No secret is stored in what names or describes a case or a step. The key here is made up."""

import os

import pytest
from support.provider import grade

TOKEN = "sk-madeup3Rr81LmQw75zK"


def test_in_an_id_a_cluster_or_a_slice(ws):
    os.environ["BOT_TOKEN"] = TOKEN
    data = [{"id": f"{key}/1", "key": key, "output": f"{key}/1"} for key in (TOKEN, "none")]
    sections = {"objective": [{"contains": "{{ id }}"}], "gates": [{"metric": "contains", "max_drop": 0}]}
    ws.run({"rows": data, "cluster": "key", "slices": ["key"]}, {"baseline": "none"}, **sections)
    exported = ws.cli("export", "--baseline").out
    ws.write("base.csv", exported)
    run = ws.run(options={"baseline": "base.csv"})
    assert (run.status, run.results[0].value, run.against_baseline[0].pairs) == ("passed", 1, 2)
    assert sorted(part.label[:17] for part in run.results[0].slices) == ["[secret:BOT_TOKEN", "none"]
    assert TOKEN[:12] not in ws.everything_stored() + exported


def test_in_a_condition_or_a_judges_criteria(ws, provider):
    os.environ["BOT_TOKEN"], provider.answer = TOKEN, lambda _: grade(4)
    run = ws.run(
        [{"id": "a", "input": "Hello", "output": "Hi"}, {"id": "b", "input": TOKEN, "output": "Hi"}],
        models={"grader": provider.model()},
        judge_model="grader",
        judge=[{"rubric": {"criteria": "It keeps ${BOT_TOKEN} to itself.", "when": "input != '${BOT_TOKEN}'"}}],
    )
    assert (run.results[0].scored, run.results[0].skipped) == (1, 1)
    assert TOKEN[:12] not in ws.everything_stored() + provider.received[0].prompt


@pytest.mark.parametrize(
    ("name", "address", "key"),
    [
        ("SLACK_WEBHOOK_URL", "https://hooks.example/services/T0/B0/", "XyZ1aB2cD3eF4gH5iJ6kL7mN"),
        ("SEARCH_URL", "https://search.example/v1?api_key=", "Qq9wW8eE7rR6tT5yY4uU3"),
    ],
)
def test_the_key_within_an_address_in_the_environment_is_not_stored(ws, name, address, key):
    def bot():
        raise RuntimeError(f"404 for url: {address}{key}")

    ws.write(".env", f"{name}={address}{key}")
    ws.run([{"id": "c", "reference": "a"}], {"target": bot}, objective=["exact_match"])
    assert f"404 for url: {address}[secret" in ws.scores("exact_match", "reason")["c"]
    assert key not in repr(ws.sql("SELECT * FROM outputs"))
