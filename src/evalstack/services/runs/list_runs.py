"""`runs`: the newest runs, with their results or, until they end, their progress."""

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from evalstack.core.progress import StepProgress
from evalstack.formats.run_text import qualifiers
from evalstack.registry import runs
from evalstack.registry.records import StoredRun
from evalstack.registry.store import Store
from evalstack.reports.report import Report


@dataclass(frozen=True)
class Headline:
    """One metric's figure on one target."""

    metric: str
    target: str
    value: float | None
    ci: tuple[float, float] | None
    qualifiers: list[str]  # what keeps it from being the plain mean of all cases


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


def list_runs(store_url: str | None, spec: str | None, limit: int) -> list[ListedRun]:
    """The runs of one spec or of all, newest first. Where there is no store yet, there are none."""
    if (store := Store.existing(store_url)) is None:
        return []
    with closing(store):
        return [in_brief(run) for run in runs.recent(store, spec, limit)]


def in_brief(run: StoredRun) -> ListedRun:
    """A stored run as a list shows it."""
    report = Report.frozen_in(run)
    results = report.results if report else []
    return ListedRun(
        run=run.id,
        status=runs.status_of(run),
        spec=run.spec,
        started_at=run.started_at,
        finished_at=run.finished_at,
        cases=run.cases,
        git_commit=run.git_commit,
        progress=[StepProgress(**step) for step in run.progress] if run.progress else None,
        results=[Headline(each.metric, each.target, each.value, each.ci, qualifiers(each)) for each in results],
    )
