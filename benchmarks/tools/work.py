"""What the harness asks of a peer's script: python SCRIPT METRIC,METRIC [cache]. The script prints its first mean."""

import json
import os
import sys
from pathlib import Path

METRICS, CACHE = sys.argv[1].split(","), "cache" in sys.argv[2:]
CASES = list(map(json.loads, Path("cases.jsonl").read_text().splitlines()))
CRITERIA, MODEL, AT_ONCE = os.environ["CRITERIA"], "gpt-4o-mini", 64
IS_JUDGED = METRICS[0] != "exact_match"


def reference_metric(name):
    """For a tool that has no ROUGE or BLEU of its own: a function of the output and the reference."""
    if name == "bleu":
        from sacrebleu import BLEU

        bleu = BLEU(effective_order=True)
        return lambda given, wanted: bleu.sentence_score(given, [wanted]).score / 100
    from rouge_score.rouge_scorer import RougeScorer

    rouge = RougeScorer([name])
    return lambda given, wanted: rouge.score(wanted, given)[name].fmeasure


def finish(values):
    print(sum(values) / len(CASES))
