"""A sample that a gate rests on is filled up, since a handful of cases would pass nearly any limit."""

from collections.abc import Sequence
from dataclasses import replace

from evalstack.core.cases import FAULT
from evalstack.core.versions import in_sample
from evalstack.engine.compiler.skip_rules import SkipRules, with_sources
from evalstack.specs.loader import Stack
from evalstack.specs.sections import FEWEST_CASES
from evalstack.specs.wiring import WiredMetric


def with_filled_samples(metrics: Sequence[WiredMetric], stack: Stack) -> list[WiredMetric]:
    """The metrics, with each `sample` that is too small for one of the stack's gates raised."""
    shares = {wired.id: wired.metric.sample for wired in metrics if wired.metric.sample}
    for gated in {gate.metric for gate in stack.spec.gates}:
        chain = with_sources(gated, stack)
        if sampled := [wired.id for wired in chain if wired.id in shares]:
            needed = _share_needed(
                SkipRules.of(chain[-1], stack.target_names[0], stack), min(shares[name] for name in sampled), stack
            )
            shares |= {name: max(shares[name], needed) for name in sampled}
    return [
        wired
        if shares.get(wired.id) == wired.metric.sample
        else replace(wired, metric=wired.metric.model_copy(update={"sample": shares[wired.id]}))
        for wired in metrics
    ]


def _share_needed(skip_rules: SkipRules, share: float, stack: Stack) -> float:
    """Counting only the cases that the data does not rule out."""
    inside: set[str] = set()
    outside: set[str] = set()
    for case in stack.dataset:
        if FAULT not in case.fields and not skip_rules.excludes(case.fields):
            (inside if in_sample(case.id, share) else outside).add(case.id)
            if len(inside) == FEWEST_CASES:
                return share
    return _share_with(FEWEST_CASES - len(inside), outside, share)


def _share_with(wanted: int, case_ids: set[str], low: float) -> float:
    """A share that takes just so many of these cases, by bisection."""
    high = 1.0
    while len(case_ids) > wanted and low < (middle := (low + high) / 2) < high:
        taken = {case_id for case_id in case_ids if in_sample(case_id, middle)}
        if len(taken) >= wanted:
            high, case_ids = middle, taken
        else:
            low, case_ids, wanted = middle, case_ids - taken, wanted - len(taken)
    return high
