"""A gate passes only on evidence: in the run, and in its baseline."""

from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.workspace import rows

import evalstack
from evalstack.registry.connection.store import Store
from evalstack.reports import gates
from evalstack.reports.comparisons import pairing
from evalstack.reports.figures import coverage
from evalstack.reports.figures.coverage import Unscored
from evalstack.reports.figures.measures import Grouping, Measured, RankedNames
from evalstack.reports.report import Report, Result, Usage
from evalstack.services.workbench import work
from evalstack.services.workbench.jobs import Jobs
from evalstack.specs.sections import Gate
from evalstack.stats.bootstrap import CountsBuilder
from evalstack.tasks import catalog

NO_DROP = {"objective": ["exact_match"], "gates": [{"metric": "exact_match", "max_drop": 0.02}]}


def side(fates):
    """From each case's fate in each of its trials. Every score is perfect, so only a lack of them can fail a gate."""
    names = sorted(case for case, trials in fates.items() if trials)
    scored = [(at, n) for at, case in enumerate(names) for n, fate in enumerate(fates[case]) if fate == "scored"]
    positions, trials = np.array(scored, dtype=int).reshape(-1, 2).T
    counts = CountsBuilder()
    counts.extend([{}] * len(scored))
    grouping = Grouping(RankedNames(names, np.arange(len(names))), None, {})
    kind = catalog.aggregating("")
    measured = Measured(kind, 0, None, grouping, positions, trials, np.ones(len(scored)), counts.build())
    lost = Counter(case for case in names for fate in fates[case] if fate == "lost")
    return pairing.Side("m", "t", "v", measured, Unscored(lost))


def passes(gate, before, after):
    result = Result(metric="m", target="t", layer="objective", version="m@1", signature="", metric_version="v")
    result.value, result.scored = after.measured.headline()[0], len(after.measured.raw)
    result.coverage, result.trial_shares = (
        coverage.of_run(after.measured, after.unscored),
        after.measured.trial_shares(),
    )
    report = Report(
        run="r", spec="s", status="running", started_at=datetime.now(UTC), cases=1, results=[result], usage=Usage()
    )
    report.against_baseline = pairing.compare([(before, after)])
    return {outcome.rule.split()[0]: outcome.passed for outcome in gates.outcomes([gate], report, {}, False)}


@given(st.data(), st.integers(1, 60), st.integers(1, 3), st.sampled_from([0, 0.05, 0.1, 0.3, 0.5]), st.booleans())
def test_no_loss_past_max_skipped_leaves_a_gate_passing(data, size, trials, allowed, significant):
    cases = [f"c{n}" for n in range(size)]
    some_cases = st.sets(st.sampled_from(cases), max_size=data.draw(st.integers(0, size)))
    lost_before, lost_after = (
        {c: data.draw(st.integers(1, trials)) for c in sorted(data.draw(some_cases))} for _ in "ab"
    )
    dropped = data.draw(some_cases)

    def fates(lost):
        return {case: ["lost"] * lost.get(case, 0) + ["scored"] * (trials - lost.get(case, 0)) for case in cases}

    kept = [case for case in cases if case not in dropped]
    gate = Gate(metric="m", min=0, max=1, min_trials=0, max_drop=1, significant=significant, max_skipped=allowed)
    passed = passes(gate, side(fates(lost_before)), side(fates(lost_after) | dict.fromkeys(dropped, ())))

    unscored = sum(lost_after.get(case, 0) for case in kept) / trials
    unpaired = len(dropped) + sum(max(lost_before.get(case, 0), lost_after.get(case, 0)) for case in kept) / trials
    has_scores = bool(kept) and unscored <= allowed * len(kept) + 1e-9
    assert passed == dict.fromkeys(("min", "max", "min_trials"), has_scores) | {
        "max_drop": has_scores and unpaired <= allowed * size + 1e-9
    }


@pytest.mark.parametrize(
    ("before", "after", "expected"), [(1, 60, False), (10, 20, True), (30, 300, True), (30, 301, False)]
)
def test_new_cases_are_no_loss_unless_a_handful_would_speak_for_them(before, after, expected):
    sides = (side({f"c{n}": ["scored"] for n in range(size)}) for size in (before, after))
    assert passes(Gate(metric="m", max_drop=0), *sides) == {"max_drop": expected}


def test_a_small_part_hides_no_drop_in_the_rest(ws):
    first = {"baseline": ws.run(rows(40), {"baseline": "none"}, **NO_DROP).run}
    assert ws.run(rows(200), first, **NO_DROP).status == "passed"
    grown = ws.run(rows(200, wrong=range(40, 200)), first, **NO_DROP).gates[0]
    assert (grown.passed, grown.reason[:48]) == (False, "The baseline covers only 40 of these 200 cases, ")
    for when, passed in (("id != 'c1'", True), ("id == 'c0'", False)):
        run = ws.run(rows(40), first, **NO_DROP | {"objective": [{"exact_match": {"when": when}}]})
        assert run.gates[0].passed == passed


def test_a_case_counts_once_however_many_trials_it_has():
    uneven = side({"often": ["scored"] * 100} | {f"c{n}": ["lost"] for n in range(5)})
    assert passes(Gate(metric="m", min=0), uneven, uneven) == {"min": False}


LOSSES = {
    "dropped": lambda row: None,
    "without a reference": lambda row: row | {"reference": None},
    "left out by its output": lambda row: row | {"output": "no"},
    "an error": lambda row: row | {"how": "odd"},
}


LOSSY = NO_DROP | {
    "objective": [{"exact_match": {"when": "output != 'no'", "normalize": "{{ how }}"}}],
    "max_error_rate": 1,
}


def losing(loss, cases):
    data = (row | {"how": "none"} for row in rows(40))
    return [kept for at, row in enumerate(data) if (kept := LOSSES[loss](row) if at < cases else row)]


@pytest.mark.parametrize("loss", LOSSES)
def test_each_kind_of_loss_counts_in_the_run_and_in_the_baseline(ws, loss):
    whole = ws.run(losing(loss, 0), {"baseline": "none"}, **LOSSY).run
    assert ws.run(losing(loss, 4), {"baseline": whole}, **LOSSY).status == "passed"
    damaged = ws.run(losing(loss, 5), {"baseline": whole}, **LOSSY)
    assert (damaged.status, damaged.gates[0].reason[:13]) == ("failed", "5 of 40 cases")
    if loss != "dropped":  # which is a data set that has grown since
        ws.cli("export", "--baseline", "-o", "base.parquet")
        for baseline in (damaged.run, "base.parquet"):
            run = ws.run(losing(loss, 0), {"baseline": baseline}, **LOSSY)
            assert run.gates[0].reason.startswith("5 of 40 cases of the baseline have no pair")


def test_the_summary_counts_the_unpaired(ws):
    ws.run(rows(200), {"baseline": "none"}, **NO_DROP)
    ws.spec(rows(1), **NO_DROP)
    ws.cli("run", "spec.yaml", "--baseline", "latest", "--markdown", "summary.md", code=1)
    summary = (ws.folder / "summary.md").read_text()
    assert "(1 pair, 199 unpaired)" in summary
    assert "199 of 200 cases of the baseline have no pair" in summary


@pytest.mark.both_stores
def test_trying_a_failed_run_again_does_not_pass_it(ws):
    first = ws.run(rows(20), {"baseline": "none"}, **NO_DROP).run
    for _ in range(2):
        run = ws.run(rows(20, wrong=range(8)), {"baseline": "latest"}, **NO_DROP)
        assert (run.status, run.baseline) == ("failed", first)


def test_an_unfinished_run_is_no_baseline(ws):
    unfinished = ws.run(losing("an error", 39), {"baseline": "none"}, **LOSSY | {"max_error_rate": 0}).run
    ws.cli("export", "-o", "plain.csv")
    for status in ("incomplete", "crashed"):
        ws.sql("UPDATE runs SET status = :status", status=status)
        for baseline in (unfinished, "plain.csv"):
            assert f"its status is `{status}`" in ws.cli("run", "spec.yaml", "--baseline", baseline, code=2).err
        assert "that passed" in ws.cli("run", "spec.yaml", "--baseline", "latest", code=2).err
        assert "cannot be a baseline" in ws.cli("export", "--baseline", "-o", "base.csv", code=2).err
    assert not (ws.folder / "base.csv").exists()


def test_a_baseline_file_that_lost_rows_is_refused(ws):
    ws.run(rows(60), {"baseline": "none"}, **NO_DROP)
    header, *lines = ws.cli("export", "--baseline").out.splitlines()
    for kept in (lines[:40], lines[1:]):
        ws.write("base.csv", "\n".join([header, *kept]))
        assert "were removed" in ws.cli("run", "spec.yaml", "--baseline", "base.csv", code=2).err


def test_cases_that_stop_passing_the_cheap_check_are_not_left_out_of_a_drop(ws):
    sections = {
        "objective": ["exact_match", {"token_f1": {"when": "exact_match == 0"}}],
        "gates": [{"metric": "token_f1", "max_drop": 0.02}],
    }
    first = ws.run(rows(40, wrong=range(10)), {"baseline": "none"}, **sections).run
    for wrong, status in ((range(2), "passed"), (range(40), "failed")):
        assert ws.run(rows(40, wrong), {"baseline": first}, **sections).status == status


def test_a_drop_that_cannot_be_tested_is_not_noise(ws):
    good = [
        {"id": n, "chat": n % 4, "output": f"the cat sat on mat {n}", "reference": f"the cat sat on mat {n}"}
        for n in range(40)
    ]
    gates = [{"metric": name, "max_drop": 0.02, "significant": True} for name in ("bleu", "exact_match")]
    for data, baseline in ((good, "none"), ([row | {"output": "other words"} for row in good], "latest")):
        run = ws.run(
            {"rows": data, "cluster": "chat"}, {"baseline": baseline}, objective=["bleu", "exact_match"], gates=gates
        )
    assert [(gate.passed, "too few cases or clusters" in gate.reason) for gate in run.gates] == [(False, True)] * 2


def test_a_new_metric_is_not_compared_with_its_sibling(ws):
    data = [row | {"gold": "other"} for row in rows(5, wrong=range(5))]
    ws.run(data, objective=["exact_match"])
    objective = ["exact_match", {"exact_match": {"id": "new", "fields": {"reference": "gold"}}}]
    run = ws.run(data, {"baseline": "latest"}, objective=objective, gates=[{"metric": "new", "max_drop": 0}])
    assert run.gates[0].reason == "The baseline has no such metric."


@pytest.mark.parametrize(
    ("passing", "limit", "status"), [(249, 1, "failed"), (249, 0.999, "failed"), (250, 1, "passed")]
)
def test_one_failure_among_many_trials_is_not_rounded_away(ws, passing, limit, status):
    trials = [{"id": "c", "trial": n, "output": "a" if n < passing else "b", "reference": "a"} for n in range(250)]
    report = ws.run(trials, objective=["exact_match"], gates=[{"metric": "exact_match", "min_trials": limit}])
    assert report.status == status and f"under {limit * 100:g}% of" in report.gates[0].reason


def test_a_narrow_miss_is_given_with_enough_digits_to_show(ws):
    gates = [{"metric": "exact_match", "min": 0.6667}]
    assert (
        ws.run(rows(3, wrong=[0]), objective=["exact_match"], gates=gates).gates[0].reason == "0.66667 is below 0.6667."
    )


def test_an_unset_variable_names_no_baseline(ws):
    ws.run(rows(2, wrong=[0, 1]), objective=["exact_match"])
    ws.spec(rows(2, wrong=[0, 1]), **NO_DROP)
    assert "name is empty" in ws.cli("run", "spec.yaml", "--baseline", "", code=2).err


def test_an_altered_run_is_no_pass(ws):
    genuine = ws.run(rows(2), objective=["exact_match"], gates=[{"metric": "exact_match", "min": 1}])
    ws.sql("UPDATE scores SET value = 0")
    with pytest.raises(AssertionError, match="not genuine"):
        evalstack.load_run().assert_passed()
    with pytest.warns(UserWarning, match="not genuine"):
        genuine.to_frame()


def test_a_comparison_says_that_a_side_is_incomplete(ws):
    def breaks_on_wrong_answers(output, reference):
        return 1 / (output == reference)

    for wrong in ([], [0]):
        evalstack.run({"name": "test", "objective": [breaks_on_wrong_answers]}, data=rows(3, wrong))
    [note] = evalstack.compare("previous", "latest").notes
    assert note.startswith("B: The run's status is `incomplete`.")


def test_finishing_a_run_that_compared_nothing_does_not_make_it_a_first_run(ws, monkeypatch):
    """An interrupted run of many cases has no time to compare, and so names no baseline."""
    asked = []
    monkeypatch.setattr(Jobs, "start", lambda _, about, job: asked.append(job.args[0].baseline))
    first = ws.run(rows(2), {"baseline": "none"}, **NO_DROP)
    later = ws.run(options={"baseline": first})
    with closing(Store.open(ws.store)) as store:
        work.start_run_of_errors(Jobs(ws.folder, ws.store), store, later.run)
        ws.sql("UPDATE runs SET report = json_set(report, '$.baseline', NULL)")
        for run in (first, later):
            work.start_run_of_errors(Jobs(ws.folder, ws.store), store, run.run)
    assert asked == [first.run, "none", None]


def test_a_budget_is_a_number(ws):
    assert "no amount of dollars" in ws.cli("failures", "--budget-usd", "inf", code=2).err
