"""The Python interface."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias
from warnings import warn

from pydantic import PrivateAttr

from evalstack.core.errors import EvalstackError, InvalidInput, Skip, suggest
from evalstack.core.results.scores import Score
from evalstack.reports.report import Calibrations, Comparison, Report, Result
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.runner import Runner
from evalstack.tasks.metric import Metric

if TYPE_CHECKING:
    from pandas import DataFrame

    from evalstack.reports.audit import Audit
    from evalstack.services.judges.tune.service import Tuning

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
    "tune",
]

Spec: TypeAlias = str | PathLike[str] | Mapping[str, Any]
Data: TypeAlias = "DataFrame | Iterable[Mapping[str, Any]] | str | PathLike[str]"
Targets: TypeAlias = Callable[..., Any] | Mapping[str, Any]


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
        """One row for each score: the columns of the view `score_lineage`, then `input`, `output` and `reference`."""
        from pandas import DataFrame

        from evalstack.services.runs.export import score_table

        with score_table(self._store, self.run, with_cases=True) as table:
            if table.warning:
                warn(table.warning, stacklevel=2)
            return DataFrame(map(tuple, table.rows), columns=list(table.columns))

    def assert_passed(self) -> None:
        """Raise AssertionError, with each failed gate and its worst cases, unless the run is complete and passed."""
        from evalstack.services.runs.testing import why_not_passed

        __tracebackhide__ = True  # pytest shows the caller's line instead
        if message := why_not_passed(self._store, self):
            raise AssertionError(message)
        if not self.gates:
            warn(f"`{self.spec}` has no gates, so this only asserts that its run is complete.", stacklevel=2)

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        from evalstack.formats.notebook import html_of

        return html_of(self)


def run(
    spec: Spec,
    *,
    data: "Data | None" = None,
    target: Targets | None = None,
    store: str | None = None,
    fresh: bool = False,
    resume: Run | str | None = None,
    baseline: Run | str | PathLike[str] | None = None,
    stop_early: bool = False,
    batch: bool = False,
    runner: str | None = None,
    verbose: bool = False,
) -> Run:
    """Run a spec, as `evalstack run` does. A failed gate is a `status`; a bad spec raises InvalidInput.

    `spec` is a path or a dictionary, in which a metric can be a function. `data`, a DataFrame or an iterable of
    dictionaries, replaces its cases. `target`, a function or a dictionary of names and functions, replaces its targets.
    """
    with Runner(Environment(store, runner, verbose)) as opened:
        from evalstack.services.runs import run as running
        from evalstack.specs.documents.sources import SpecSource

        source = SpecSource.from_python(spec, data, target)
        request = running.RunRequest(source, fresh, _name_of(resume), _name_of(baseline), stop_early, batch)
        return _with_store(running.run(opened, request), store)


def compare(
    first: Run | str,
    second: Run | str | None = None,
    *,
    rescore: bool = False,
    spec: Spec | None = None,
    data: "Data | None" = None,
    target: Targets | None = None,
    store: str | None = None,
) -> Comparison:
    """Compare two runs, each as `RUN` or `RUN:TARGET`, or the two targets of one.

    `rescore` reads the second run's metrics from its file, or from `spec`, `data` and `target` as `run` takes them.
    """
    from evalstack.services.runs import compare as comparing
    from evalstack.specs.documents.sources import SpecSource

    source = None if spec is None else SpecSource.from_python(spec, data, target)
    return comparing.compare(Environment(store), _name_of(first) or "", _name_of(second), rescore=rescore, spec=source)


def calibrate(
    spec: Spec,
    *,
    data: "Data | None" = None,
    target: Targets | None = None,
    probe: bool = False,
    store: str | None = None,
) -> Calibrations:
    """Measure each of a spec's judges against people's labels. `spec`, `data` and `target` are as for `run`."""
    with Runner(Environment(store)) as runner:
        from evalstack.services.judges import calibrate as calibrating
        from evalstack.specs.documents.sources import SpecSource
        from evalstack.specs.loader import load

        return calibrating.calibrate(runner, load(SpecSource.from_python(spec, data, target)), probe=probe)


def tune(
    spec: Spec,
    metric: str | None = None,
    *,
    data: "Data | None" = None,
    target: Targets | None = None,
    models: Sequence[str] = (),
    write: bool = False,
    writer: str | None = None,
    rounds: int = 3,
    store: str | None = None,
) -> "Tuning":
    """Set candidates against a judge on people's labels, within the spec's `budget`, as the command `tune` does."""
    with Runner(Environment(store)) as runner:
        from evalstack.services.judges.tune import service
        from evalstack.specs.documents.sources import SpecSource

        source, names = SpecSource.from_python(spec, data, target), [models] if isinstance(models, str) else models
        return service.tune(runner, service.TuneRequest(source, metric, names, write, writer, rounds))


def load_run(run: str = "latest", *, store: str | None = None) -> Run:
    """A stored run, by its id or the start of it."""
    from evalstack.services.runs.show import load_report

    return _with_store(load_report(store, run), store)


def audit(score_id: int | str, *, store: str | None = None) -> "Audit":
    """What produced a score, as `evalstack audit --json` gives it."""
    from evalstack.services.store.audit import audit_score

    return audit_score(store, str(score_id))


def _name_of(given: Run | str | PathLike[str] | None) -> str | None:
    if given is None:
        return None
    return given.run if isinstance(given, Run) else str(given)


def _with_store(report: Report, store: str | None) -> Run:
    result = Run(**dict(report))
    result._store = Environment(store).store_url
    return result
