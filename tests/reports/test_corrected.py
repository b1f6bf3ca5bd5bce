"""Labels correct a value only where they measure the same quantity."""

import csv
import json
import re

import pytest
from support.claims import judge_claims

import evalstack

CLAIMS = ["faithfulness", "context_recall", "tool_groundedness"]


def answer(request):
    if '"claims"' in request.prompt:
        return judge_claims(request)
    passages = re.findall(r"<passage>\n(.*)", request.prompt)
    return json.dumps({"passages": [{"number": n, "relevant": text != "No."} for n, text in enumerate(passages, 1)]})


def cases(labels):
    """A perfect judge gives 1, 0.5, 1 and 0 in turn. `labels` are those of the four."""
    text = "It is red. It is big."
    sources = [["It is red.", "It is big."], ["It is red.", "No."], ["It is big.", "It is red."], ["No.", "No."]]
    return [
        {"id": f"c{i}", "input": "What is it?", "output": text, "reference": text, "contexts": sources[i % 4]}
        | {"tool_calls": [{"name": "look", "arguments": {}, "result": " ".join(sources[i % 4])}], "h": labels[i % 4]}
        for i in range(52)
    ]


def test_each_judge_of_a_share(ws, provider):
    provider.answer = answer
    names = [*CLAIMS, "context_precision"]
    variants = {"mean": None, "half": 0.5, "whole": 1}
    metrics = {f"{name}_{kind}": (name, {"pass_at": at}) for name in names for kind, at in variants.items()}
    metrics["ranked"] = "context_precision", {"ranked": True, "pass_at": 1}
    sections = provider.judging(*({name: {"id": id, **given}} for id, (name, given) in metrics.items()), layer="rag")

    def corrected(labels):
        run = ws.run(cases(labels), **sections, human={"labels": dict.fromkeys(metrics, "h"), "random": True})
        for result in run.results:
            assert (result.corrected is None) == (result.not_corrected is not None)
            assert result.corrected is None or result.corrected.value == pytest.approx(result.value)
        return {result.metric for result in run.results if result.corrected}

    whole = {f"{name}_whole" for name in names}
    for labels in (["yes", "no", "yes", "no"], [1, 0, 1, 0], ["yes", 0.5, "yes", "no"]):
        assert corrected(labels) == whole
    assert "not corrected for the judge's errors: its labels say only" in " ".join(ws.cli("show").out.split())
    assert corrected(["1", "0,5", "yes", "0"]) == metrics.keys() - {"ranked"}


@pytest.mark.parametrize(("labels", "expected"), [(["pass", "fail"] * 2, None), (["1", "0.5", "1", "0"], 0.625)])
def test_labels_from_a_review(ws, provider, labels, expected):
    provider.answer = answer
    ws.run(cases(labels), **provider.judging("faithfulness", layer="rag"), human={"sample": 1})
    ws.cli("review", "export", "-o", "queue.csv")
    queue = csv.DictReader((ws.folder / "queue.csv").read_text("utf-8-sig").splitlines(keepends=True))
    ws.write("ada.csv", "item,label\n" + "".join(f"{r['item']},{labels[int(r['case'][1:]) % 4]}\n" for r in queue))
    ws.cli("review", "import", "ada.csv")
    [result] = evalstack.load_run().results
    assert (result.value, result.corrected and result.corrected.value) == (0.625, pytest.approx(expected))
    assert bool(result.not_corrected) == (expected is None)


def test_a_calibration_on_yes_or_no_corrects_only_a_rate_of_wholly_right_cases(ws, provider):
    provider.answer = answer
    metrics = [{"faithfulness": {"id": f"at{at}", "pass_at": at}} for at in (0.5, 1)]
    ws.spec(
        cases(["yes", "no"] * 2),
        **provider.judging(*metrics, layer="rag"),
        human={"labels": {"at0.5": "h", "at1": "h"}},
    )
    evalstack.calibrate("spec.yaml")
    half, whole = ws.run().results
    assert (half.corrected, "say only whether" in half.not_corrected) == (None, True)
    assert (whole.corrected.method, whole.corrected.value) == ("Rogan-Gladen", pytest.approx(0.5))
