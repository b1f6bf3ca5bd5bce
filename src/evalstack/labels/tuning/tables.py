"""A judge's scores of labelled outputs as one confusion table for each output."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from evalstack.labels.levels import Levels
from evalstack.labels.outputs import LabelledOutput
from evalstack.registry.records import StoredScore
from evalstack.stats import agreement
from evalstack.stats.intervals import Floats

Scored: TypeAlias = Mapping[LabelledOutput, StoredScore]


def tables_of(outputs: Sequence[LabelledOutput], scored: Scored, people: Levels, judge: Levels | None = None) -> Floats:
    """A confusion table for each output, which sums to 1 however many raters and orders there are.

    No verdict counts as the most wrong one. `judge` is for a candidate with a threshold of its own, which must not
    move the people's levels.
    """
    size, judge = len(people.names), judge or people
    tables = np.zeros((len(outputs), size, size))
    for table, output in zip(tables, outputs, strict=True):
        rows, score = people.of(list(output.labels.values())), scored[output]
        for row in rows:
            farthest = [0 if row >= size / 2 else size - 1]
            columns = judge.of(judge.verdicts(score)) if score.status == "scored" else farthest
            np.add.at(table[row], columns, 1 / len(rows) / len(columns))
    return tables


def kappa_of(tables: Floats, levels: Levels) -> float | None:
    """The kappa of all the outputs' tables together."""
    return agreement.kappa(tables.sum(0), weighted=levels.is_ordered)
