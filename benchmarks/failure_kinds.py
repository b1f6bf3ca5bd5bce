"""How well `failures` finds known groups: python benchmarks/failure_kinds.py BANKING77.jsonl [--many]

Each line of the file has a text in `input` and its intent in `reference`. With --many, it times 10,000 reasons.
"""

import json
import random
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import fmean

from evalstack.reports.failures.grouping import gist, group_reasons, sort_by_vectors
from evalstack.reports.failures.saved import SavedKind
from evalstack.reports.failures.vectors import by_embeddings, by_words
from evalstack.services.failures.find_kinds import EMBEDDINGS

DRAWS, INTENTS, MANY = 12, 8, 10_000


def names(texts, vectorize, saved=()):
    groups = group_reasons(texts, "rubric", saved, partial(sort_by_vectors, vectorize))
    name_of = {reason: group.name for group in groups for reason in group.reasons}
    return [name_of[gist(text)] for text in texts]


def rand_index(pairs, found):
    from sklearn.metrics import adjusted_rand_score

    return adjusted_rand_score([intent for intent, _ in pairs], found)


def quality(texts):
    draws = [random.Random(seed).sample(sorted(texts), INTENTS) for seed in range(DRAWS)]
    for method, vectorize in (("embeddings", by_embeddings(EMBEDDINGS, [])), ("words", by_words)):
        indices, kept, new = [], [], []
        for intents in draws:
            pairs = [(intent, text) for intent in intents for text in texts[intent]]
            indices.append(rand_index(pairs, names([text for _, text in pairs], vectorize)))
            saved = [SavedKind(name=intent, examples=texts[intent][::5]) for intent in intents[:6]]
            pairs = [pair for at, pair in enumerate(pairs) if at % 5]
            found = list(zip(pairs, names([text for _, text in pairs], vectorize, saved), strict=True))
            kept += [name == intent for (intent, _), name in found if intent in intents[:6]]
            new += [name not in intents for (intent, _), name in found if intent in intents[6:]]
        print(
            f"{method}: adjusted Rand index {fmean(indices):.2f} ({min(indices):.2f} to {max(indices):.2f}); ", end=""
        )
        print(f"put in their saved kind {fmean(kept):.0%}, seen to be new {fmean(new):.0%}", flush=True)


def many(texts):
    rng, started = random.Random(0), time.process_time()
    intents = rng.choices(rng.sample(sorted(texts), INTENTS), k=MANY)
    pairs = [(intent, " ".join(rng.sample(texts[intent], 3))) for intent in intents]
    found = names([text for _, text in pairs], by_embeddings(EMBEDDINGS, []))
    seconds = time.process_time() - started
    print(f"{MANY:,} reasons: {seconds:.1f} s of CPU, adjusted Rand index {rand_index(pairs, found):.2f}")


if __name__ == "__main__":
    by_intent = defaultdict(list)
    for row in map(json.loads, Path(sys.argv[1]).read_text().splitlines()):
        by_intent[row["reference"]].append(row["input"])
    (many if "--many" in sys.argv else quality)(by_intent)
