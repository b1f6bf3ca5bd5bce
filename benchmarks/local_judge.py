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

RESAMPLES = 2000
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


def show(name: str, figure: Callable[[Any, Any], float], pairs: list[tuple[bool, float]]) -> None:
    """A figure over (human, judge) pairs, with its 95% percentile bootstrap interval."""
    table = np.array(pairs)
    draws = np.random.default_rng(0).integers(len(table), size=(RESAMPLES, len(table)))
    low, high = np.percentile([figure(*table[draw].T) for draw in draws], [2.5, 97.5])
    print(f"{name:28} {figure(*table.T):.3f} [{low:.3f}, {high:.3f}]  n={len(table)}", flush=True)


def correctness(data: Path, model: dict[str, str]) -> None:
    rows = judged(data, {"judge": [{"use": "correctness"}]}, model)
    for judge, field in (("local", "value"), ("GPT-4", "judge_label")):
        pairs = [(row["human_label"], row[field]) for row in rows if row[field] is not None]
        show(f"NQ301 {judge} kappa", cohen_kappa_score, pairs)
        show(f"NQ301 {judge} accuracy", accuracy_score, pairs)


def faithfulness(data: Path, model: dict[str, str]) -> None:
    rows = judged(data, {"rag": ["faithfulness"]}, model)
    human = [row["human_label"] == "supported" for row in rows]
    lowest = [min(claim["probability"] for claim in row["details"]["claims"]) for row in rows]
    for judge, ranks, field in (("local", lowest, "value"), ("GPT-4", [r["judge_score"] for r in rows], "judge_score")):
        verdicts = [row[field] == 1 for row in rows]
        show(f"WiCE {judge} ROC AUC", roc_auc_score, list(zip(human, ranks, strict=True)))
        show(f"WiCE {judge} accuracy", accuracy_score, list(zip(human, verdicts, strict=True)))
        passed = [label for label, verdict in zip(human, verdicts, strict=True) if verdict]
        print(f"WiCE {judge} passes {sum(passed)} of {sum(human)} supported claims, and {passed.count(False)} others")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nq301", type=Path)
    parser.add_argument("wice", type=Path, nargs="?")
    parser.add_argument("--model", default="local")
    parser.add_argument("--precision", default="float32")
    arguments = parser.parse_args()
    chosen = {"model": arguments.model, "precision": arguments.precision}
    correctness(arguments.nq301, chosen)
    if arguments.wice:
        faithfulness(arguments.wice, chosen)
