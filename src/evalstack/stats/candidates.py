"""Is another judge better than the present one, or as good, on the same labelled outputs?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from evalstack.stats import agreement, paired
from evalstack.stats.bootstrap import BUCKETS, FEWEST_UNITS, drawn_totals, percentile_interval
from evalstack.stats.intervals import Floats, Indices, Interval, compact
from evalstack.stats.significance import ALPHA, Z

Verdict: TypeAlias = Literal["better", "as good", "unclear", "worse"]

ACCURACY_MARGIN = 0.05  # by which a judge that is as good may fall short
KAPPA_MARGIN = 0.2  # likewise. Where nearly all answers pass, a judge that passes all is within the first margin


@dataclass(frozen=True)
class Contender:
    """A candidate on the outputs that test it."""

    tables: Floats  # a confusion table for each output, which sums to 1
    is_cheaper: bool = False  # so that it need only be no worse


@dataclass(frozen=True)
class Outcome:
    """How a candidate stands to the present judge."""

    verdict: Verdict
    kappa_difference: float | None
    kappa_ci: Interval | None
    accuracy_difference: float
    accuracy_ci: Interval | None
    p_value: float  # adjusted for the number of candidates
    outputs_needed: int | None  # in all, to settle a verdict that is unclear


def accuracy(tables: Floats) -> Floats:
    """For each output, the share of its labels that the judge agrees with."""
    return np.asarray(np.trace(tables, axis1=1, axis2=2))


def decide(present: Floats, contenders: Sequence[Contender], groups: Indices, *, is_ordered: bool) -> list[Outcome]:
    """Compare each contender with the present judge, output by output. A group is one piece of evidence."""
    groups = compact(groups)
    clusters = groups if groups.max() + 1 < len(groups) else None
    gains = [
        paired.of_means(_closeness(each.tables, is_ordered) - _closeness(present, is_ordered), clusters)
        for each in contenders
    ]
    outcomes = []
    for each, gain, p_value in zip(contenders, gains, paired.holm([gain.p_value for gain in gains]), strict=True):
        right = paired.of_means(accuracy(each.tables) - accuracy(present), clusters) if is_ordered else gain
        kappa, kappa_ci = _kappa_difference(present, each.tables, groups, is_ordered)
        margins = [(right.value, right.interval, ACCURACY_MARGIN), (kappa, kappa_ci, KAPPA_MARGIN)]
        growth = max(_growth_to_fit(*margin, is_one_sided=each.is_cheaper) for margin in margins)
        verdict: Verdict = "unclear"
        if p_value <= ALPHA and gain.value > 0 and kappa is not None and kappa > 0:
            verdict = "better"
        elif growth < 1:
            verdict = "as good"
        elif (p_value <= ALPHA and gain.value < 0) or (kappa_ci and kappa_ci[1] < -KAPPA_MARGIN):
            verdict = "worse"
        needed = _outputs_needed(len(groups), gain, growth) if verdict == "unclear" else None
        outcomes.append(Outcome(verdict, kappa, kappa_ci, right.value, right.interval, p_value, needed))
    return outcomes


def _closeness(tables: Floats, is_ordered: bool) -> Floats:
    """As accuracy, but on an ordered scale a near miss earns a part."""
    if not is_ordered:
        return accuracy(tables)
    levels = np.arange(tables.shape[-1])
    return np.asarray((tables * (1 - abs(levels[:, None] - levels) / levels[-1])).sum((1, 2)))


def _kappa_difference(
    present: Floats, candidate: Floats, groups: Indices, is_ordered: bool
) -> tuple[float | None, Interval | None]:
    """With an interval from a bootstrap that draws the same groups for both judges."""
    before, after = (agreement.kappa(tables.sum(0), weighted=is_ordered) for tables in (present, candidate))
    if before is None or after is None:
        return None, None
    size, difference = min(int(groups.max()) + 1, BUCKETS), after - before
    if size < FEWEST_UNITS:
        return difference, None

    def drawn(tables: Floats) -> Floats:
        sums = np.zeros((size, *tables.shape[1:]))
        np.add.at(sums, groups % size, tables)
        return agreement.kappas(drawn_totals(sums), is_ordered)

    low, high = percentile_interval(drawn(candidate) - drawn(present)) or (difference, difference)
    # A bootstrap cannot draw a disagreement that it has not seen. Wilson's bound allows for a few.
    table = present.sum(0) / len(present)
    unseen = min(1, Z**2 / (size + Z**2) / max(1 - float(table.sum(0) @ table.sum(1)), 1e-9))
    return difference, (min(low, difference - unseen), max(high, difference + unseen))


def _growth_to_fit(value: float | None, interval: Interval | None, margin: float, *, is_one_sided: bool) -> float:
    """How many times the outputs it takes for an interval to lie within a margin. Under 1, it lies there now."""
    if value is None or interval is None:
        return math.inf
    sides = [(value - interval[0], margin + value), (interval[1] - value, margin - value)]
    return max((reach / room) ** 2 if room > 0 else math.inf for reach, room in sides[: 1 if is_one_sided else 2])


def _outputs_needed(outputs: int, gain: paired.Difference, growth: float) -> int | None:
    """To show the difference that was seen, or that it is within the margins: whichever takes fewer."""
    sizes = [gain.pairs_needed(outputs), math.ceil(outputs * growth) if math.isfinite(growth) else None]
    fewest = min(filter(None, sizes), default=None)
    return fewest and max(fewest, math.ceil(1.2 * outputs))
