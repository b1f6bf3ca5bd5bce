"""`export`: a run's scores as a table."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from evalstack.core.errors import invalid
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import runs, scores
from evalstack.registry.seals.verification import check_run
from evalstack.reports.alterations import altered_note
from evalstack.reports.cases import score_cases


@dataclass(frozen=True)
class ScoreTable:
    """One row for each score of a run."""

    run: str
    columns: Sequence[str]
    rows: Iterable[Sequence[object]]
    warning: str | None = None  # where the run does not match its seal


@contextmanager
def score_table(
    store_url: str | None, name: str, *, as_baseline: bool = False, with_cases: bool = False
) -> Iterator[ScoreTable]:
    """A run's scores with their lineage, and `with_cases` their cases' text. As a baseline, only their figures and ids.

    The rows are streamed from the store, so they can be read only once, and only within the block.
    """
    if as_baseline and with_cases:
        raise invalid("--with-cases", "A baseline holds only figures and ids.", "Give one of the two options.")
    with closing(Store.read(store_url)) as store:
        run = runs.find(store, name)
        faults = check_run(store, run.number).faults
        warning = altered_note(faults) if faults else None
        if as_baseline:
            from evalstack.reports.comparisons.baseline import COLUMNS, baseline_rows  # these import NumPy
            from evalstack.reports.comparisons.comparison import Selection

            yield ScoreTable(run.id, COLUMNS, baseline_rows(Selection(store, run)), warning)
        elif with_cases:
            columns = (*scores.LINEAGE_COLUMNS, *score_cases.CASE_COLUMNS)
            yield ScoreTable(run.id, columns, score_cases.with_cases(store, run.id), warning)
        else:
            yield ScoreTable(run.id, scores.LINEAGE_COLUMNS, scores.lineage(store, run.id), warning)
