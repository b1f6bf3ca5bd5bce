"""What a calibration is evidence of: for `min_kappa`, and for drift."""

import json
import re
from datetime import UTC, datetime

import pytest
from support.provider import grade
from support.workspace import rows

import evalstack
from evalstack.labels.in_force import index_in_force
from evalstack.labels.records import CalibrationInForce
from evalstack.registry.labels import JudgeUse
from evalstack.reports.evidence import Evidence, shortfall
from evalstack.reports.report import Coverage, Result
from evalstack.specs.sections import Gate

OWN = JudgeUse("test", "rubric")


def write(ws, provider, labels, pass_at=None, **gate):
    """The judge gives 5 to the odd cases and 1 to the even."""
    provider.answer = lambda request: grade(5 if int(re.search(r"Question (\d+)", request.prompt)[1]) % 2 else 1)
    data = [row | {"human": label} for row, label in zip(rows(len(labels)), labels, strict=True)]
    judge = provider.judging({"rubric": {"criteria": "Right.", "pass_at": pass_at}})
    gates = [{"metric": "rubric", "min_kappa": 0.6, **gate}]
    ws.spec(data, **judge, human={"labels": {"rubric": "human"}}, gates=gates)


def test_a_small_calibration_passes_no_gate_and_displaces_none(ws, provider):
    write(ws, provider, [1, 5])
    assert evalstack.calibrate("spec.yaml").judges[0].in_force
    assert "has 2 labels, under `min_labels` (50)" in ws.run().gates[0].reason

    write(ws, provider, [1, 1, 5, 5] * 13)
    evalstack.calibrate("spec.yaml")
    write(ws, provider, [1, 5])
    assert "too small to displace the one on 52 labels" in ws.cli("calibrate", "spec.yaml").out
    assert ws.run().gates[0].reason == "Kappa 0.000 on 52 labels is below 0.6."

    write(ws, provider, [1, 5], min_labels=2)
    assert ws.run().gates[0].reason == "Kappa 1.000 on 2 labels meets 0.6."


def test_a_calibration_is_of_the_model_that_was_served(ws, provider):
    write(ws, provider, [1, 5] * 3, min_labels=6)
    evalstack.calibrate("spec.yaml")
    assert ws.run().status == "passed"
    provider.served = "served-2026-12-01"
    assert ws.run(options={"fresh": True}).status == "failed"
    assert (
        "served-2026-12-01 gave 6 scores here, but the calibration is of served-2026-01-01" in ws.last.gates[0].reason
    )
    evalstack.calibrate("spec.yaml")
    assert ws.run().status == "passed"


@pytest.mark.parametrize(
    ("sizes", "expected"), [([200, 2], 0), ([200, 50], 1), ([200, 60, 49], 1), ([40, 2], 0), ([2, 40], 1), ([9, 9], 1)]
)
def test_which_calibration_is_in_force(sizes, expected):
    assert index_in_force([(n, OWN) for n in sizes], OWN) == expected


@pytest.mark.parametrize(("own", "other", "expected"), [(50, 200, 0), (49, 50, 1), (9, 9, 0)])
def test_a_metrics_own_calibration_comes_first_if_it_is_large_enough(own, other, expected):
    assert index_in_force([(own, OWN), (other, JudgeUse("other", "rubric"))], OWN) == expected


def half_wrong(provider, **marks):
    """Every other text is wrong. The judge sees that only where its column marks it with `WRONG`."""
    provider.answer = lambda request: grade("fail" if "WRONG" in request.prompt else "pass")
    return [
        {"id": f"c{i}", "input": f"Q{i}", "ok": "no" if i % 2 else "yes"}
        | {column: f"Title {column} {i}\n{mark * (i % 2)}" for column, mark in marks.items()}
        for i in range(6)
    ]


def kappa_gates(ws, provider, data, name="test", **judges):
    metrics = [{"rubric": {"id": id, "criteria": "Right.", "scale": "pass_fail"} | more} for id, more in judges.items()]
    gates = [{"metric": id, "min_kappa": 0.6, "min_labels": 6} for id in judges]
    ws.spec(data, name=name, **provider.judging(*metrics), human={"labels": dict.fromkeys(judges, "ok")}, gates=gates)


@pytest.mark.both_stores
def test_another_specs_calibration_does_not_hide_a_metrics_own(ws, provider):
    for name, mark in (("german", "FALSCH"), ("english", "WRONG")):
        kappa_gates(ws, provider, half_wrong(provider, output=mark), name, right={})
        evalstack.calibrate("spec.yaml")
    for name, kappa in (("german", 0), ("english", 1), ("uncalibrated", 1)):
        kappa_gates(ws, provider, half_wrong(provider, output="FALSCH"), name, right={})
        assert ws.run().results[0].calibration.kappa == kappa
        assert ws.last.gates[0].passed == bool(kappa)


def test_one_judge_on_two_fields_has_a_calibration_for_each(ws, provider):
    data = half_wrong(provider, summary="FALSCH", title="WRONG")
    kappa_gates(
        ws, provider, data, **{f"{field}_right": {"fields": {"output": field}} for field in ("summary", "title")}
    )
    evalstack.calibrate("spec.yaml")
    assert [gate.passed for gate in ws.run().gates] == [False, True]


@pytest.mark.parametrize("change", [{"extract": "Title.*"}, {"fields": {"output": "summary"}}])
def test_a_calibration_is_of_the_text_that_the_judge_saw(ws, provider, change):
    data = half_wrong(provider, output="WRONG", summary="FALSCH")
    kappa_gates(ws, provider, data, right={})
    evalstack.calibrate("spec.yaml")
    assert ws.run().status == "passed"
    kappa_gates(ws, provider, data, right=change)
    assert "calibrated with another `extract`, or on another field" in ws.run().gates[0].reason
    assert ws.last.results[0].corrected is None


def test_labelled_outputs_that_the_judge_skipped_are_lost_evidence(ws, provider):
    def answer(request):
        verdict = "contradicted" if "costs 95" in request.prompt else "supported"
        claim = {"claim": "It has a price.", "evidence": "It costs 59.", "reason": "So it says.", "verdict": verdict}
        return json.dumps({"claims": [] if "Perhaps" in request.prompt else [claim]})

    provider.answer = answer
    said = {"It costs 59.": "yes", "It costs 95.": "no", "Perhaps it is free.": "no"}
    data = [{"input": text, "contexts": ["It costs 59."], "output": text, "ok": ok} for text, ok in said.items()]
    judge = provider.judging({"faithfulness": {"pass_at": 1}}, layer="rag")
    ws.spec(data, **judge, human={"labels": {"faithfulness": "ok"}})
    assert "nothing to score in 1 labelled case" in ws.cli("calibrate", "spec.yaml").out
    ws.run(data[:2], **judge, gates=[{"metric": "faithfulness", "min_kappa": 0.6, "min_labels": 2}])
    assert "In its calibration, 1 of 3 cases have no verdict" in ws.last.gates[0].reason


@pytest.mark.parametrize(
    ("n", "errors", "calibrated", "served", "is_enough"),
    [
        (50, 0, {"a": 48}, {"a": 9}, True),  # a tie or an empty answer takes no call
        (50, 0, {}, {}, True),
        (60, 0, {"a": 30, "b": 30}, {"a": 5, "b": 4}, True),
        (200, 0, {"a": 199, "b": 1}, {"b": 9}, False),
        (200, 0, {"a": 200}, {"a": 999, "b": 1}, False),
        (200, 0, {}, {"a": 9}, False),
        (49, 0, {"a": 49}, {"a": 9}, False),
        (90, 10, {"a": 90}, {"a": 9}, True),
        (90, 11, {"a": 90}, {"a": 9}, False),
    ],
)
def test_the_evidence_that_min_kappa_needs(n, errors, calibrated, served, is_enough):
    figures = {"accuracy": 1, "kappa": 1, "kappa_ci": None, "pass_at": None, "calibrated_at": datetime.now(UTC)}
    result = Result(
        **dict.fromkeys(["metric", "target", "layer", "version", "signature", "metric_version"], "x"),
        value=1,
        coverage=Coverage(meant=9, lost=0),
        models_served=served,
        calibration=CalibrationInForce(n=n, errors=errors, models_served=calibrated, **figures),
    )
    lack = shortfall(Gate(metric="x", min_kappa=0.6), "min_kappa", Evidence(result, None, {}, False))
    assert (lack is None) == is_enough


def test_agreement_on_five_levels_does_not_vouch_for_a_later_pass_at(ws, provider):
    labels = [1, 4] * 3  # near the judge's 1 and 5, but people pass nothing at the top level
    write(ws, provider, labels, min_labels=6)
    assert evalstack.calibrate("spec.yaml").judges[0].kappa > 0.9 and ws.run().gates[0].passed
    write(ws, provider, labels, pass_at=1, min_labels=6)
    [gate] = ws.run().gates
    assert not gate.passed and "calibrated on 5 levels" in gate.reason
    assert evalstack.calibrate("spec.yaml").judges[0].kappa == 0


def test_min_labels_alone_is_a_mistake(ws, provider):
    gates = [{"metric": "quality", "min": 0.5, "min_labels": 9}]
    assert "Give `min_kappa` too" in ws.refusal(rows(1), **provider.judging(), gates=gates)


def test_drift_compares_calibrations_at_one_threshold(ws, provider):
    def drift(labels, pass_at):
        write(ws, provider, labels, pass_at)
        return evalstack.calibrate("spec.yaml").judges[0].drift

    assert drift([1, 3], 0.5) is None  # too small to measure a fall from
    assert drift([1, 3] * 25, 0.5) is None
    assert drift([1, 3] * 25, 0.75) is None
    assert "fell from 100% to 50%" in drift([1, 1] * 25, 0.5)
    assert "fell from 100% to 50%" in drift([1, 3], 0.5)
