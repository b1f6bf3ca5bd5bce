"""The slices in which a kind of failure is over-represented."""

from collections import Counter

from evalstack.registry.connection.store import Store
from evalstack.registry.records import MetricStep
from evalstack.registry.run_data import cases, scores
from evalstack.reports.failures.records import Concentration, Kind
from evalstack.stats.significance import ALPHA

_LEAST_EXCESS = 1.25  # times its share of all cases: in a large run, a trifle is significant too


def add_slices(store: Store, step: MetricStep, kinds: list[Kind]) -> None:
    """Give each kind the slices in which it is over-represented.

    The test is Fisher's exact one among the scored cases, with Bonferroni's correction over kinds and slices.
    """
    scored = {position for page in scores.values(store, step.id, with_counts=False) for position in page.positions}
    rows = (row for row in cases.groupings(store, step.run) if row.slices and row.position in scored)
    if not (slices_of := {row.case_id: tuple(row.slices.items()) for row in rows}):
        return
    from scipy.stats import hypergeom

    sizes = Counter(each for slices in slices_of.values() for each in slices)
    for kind in kinds:
        for (column, label), n in Counter(each for case in kind.cases for each in slices_of[case]).most_common():
            size = sizes[column, label]
            own, usual = n / kind.count, size / len(slices_of)
            if own < _LEAST_EXCESS * usual:
                continue
            if hypergeom.sf(n - 1, len(slices_of), size, kind.count) <= ALPHA / (len(sizes) * len(kinds)):
                kind.slices.append(Concentration(column=column, label=label, share_of_kind=own, share_of_scored=usual))
