"""What can be done from a stored run: watch it, finish it, look at its kinds of failure, and keep its cases."""

from dataclasses import dataclass
from pathlib import Path

from evalstack.core.errors import invalid
from evalstack.core.results.progress import StepProgress
from evalstack.registry.connection.store import Store
from evalstack.registry.records import WITH_VERDICT, MetricStep, StoredRun, metric_steps
from evalstack.registry.run_data import runs, scores
from evalstack.reports.failures import saved as saved_kinds
from evalstack.reports.failures.kinds import current_kinds, quick_kinds
from evalstack.reports.failures.records import Kinds
from evalstack.reports.report import Report
from evalstack.services.failures.add_cases import AddedCases, add_cases, keep_case
from evalstack.services.runs.list_runs import ListedRun, in_brief
from evalstack.services.workbench.files import WorkspaceFiles
from evalstack.services.workbench.jobs import Job
from evalstack.services.workbench.work import can_run_again

REGRESSIONS = "specs/data/regressions.jsonl"
_RUNS_SEARCHED = 200


@dataclass(frozen=True)
class RunState:
    """A run, for those who watch it."""

    brief: ListedRun
    is_cancelled: bool
    spec: str | None  # its file, where the editor can open that
    errors: int
    can_be_finished: bool


@dataclass(frozen=True)
class FailuresOfStep:
    """The kinds of failure of one metric on one target."""

    step: MetricStep
    kinds: Kinds
    is_stored: bool  # and so complete; otherwise it is a quick grouping


def state_of(files: WorkspaceFiles, run: StoredRun) -> RunState:
    """A run's progress while it runs, and then whether anything is left to do."""
    brief, report = in_brief(run), Report.frozen_in(run)
    errors = sum(result.errors for result in report.results) if report else 0
    is_unfinished = brief.status != "running" and (errors or brief.status in ("incomplete", "crashed"))
    spec = files.name_of(Path(run.spec_path))
    return RunState(brief, bool(run.cancelled_at), spec, errors, bool(is_unfinished) and can_run_again(run))


def failures_of(store: Store, run: StoredRun) -> list[FailuresOfStep]:
    """The kinds of each metric that has failures, those with a failed gate first. No model is called."""
    if not (report := Report.frozen_in(run)) or run.pruned_at:
        return []
    found = []
    for step in metric_steps(runs.steps_of(store, run.number)):
        if step.layer != "composite":
            saved = saved_kinds.load(saved_kinds.path_of(run, step.metric))
            stored = current_kinds(store, step, saved)
            if (kinds := stored or quick_kinds(store, [(run, step)], saved)[0]).kinds:
                found.append(FailuresOfStep(step, kinds, stored is not None))
    failed = {(gate.metric, gate.target) for gate in report.gates if not gate.passed}
    return sorted(found, key=lambda each: (each.step.metric, each.step.target) not in failed)


def keep(files: WorkspaceFiles, store: Store, run: StoredRun, position: int, name: str) -> AddedCases:
    """Add one case to a file of regression cases."""
    if not (found := scores.at(store, [step.id for step in runs.steps_of(store, run.number)], [position])):
        raise invalid(run.id, "This run has not scored this case.")
    return keep_case(store.url, found[0].id, _case_file(files, name))


def keep_kind(files: WorkspaceFiles, store: Store, selection: str, metric: str, kind: str, name: str) -> AddedCases:
    """Add the cases of one kind of failure."""
    return add_cases(store.url, selection, _case_file(files, name), kinds=[kind], metric=metric)


def _case_file(files: WorkspaceFiles, name: str) -> Path:
    if (path := files.path(name)).suffix not in (".jsonl", ".csv"):
        raise invalid(name, "Regression cases are kept in a .jsonl or a .csv file.")
    return path


def runs_of_file(store: Store, spec: Path) -> list[ListedRun]:
    """The recent runs of a spec's file that ended with a verdict, and so can be a baseline."""
    found = (in_brief(run) for run in runs.recent(store, limit=_RUNS_SEARCHED) if Path(run.spec_path).resolve() == spec)
    return [run for run in found if run.status in WITH_VERDICT]


def specs_with_metric(files: WorkspaceFiles, store: Store, metric: str, spec: str) -> list[str]:
    """The files of the specs that were lately run with a metric of this id; with `spec`, only those of that name."""
    recent = {run.number: run for run in runs.recent(store, spec or None, _RUNS_SEARCHED)}
    paths = {recent[step.run].spec_path for step in runs.steps_of(store, *recent) if step.metric == metric}
    return sorted({name for path in paths if (name := files.name_of(Path(path)))})


def progress_of_job(store: Store | None, job: Job) -> list[StepProgress]:
    """The progress of the run that a job has last begun."""
    return (in_brief(runs.find(store, job.run)).progress or []) if store and job.run else []


def spec_of_job(files: WorkspaceFiles, job: Job) -> str | None:
    """The spec that a job works on, where the editor can open it."""
    return files.name_of(files.root / job.about.subject)


def file_of_spec(files: WorkspaceFiles, store: Store, spec: str) -> str | None:
    """The file from which a spec of this name was last run, where the editor can open it."""
    return next((files.name_of(Path(run.spec_path)) for run in runs.recent(store, spec, 1)), None)
