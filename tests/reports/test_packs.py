from contextlib import closing

import pytest
from support.workspace import rows

from evalstack.registry.connection.store import Store
from evalstack.reports.comparisons import packs
from evalstack.reports.comparisons.comparison import Selection

METRICS = ["exact_match", "bleu", "token_f1", {"length": {"max": 8, "when": "exact_match < 1"}}]


@pytest.fixture
def two_runs(ws, monkeypatch):
    """Both are packed. They have trials, clusters, slices and gaps, and differ in their cases and in their order."""
    monkeypatch.setattr(packs, "FEWEST_SCORES", 0)

    def data(numbers, wrong):
        cases = [row | {"doc": f"d{n % 20}", "team": f"é{n % 3}"} for n, row in enumerate(rows(70, wrong))]
        cases[7]["reference"] = None
        cases = [row | {"output": f"it is {row['output']} for sure"} if row["id"] > "c5" else row for row in cases]
        listed = [cases[n] | {"trial": trial} for n in numbers for trial in range(1 + n % 2)]
        return {"rows": listed, "cluster": "doc", "slices": "team"}

    ws.run(data(range(60), wrong=range(10)), objective=METRICS)
    ws.run(data(range(69, 2, -1), wrong=range(5, 30)), objective=METRICS)
    assert packed(ws) == [True, True]


def packed(ws):
    with closing(Store.read(ws.store)) as store:
        return [Selection.named(store, name).pack is not None for name in ("previous", "latest")]


def figures(ws):
    ws.cli("export", "previous", "--baseline", "-o", "baseline.jsonl")
    return ws.cli("compare", "previous", "latest", "--json").json, (ws.folder / "baseline.jsonl").read_text()


def test_a_pack_gives_what_the_rows_give_and_may_be_absent(ws, two_runs):
    compared, baseline = figures(ws)
    assert compared["changes"][0]["diff"].splitlines() == [
        "15 cases added: c60, c61, c61, c62, c63, …",
        "4 cases removed: c0, c1, c1, c2",
        "33 cases changed: c10, c11, c11, c12, c13, …",
        "`output` differs in 33",
    ]
    for run in (2, 1):
        ws.sql("DELETE FROM packs WHERE run = :run", run=run)
        assert figures(ws) == (compared, baseline)
    assert ws.cli("verify", "--json").json["faults"] == []


def test_an_altered_pack_is_a_fault_and_is_never_read(ws, two_runs):
    before = figures(ws)
    ws.sql("UPDATE packs SET content = (SELECT content FROM packs WHERE run = 2) WHERE run = 1")
    assert packed(ws) == [False, True]
    assert figures(ws) == before
    [fault] = ws.cli("verify", "--json", code=1).json["faults"]
    assert (fault["record"], fault["fault"]) == ("pack of run number 1", "altered")


@pytest.mark.both_stores
def test_a_pack_goes_with_any_text_of_its_run(ws, two_runs):
    ws.cli("erase", "--where", "id == 'c66'", "--yes")
    assert packed(ws) == [True, False] and ws.sql("SELECT run FROM packs") == [(1,)]
    ws.cli("prune", "--older-than", "0s")
    assert ws.sql("SELECT run FROM packs") == []
    assert ws.cli("verify", "--json").json["faults"] == []
