"""`export`: a run's scores as a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

from evalstack.core.errors import invalid
from evalstack.engine.workers.forked_process import ForkedProcess, can_fork
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun
from evalstack.registry.run_data import runs, scores
from evalstack.registry.seals.checker import Fault
from evalstack.registry.seals.verification import Checked, check_reused, check_run
from evalstack.reports.alterations import altered_note
from evalstack.reports.cases import score_cases

_WORTH_FORKS = 2000  # cases


@dataclass(frozen=True)
class ScoreTable:
    """One row for each score of a run."""

    run: str
    columns: Sequence[str]
    rows: Iterable[Sequence[object]]
    faults: Callable[[], list[Fault]]  # it may wait for a check that goes on while the rows are read

    @cached_property
    def warning(self) -> str | None:
        """Where the run does not match its seal. Ask within the block."""
        faults = self.faults()
        return altered_note(faults) if faults else None


@contextmanager
def score_table(
    store_url: str | None, name: str, *, as_baseline: bool = False, with_cases: bool = False
) -> Iterator[ScoreTable]:
    """A run's scores with their lineage, and `with_cases` their cases' text. As a baseline, only their figures and ids.

    The rows are streamed from the store, so they can be read only once, and only within the block.
    """
    if as_baseline and with_cases:
        raise invalid("--with-cases", "A baseline holds only figures and ids.", "Give one of the two options.")
    with ExitStack() as held:
        store = held.enter_context(closing(Store.read(store_url)))
        run = runs.find(store, name)
        faults = held.enter_context(_checking(store, run))
        if as_baseline:
            from evalstack.reports.comparisons.baseline import COLUMNS, baseline_rows  # these import NumPy
            from evalstack.reports.comparisons.comparison import Selection

            yield ScoreTable(run.id, COLUMNS, baseline_rows(Selection(store, run)), faults)
        elif with_cases:
            columns = (*scores.LINEAGE_COLUMNS, *score_cases.CASE_COLUMNS)
            yield ScoreTable(run.id, columns, score_cases.with_cases(store, run.id), faults)
        else:
            yield ScoreTable(run.id, scores.LINEAGE_COLUMNS, scores.lineage(store, run.id), faults)


@contextmanager
def _checking(store: Store, run: StoredRun) -> Iterator[Callable[[], list[Fault]]]:
    """Checking a run takes longer than writing it out, so a large one is checked by other processes meanwhile."""
    if run.cases < _WORTH_FORKS or not can_fork():
        yield lambda: check_run(store, run.number).faults
        return
    store.close()  # it connects again when it is next used
    checks = partial(check_run, with_reused=False), check_reused
    with ExitStack() as held:
        processes = [held.enter_context(ForkedProcess()) for _ in checks]
        results = [
            process.submit(_faults, check, store.url, run.number)
            for process, check in zip(processes, checks, strict=True)
        ]
        yield lambda: list(dict.fromkeys(fault for result in results for fault in result.result()))


def _faults(check: Callable[[Store, int], Checked], store_url: str, run: int) -> list[Fault]:
    with closing(Store(store_url)) as store:
        return check(store, run).faults
