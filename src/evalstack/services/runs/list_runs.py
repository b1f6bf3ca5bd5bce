"""`runs`: the newest runs, with their results or, until they end, their progress."""

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from evalstack.core.results.progress import StepProgress
from evalstack.core.wording import count
from evalstack.formats import run_text
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun
from evalstack.registry.run_data import runs
from evalstack.reports.report import Report, Result


@dataclass(frozen=True)
class Headline:
    """One metric's figure on one target."""

    metric: str
    target: str
    value: float | None
    ci: tuple[float, float] | None
    qualifiers: list[str]  # what keeps it from being the plain mean of all cases
    has_failed_gate: bool


@dataclass(frozen=True)
class ListedRun:
    """A run in brief."""

    run: str
    status: str
    spec: str
    started_at: datetime
    finished_at: datetime | None
    cases: int
    git_commit: str | None
    progress: list[StepProgress] | None  # only of a run that has no report: it is running, or it crashed
    results: list[Headline]
    state: str  # the status, or `ungated` for a run that had no gate to pass
    extent: str  # such as `52 of 400 cases`
    verdict: str | None
    failed_gates: list[str]
    window: tuple[datetime, datetime] | None
    pruned_at: datetime | None

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(result.target for result in self.results))


def list_runs(store_url: str | None, spec: str | None, limit: int) -> list[ListedRun]:
    """The runs of one spec or of all, newest first. Where there is no store yet, there are none."""
    if (store := Store.existing(store_url)) is None:
        return []
    with closing(store):
        return [in_brief(run) for run in runs.recent(store, spec, limit)]


def in_brief(run: StoredRun) -> ListedRun:
    """A stored run as a list shows it."""
    report = Report.frozen_in(run)
    status = runs.status_of(run)
    return ListedRun(
        run=run.id,
        status=status,
        spec=run.spec,
        started_at=run.started_at,
        finished_at=run.finished_at,
        cases=run.cases,
        git_commit=run.git_commit,
        progress=[StepProgress(**step) for step in run.progress] if run.progress else None,
        results=[_headline(result, report) for result in report.results] if report else [],
        state=report.state if report else status,
        extent=run_text.extent(report) if report else count(run.cases, "case"),
        verdict=run_text.verdict(report) if report else None,
        failed_gates=run_text.failed_gates(report) if report else [],
        window=run.window,
        pruned_at=run.pruned_at,
    )


def _headline(result: Result, report: Report) -> Headline:
    has_failed = not all(gate.passed for gate in report.gates_of(result))
    return Headline(result.metric, result.target, result.value, result.ci, run_text.qualifiers(result), has_failed)
