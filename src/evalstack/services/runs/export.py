"""`export`: a run's scores as a table."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from evalstack.registry import runs, scores
from evalstack.registry.store import Store


@dataclass(frozen=True)
class ScoreTable:
    """One row for each score of a run."""

    run: str
    columns: Sequence[str]
    rows: Iterable[Sequence[object]]


@contextmanager
def score_table(store_url: str | None, name: str, *, as_baseline: bool = False) -> Iterator[ScoreTable]:
    """A run's scores with their lineage or, as a baseline, only their figures and ids.

    The rows are streamed from the store, so they can be read only once, and only within the block.
    """
    with closing(Store.read(store_url)) as store:
        run = runs.find(store, name)
        if as_baseline:
            from evalstack.reports.comparisons.baseline import COLUMNS, baseline_rows  # these import NumPy
            from evalstack.reports.comparisons.comparison import Selection

            yield ScoreTable(run.id, COLUMNS, baseline_rows(Selection(store, run)))
        else:
            yield ScoreTable(run.id, scores.LINEAGE_COLUMNS, scores.lineage(store, run.id))
