from contextlib import closing

import pytest
from support.workspace import rows

from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import scores
from evalstack.reports.comparisons.comparison import Selection


@pytest.mark.both_stores
@pytest.mark.parametrize("trials", [1, 2])
def test_rows_keep_their_case_cluster_and_slice_over_several_pages(ws, trials):
    data = [
        row | {"id": f"c{n // trials}", "trial": n % trials, "team": f"t{n % 3}"} | ({"doc": "d"} if n >= 550 else {})
        for n, row in enumerate(rows(600, wrong=range(100)))
    ]
    ws.run({"rows": data, "cluster": "doc", "slices": "team"}, objective=["exact_match"])
    with closing(Store.read(ws.store)) as store:
        [side] = Selection.named(store, "latest").sides
        counted = [scores.count_cases(store, side.step, failing=failing) for failing in (False, True)]
        failures, sample = (scores.failures(store, side.step, limit) for limit in (None, 10))
    measured, grouping = side.measured, side.measured.grouping
    ids, clusters, teams = (
        [each.names[rank] for rank in each.ranks]
        for each in (grouping.cases, grouping.clusters, grouping.slices["team"])
    )
    assert (ids, teams) == ([row["id"] for row in data], [row["team"] for row in data])
    assert clusters == [row.get("doc", f"\0{row['id']}") for row in data]
    assert dict(zip(measured.positions, measured.raw, strict=True)) == {n: n >= 100 for n in range(600)}
    assert counted == [600 // trials, 100 // trials]
    assert [failure.position for failure in failures] == list(range(100))
    assert sample == sorted(failures, key=lambda failure: failure.position * 2654435761 % 2**32)[:10]
