"""The Python interface."""

from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PrivateAttr

from evalstack.core.errors import EvalstackError, InvalidInput, Skip, suggest
from evalstack.core.scores import Score
from evalstack.registry.location import store_url
from evalstack.reports.report import Calibrations, Comparison, Report, Result
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.runner import Runner
from evalstack.tasks.metric import Metric

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = [
    "EvalstackError",
    "InvalidInput",
    "Metric",
    "Result",
    "Run",
    "Score",
    "Skip",
    "audit",
    "calibrate",
    "compare",
    "load_run",
    "run",
]


class Run(Report):
    """A run's report, with its scores at hand."""

    _store: str = PrivateAttr()

    def result(self, metric: str, target: str | None = None) -> Result:
        """One metric's result. With several targets, name one."""
        found = [result for result in self.results if result.metric == metric and target in (None, result.target)]
        if len(found) == 1:
            return found[0]
        metrics = [result.metric for result in self.results]
        hint = f"Name one of the targets {', '.join(self.targets)}." if metric in metrics else suggest(metric, metrics)
        raise KeyError(f"No single result for `{metric}`. {hint}")

    def to_frame(self) -> "DataFrame":
        """One row for each score, with the columns of the view `score_lineage`."""
        from pandas import DataFrame

        from evalstack.registry import scores
        from evalstack.registry.store import Store

        with closing(Store.read(self._store)) as store:
            return DataFrame(map(tuple, scores.lineage(store, self.run)), columns=list(scores.LINEAGE_COLUMNS))


def run(
    spec: str | PathLike[str],
    *,
    store: str | None = None,
    fresh: bool = False,
    resume: str | None = None,
    baseline: Run | str | PathLike[str] | None = None,
    stop_early: bool = False,
    runner: str | None = None,
    verbose: bool = False,
) -> Run:
    """Run a spec, as `evalstack run` does. A failed gate is a `status`; a bad spec raises InvalidInput."""
    with Runner(Environment(store, runner, verbose)) as opened:
        from evalstack.services.runs import run as running

        request = running.RunRequest(
            Path(spec), fresh, resume, None if baseline is None else _name_of(baseline), stop_early
        )
        return _with_store(running.run(opened, request), store)


def compare(
    first: Run | str, second: Run | str | None = None, *, rescore: bool = False, store: str | None = None
) -> Comparison:
    """Two runs, each as `RUN` or `RUN:TARGET`, or the two targets of one."""
    from evalstack.registry.store import Store
    from evalstack.reports.comparisons.comparison import compare_runs, selections

    with closing(Store.read(store)) as opened:
        before, after = selections(opened, _name_of(first), None if second is None else _name_of(second))
        if not rescore:
            return compare_runs(before, after)
        from evalstack.services.runs.rescore import compare_rescored

        with Runner(Environment(store)) as runner:
            return compare_rescored(runner, before, after)


def calibrate(spec: str | PathLike[str], *, probe: bool = False, store: str | None = None) -> Calibrations:
    """Measure each of a spec's judges against people's labels."""
    with Runner(Environment(store)) as runner:
        from evalstack.services.judges import calibrate as calibrating
        from evalstack.specs.loader import load

        return calibrating.calibrate(runner, load(Path(spec)), probe=probe)


def load_run(run: str = "latest", *, store: str | None = None) -> Run:
    """A stored run, by its id or the start of it."""
    from evalstack.registry import runs
    from evalstack.registry.store import Store
    from evalstack.reports.stored import report_of

    with closing(Store.read(store)) as opened:
        return _with_store(report_of(opened, runs.find(opened, run)), store)


def audit(score_id: int | str, *, store: str | None = None) -> dict[str, Any]:
    """What produced a score, as `evalstack audit --json` gives it."""
    from evalstack.registry.store import Store
    from evalstack.reports.audit import of_score

    with closing(Store.read(store)) as opened:
        return of_score(opened, str(score_id))


def _name_of(given: Run | str | PathLike[str]) -> str:
    return given.run if isinstance(given, Run) else str(given)


def _with_store(report: Report, store: str | None) -> Run:
    result = Run(**dict(report))
    result._store = store_url(store)
    return result
