"""The split of the labels, what is fitted to them, and the verdicts."""

import runpy

import numpy as np
import pytest
from support.workspace import ROOT

from evalstack.labels.held_out import HeldOut
from evalstack.labels.outputs import JudgeLabels
from evalstack.labels.tuning import fits
from evalstack.specs.loader import load
from evalstack.stats.candidates import Contender, decide

SIMULATION = runpy.run_path(ROOT / "benchmarks" / "tuning_errors.py")
tables = SIMULATION["tables"]


@pytest.mark.parametrize(("pass_rate", "group_size"), [(0.5, 1), (0.9, 5)])
def test_a_useless_candidate_is_rarely_called_better(pass_rate, group_size):
    assert SIMULATION["share_called_better"](100, pass_rate, group_size, tunings=100) <= 0.05


def verdict(people, present, candidate, groups=None):
    groups = np.arange(len(people)) if groups is None else groups
    contender = Contender(tables(people, candidate), is_cheaper=True)
    return decide(tables(people, present), [contender], groups, is_ordered=False)[0]


def test_a_judge_that_passes_all_is_not_as_good_where_nearly_all_pass():
    people = np.arange(1000) % 50 > 0
    found = verdict(people, people, np.ones(1000, bool))
    assert found.accuracy_ci[0] > -0.05 and (found.kappa_difference, found.verdict) == (-1, "worse")


def test_repeats_of_one_case_are_no_further_evidence():
    people = np.arange(200) % 2 == 0
    present = people ^ (np.arange(200) < 20)
    assert verdict(people, present, people).verdict == "better"
    assert verdict(people, present, people, np.arange(200) // 10).verdict != "better"


def test_the_labels_that_are_said_to_be_needed_settle_it():
    def at(n):
        people = np.arange(n) % 2 == 0
        return verdict(people, people ^ (np.arange(n) % 20 == 0), people ^ (np.arange(n) % 20 == 1))

    assert at(60).verdict == "unclear" and at(at(60).outputs_needed + 20).verdict == "as good"


def test_related_outputs_stay_on_one_side_of_the_split(ws, provider):
    def row(i):
        output = "yes" if i >= 200 else f"Answer {i % 100}." if i % 3 else f" answer  {i % 100}."
        return {"id": f"c{i}", "input": f"Q{i // 2}", "output": output, "user": f"u{i // 4}", "human": 1}

    data = {"rows": [row(i) for i in range(300)], "cluster": "user"}
    stack = load(ws.spec(data, **provider.judging(), human={"labels": {"quality": "human"}}))
    split = HeldOut(JudgeLabels.read(stack.metrics[0], stack, None)).split()
    stack.dataset.close()
    assert len(split.learning) + len(split.testing) == 300 and 90 < len(split.testing) < 210

    def shared(field):
        learnt, tested = ({"".join(o.case[field].lower().split()) for o in part} for part in vars(split).values())
        return learnt & tested

    assert (shared("input"), shared("user"), shared("output")) == (set(), set(), {"yes"})


def test_a_threshold_stays_within_its_bounds():
    values, passes = np.array([0.1, 0.3, 0.6, 0.8, 0.9]), np.array([0, 0, 0, 1, 1.0])
    assert (fits.threshold(values, passes, 0, 1), fits.threshold(values, passes, 0, 0.5)) == (0.7, 0.45)


def test_the_local_judge_is_blended_with_a_metric_that_knows_more(ws):
    def row(i):
        right = i % 2 == 0
        return {
            "input": f"Code {i}?",
            "output": f"K{i}",
            "reference": f"K{i}",
            "key": f"K{i + 1 - right}",
            "human": right,
        }

    objective = [{"exact_match": {"fields": {"reference": "key"}}}, {"token_f1": {"fields": {"reference": "human"}}}]
    sections = {"judge_model": "local", "objective": objective, "human": {"labels": {"correctness": "human"}}}
    ws.spec([row(i) for i in range(44)], judge=[{"use": "correctness"}], **sections)
    found = ws.cli("tune", "spec.yaml", "--write", "--json").json
    assert (found["recommended"], found["written"]["calibration"]["kappa"]) == ("blend", 1)
    text = (ws.folder / "registry/judges/correctness_tuned.yaml").read_text()
    assert "exact_match: " in text and "token_f1" not in text  # that one reads the labels
    ws.run([row(i) for i in (100, 101)], judge=[{"use": "correctness_tuned"}], **sections)
    assert sorted(ws.scores("correctness").values()) == [0, 1]


def test_a_blend_is_another_judge_once_a_metric_of_it_changes(ws):
    def versions(value, **other):
        judge = [{"use": "correctness", "model": "local", "blend": {"metrics": {"contains": 2}}}]
        objective = [{"contains": {"value": value}}, {"length": {"max": 9} | other}]
        cases = [{"input": "Why?", "output": "So", "reference": "So"}]
        stack = load(ws.spec(cases, judge=judge, objective=objective, composite={"all": {"correctness": 1}}))
        lineages = {wired.id: wired.metric.lineage for wired in stack.metrics}
        return {lineages["correctness"].judge.hash, lineages["all"].own.hash}

    assert versions("a") == versions("a", max=5) and versions("a").isdisjoint(versions("b"))
