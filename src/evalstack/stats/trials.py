"""Repeated trials of a task."""

from math import comb

import numpy as np

from evalstack.stats.intervals import Floats, Indices, compact

LARGEST_K = 16


def pass_rates(passed: Floats, tasks: Indices) -> dict[str, Floats]:
    """For each task, the chance that all of k trials pass (pass^k, as in tau-bench) and that any does (pass@k)."""
    tasks = compact(tasks)
    counted = np.stack([np.bincount(tasks, passed).round(), np.bincount(tasks)], axis=1).astype(int)
    kinds, kind_of_task = np.unique(counted, axis=0, return_inverse=True)
    ks = range(1, min(int(counted[:, 1].min()), LARGEST_K) + 1)
    every = {f"pass^{k}": [comb(s, k) / comb(r, k) for s, r in kinds.tolist()] for k in ks}
    some = {f"pass@{k}": [1 - comb(r - s, k) / comb(r, k) for s, r in kinds.tolist()] for k in ks}
    return {name: np.array(chances)[kind_of_task.ravel()] for name, chances in (every | some).items()}
