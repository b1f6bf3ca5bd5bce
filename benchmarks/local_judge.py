"""The local judge's agreement with human labels, beside GPT-4's. docs/local-judge.md describes the two files."""

import argparse
import json
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, cohen_kappa_score, roc_auc_score  # type: ignore[import-untyped]

from evalstack.stats.logistic import Regression
from evalstack.tasks.judging.local.claims import discounted
from evalstack.tasks.judging.local.correctness import Signals

RESAMPLES = 2000
FOLDS = 10
DISCOUNTS = (0, 0.25, 0.5, 1)
SCORES = """
SELECT l.case_id, s.value, COALESCE(s.details, o.details) FROM score_lineage l
JOIN scores s ON s.id = l.score_id LEFT JOIN scores o ON o.id = s.origin WHERE s.status = 'scored'
"""


def judged(data: Path, metrics: dict[str, Any], model: dict[str, str]) -> list[dict[str, Any]]:
    """The file's rows, each with the `value` and `details` that `evalstack run` stores for it."""
    with tempfile.TemporaryDirectory() as folder:
        spec, store = Path(folder, "local-judge.yaml"), Path(folder, "store.db")
        judge = {"models": {"embedded": model}, "judge_model": "embedded"}
        spec.write_text(json.dumps({"name": "local-judge", "dataset": str(data.resolve()), **judge, **metrics}))
        command = [sys.executable, "-m", "evalstack", "run", str(spec), "--store", str(store)]
        subprocess.run(command, check=True, stdout=sys.stderr)
        with closing(sqlite3.connect(store)) as database:
            found = {case: {"value": v, "details": json.loads(d)} for case, v, d in database.execute(SCORES)}
    with data.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    if len(found) != len(rows):
        sys.exit(f"Only {len(found)} of the {len(rows)} rows of {data} were scored.")
    return [row | found[row["id"]] for row in rows]


def show(name: str, figure: Callable[[Any, Any], float], pairs: list[tuple[bool, float]], groups: Any = None) -> None:
    """A figure over (human, judge) pairs, with its 95% percentile bootstrap interval over groups, or else over rows."""
    table = np.array(pairs)
    groups = np.arange(len(table)) if groups is None else np.array(groups)
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    draws = np.random.default_rng(0).integers(len(members), size=(RESAMPLES, len(members)))
    resampled = (table[np.concatenate([members[at] for at in draw])] for draw in draws)
    low, high = np.percentile([figure(*rows.T) for rows in resampled], [2.5, 97.5])
    print(f"{name:36} {figure(*table.T):.3f} [{low:.3f}, {high:.3f}]  n={len(table)}", flush=True)


def fitted(rows: list[dict[str, Any]]) -> Regression:
    """The weights of the signals, from the rows that they decide."""
    weighed = [row for row in rows if "signals" in row["details"]]
    signals = np.array([Signals(**row["details"]["signals"]).weighed() for row in weighed])
    return Regression.fit(signals, np.array([row["human_label"] for row in weighed], dtype=float))


def cross_validated(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows, each with the verdict `held_out` of weights that were fitted without its question."""
    questions = np.random.default_rng(0).permutation(sorted({row["input"] for row in rows}))
    fold = {question: at % FOLDS for at, question in enumerate(questions)}
    fits = [fitted([row for row in rows if fold[row["input"]] != left_out]) for left_out in range(FOLDS)]

    def verdict(row: dict[str, Any]) -> bool:
        if "signals" not in row["details"]:
            return bool(row["value"])
        fit = fits[fold[row["input"]]]
        return Signals(**row["details"]["signals"]).probability(fit.intercept, tuple(fit.weights)) >= 0.5

    return [row | {"held_out": verdict(row)} for row in rows]


def correctness(rows: list[dict[str, Any]]) -> None:
    judges = {"local": "value", "GPT-4": "judge_label"}
    if any("signals" in row["details"] for row in rows):
        fit, rows = fitted(rows), cross_validated(rows)
        judges["cross-validated"] = "held_out"
        print(f"Fitted to all rows: intercept {fit.intercept:.2f}, weights {fit.weights.round(2)}")
    for judge, field in judges.items():
        given = [row for row in rows if row[field] is not None]
        pairs, questions = [(row["human_label"], row[field]) for row in given], [row["input"] for row in given]
        show(f"NQ301 {judge} kappa", cohen_kappa_score, pairs, questions)
        show(f"NQ301 {judge} accuracy", accuracy_score, pairs, questions)
        print(f"NQ301 {judge} passes {pairs.count((True, 1))} right answers, and {pairs.count((False, 1))} wrong ones")


def discounts(rows: list[dict[str, Any]], human: list[bool]) -> None:
    """Each discount for a missing term, and on each fold the one that is best on the others."""
    claims = [row["details"]["claims"] for row in rows]
    ranks = np.array(
        [[min(discounted(**c["signals"], each=each) for c in own) for own in claims] for each in DISCOUNTS]
    )
    labels, folds, held_out = np.array(human), np.arange(len(rows)) % FOLDS, np.zeros(len(rows))
    for each, ranked in zip(DISCOUNTS, ranks, strict=True):
        print(f"WiCE ROC AUC with a discount of {each}: {roc_auc_score(labels, ranked):.3f}")
    for fold in range(FOLDS):
        best = np.argmax([roc_auc_score(labels[folds != fold], ranked[folds != fold]) for ranked in ranks])
        held_out[folds == fold] = ranks[best, folds == fold]
    show("WiCE cross-validated ROC AUC", roc_auc_score, list(zip(human, held_out, strict=True)))


def faithfulness(rows: list[dict[str, Any]]) -> None:
    human = [row["human_label"] == "supported" for row in rows]
    lowest = [min(claim["probability"] for claim in row["details"]["claims"]) for row in rows]
    for judge, ranks, field in (("local", lowest, "value"), ("GPT-4", [r["judge_score"] for r in rows], "judge_score")):
        verdicts = [row[field] == 1 for row in rows]
        show(f"WiCE {judge} ROC AUC", roc_auc_score, list(zip(human, ranks, strict=True)))
        show(f"WiCE {judge} accuracy", accuracy_score, list(zip(human, verdicts, strict=True)))
        passed = [label for label, verdict in zip(human, verdicts, strict=True) if verdict]
        print(f"WiCE {judge} passes {sum(passed)} of {sum(human)} supported claims, and {passed.count(False)} others")
    if "signals" in rows[0]["details"]["claims"][0]:
        discounts(rows, human)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nq301", type=Path)
    parser.add_argument("wice", type=Path, nargs="?")
    parser.add_argument("--model", default="local")
    parser.add_argument("--precision", default="float32")
    arguments = parser.parse_args()
    chosen = {"model": arguments.model, "precision": arguments.precision}
    correctness(judged(arguments.nq301, {"judge": [{"use": "correctness"}]}, chosen))
    if arguments.wice:
        faithfulness(judged(arguments.wice, {"rag": ["faithfulness"]}, chosen))
