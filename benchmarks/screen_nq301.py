"""A screen before GPT-4's recorded verdicts on NQ301: one whole run, then many other draws of its pilot and audit.

python benchmarks/screen_nq301.py nq301_judged.jsonl [--local-judge] [--store FILE]

Rows have `id`, `input`, `output`, `reference`, `human_label` and `judge_label`. No remote model is called.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import logit
from screen_simulation import screen
from sklearn.metrics import cohen_kappa_score

import evalstack
from evalstack.engine.screening.rounds import draw_order
from evalstack.stats.intervals import Z

LEXICAL = ["exact_match", "contains", "token_f1", "edit_similarity", "rouge", "chrf"]
SIGNALS = {
    "local judge, six lexical metrics, similarity": ["local", *LEXICAL, "similarity"],
    "local judge, token_f1, contains": ["local", "token_f1", "contains"],
    "six lexical metrics, similarity": [*LEXICAL, "similarity"],
    "token_f1, contains": ["token_f1", "contains"],
}
DRAWS = 300


def gpt4(judge_label):
    return float(judge_label)


def run(rows, signals, store):
    """The whole product, with the recorded verdict in the place of a call."""
    judges = [
        # Flan-T5 alone, as the weights of `local` were fitted to these rows.
        {"use": "correctness", "id": "local", "model": "local/google/flan-t5-base", "weighted": True},
        {gpt4: {"pass_at": 1, "screen": signals}},
    ]
    judges = judges if "local" in signals else judges[1:]
    spec = {"name": "screen", "dataset": {"cluster": "input"}, "objective": [*LEXICAL, "similarity"], "judge": judges}
    report = evalstack.run(spec, data=rows, store=store)
    result = report.result("gpt4")
    own = np.mean([row["judge_label"] for row in rows])
    print(
        f"One run: {result.value:.3f} [{result.ci[0]:.3f}, {result.ci[1]:.3f}] for GPT-4's {own:.3f}; {result.screen}"
    )
    table = report.to_frame().pivot(index="case_id", columns="metric", values="value").loc[[row["id"] for row in rows]]
    return table.assign(local=logit(table["local"].clip(1e-6, 1 - 1e-6))) if "local" in signals else table


def draws(rows, signals):
    """The mean of each figure over other orders of the questions."""
    verdicts, people = (np.array([row[name] for row in rows], dtype=float) for name in ("judge_label", "human_label"))
    found = []
    for draw in range(DRAWS):
        orders = [draw_order([row[field] for row in rows], f"{field} {draw}") for field in ("input", "id")]
        done = screen(signals, verdicts, orders=orders)
        measured, rounds = done.side.measured, done.rounds
        error = measured.mean() - verdicts.mean()
        found.append(
            {
                "unsure past the pilot": np.isnan(rounds.screen.verdicts(signals))[~rounds.in_pilot].mean(),
                "judged": done.asked.mean(),
                "kappa with people": cohen_kappa_score(people, measured.raw),
                "same as GPT-4": (measured.raw == verdicts).mean(),
                "bias": error,
                "own error covers": abs(error) <= Z * measured.screen_error.standard_error + 1e-9,
            }
        )
    return {name: np.mean([each[name] for each in found]) for name in found[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--store", help="keeps the signals for the next time")
    parser.add_argument("--local-judge", action="store_true", help="also as a signal, which takes minutes on a CPU")
    arguments = parser.parse_args()
    tried = {name: signals for name, signals in SIGNALS.items() if arguments.local_judge or "local" not in signals}
    rows = [json.loads(line) for line in arguments.data.read_text(encoding="utf-8").splitlines()]
    rows = [row for row in rows if None not in (row["judge_label"], row["human_label"])]
    with tempfile.TemporaryDirectory() as folder:
        table = run(rows, next(iter(tried.values())), arguments.store or f"{folder}/store.db")
    kappa = cohen_kappa_score(*([row[name] for row in rows] for name in ("human_label", "judge_label")))
    print(f"{len(rows):,} answers; GPT-4's own kappa with people is {kappa:.3f}")
    for name, columns in tried.items():
        figures = draws(rows, table[columns].to_numpy())
        print(f"{name}: " + ", ".join(f"{figure} {value:.3f}" for figure, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
