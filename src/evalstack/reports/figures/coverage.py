"""Of the cases that a metric was meant to cover, how many have no score, or no pair in a baseline.

A case counts once however many trials it has, so one that lost one trial of four is a quarter lost.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from evalstack.core.results.scores import LOST, PASSED
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import scores
from evalstack.reports.figures.measures import Grouping, Measured
from evalstack.reports.report import Coverage


@dataclass(frozen=True)
class Unscored:
    """How many trials of each case have no score, by case id. Those left out by choice are in neither count."""

    lost: Counter[str] = field(default_factory=Counter)
    passed: Counter[str] = field(default_factory=Counter)  # not needed, since they passed the metric that `when` reads

    @classmethod
    def load(cls, store: Store, step_id: int, grouping: Grouping) -> Self:
        unscored, ids = cls(), grouping.cases
        for position, cause in scores.unscored(store, step_id, [*LOST, PASSED]):
            (unscored.passed if cause == PASSED else unscored.lost)[ids.names[ids.ranks[position]]] += 1
        return unscored


def of_run(measured: Measured, unscored: Unscored) -> Coverage:
    """How many of the cases that a metric was meant to cover in one run are lost."""
    if not unscored.lost and not unscored.passed:
        return Coverage(meant=measured.cases, lost=0)
    lost = _lost_shares(measured, unscored)
    return Coverage(meant=len(lost), lost=sum(lost.values()))


def of_pairs(before: Measured, unscored_before: Unscored, after: Measured, unscored_after: Unscored) -> Coverage:
    """How many of the baseline's cases have no pair. Those that the later run leaves out by choice do not count."""
    lost = list(_unpaired_shares(before, unscored_before, after, unscored_after))
    return Coverage(meant=len(lost), lost=sum(lost))


def _unpaired_shares(
    before: Measured, unscored_before: Unscored, after: Measured, unscored_after: Unscored
) -> Iterator[float]:
    lost_after, present = _lost_shares(after, unscored_after), set(after.grouping.cases.names)
    scored_before = _scored_trials(before)
    imperfect = {after.grouping.cases.names[rank] for rank in after.case_ranks[after.failed].tolist()}
    for case_id, lost_before in _lost_shares(before, unscored_before).items():
        if case_id not in present:
            yield 1
        elif case_id not in lost_after:
            continue
        elif case_id in unscored_after.passed and case_id not in imperfect:
            yield lost_after[case_id]
        elif case_id in scored_before or case_id not in imperfect:
            yield max(lost_before, lost_after[case_id])
        else:
            yield 1  # it may have fallen, and there is no earlier score to tell how far


def _lost_shares(measured: Measured, unscored: Unscored) -> dict[str, float]:
    """For each case that was meant to be covered, the share of its trials that are lost."""
    trials = Counter(_scored_trials(measured))
    trials.update(unscored.lost)
    trials.update(unscored.passed)
    return {case_id: unscored.lost.get(case_id, 0) / total for case_id, total in trials.items()}


def _scored_trials(measured: Measured) -> Mapping[str, int]:
    names = measured.grouping.cases.names
    trials = np.bincount(measured.case_ranks, minlength=len(names)).tolist()
    return {case_id: scored for case_id, scored in zip(names, trials, strict=True) if scored}
