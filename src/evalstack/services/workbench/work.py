"""The jobs that a page can start: a run, its errors again, `generate`, `failures` and `tune`."""

from functools import partial
from pathlib import Path

from evalstack.core.disk.files import shown
from evalstack.core.errors import invalid
from evalstack.core.versions import digest
from evalstack.labels.tuning.records import TuningForecast
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun
from evalstack.registry.run_data import runs
from evalstack.reports.report import Report
from evalstack.services.authoring.generate import Generated, GenerateRequest, Generation
from evalstack.services.failures.find_kinds import KindsRequest, find_kinds
from evalstack.services.judges.tune import service as tuning
from evalstack.services.runs.run import RunRequest, run
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.runner import Runner
from evalstack.services.workbench.drafts import files_of
from evalstack.services.workbench.files import WorkspaceFiles
from evalstack.services.workbench.jobs import About, Job, Jobs


def start_run(jobs: Jobs, name: str, baseline: str | None = None) -> Job:
    """Run a spec as it is saved."""
    spec = WorkspaceFiles(jobs.root).open(name).source
    about = About(kind="run", title=f"Run {shown(spec)}", subject=str(spec), request=_hashed(jobs, name, baseline))
    return jobs.start(about, partial(_run, RunRequest(spec, baseline=baseline)))


def start_run_of_errors(jobs: Jobs, store: Store, name: str) -> Job:
    """Run a spec again with a run's baseline and all that it got, the answers of live targets included."""
    earlier = runs.find(store, name)
    if not can_run_again(earlier):
        raise invalid(earlier.id, "This run cannot be taken up again.", "Run its spec instead.")
    report, spec = Report.frozen_in(earlier), Path(earlier.spec_path)
    baseline = "none" if earlier.pins_baseline else report.baseline if report else None
    about = About(kind="run", title=f"Finish what run {earlier.id} left", subject=str(spec))
    return jobs.start(about, partial(_run, RunRequest(spec, resume=earlier.id, baseline=baseline)))


def can_run_again(earlier: StoredRun) -> bool:
    """Whether a run can be taken up again. A query's window has moved on, and takes its errors along by itself."""
    return earlier.kind == "run" and not earlier.window and not earlier.pruned_at and Path(earlier.spec_path).is_file()


def start_generating(jobs: Jobs, request: GenerateRequest, spec: str) -> Job:
    """Have a model write the cases of a new spec."""
    about = About(kind="generate", title=f"Write {request.count:,} cases for {spec}", subject=spec)
    return jobs.start(about, partial(_generate, request))


def start_grouping(jobs: Jobs, run_id: str, target: str, metric: str) -> Job:
    """Sort a metric's failures into kinds, on this machine."""
    about = About(kind="failures", title=f"Group the failures of {metric} on {target}", subject=run_id)
    return jobs.start(about, partial(_group, KindsRequest(f"{run_id}:{target}", metric)))


def start_tuning(jobs: Jobs, request: tuning.TuneRequest, spec: str) -> Job:
    """Look for a better or a cheaper judge."""
    title = f"{'Save the tuned' if request.write else 'Tune'} {request.metric} of {spec}"
    metric, models, hashed = request.metric or "", ",".join(request.models), _hashed(jobs, spec, request)
    about = About(kind="tune", title=title, subject=spec, metric=metric, models=models, request=hashed)
    return jobs.start(about, partial(_tune, request))


def forecast_tuning(jobs: Jobs, request: tuning.TuneRequest) -> TuningForecast:
    """What a tuning would take. It reads the spec's data and code, and calls no model."""
    return jobs.answer(partial(tuning.forecast, request=request), TuningForecast)


def _hashed(jobs: Jobs, spec: str, options: object) -> str:
    """After an edit, work that began before it must not pass for what was asked."""
    files = WorkspaceFiles(jobs.root)
    return digest(repr([options, *(files.open(name).version for name in files_of(files, spec))]).encode()).hex()


def _run(request: RunRequest, environment: Environment) -> None:
    with Runner(environment) as runner:
        run(runner, request)


def _generate(request: GenerateRequest, environment: Environment) -> Generated:
    return Generation(request).carry_out(environment)


def _group(request: KindsRequest, environment: Environment) -> None:
    find_kinds(environment, request)


def _tune(request: tuning.TuneRequest, environment: Environment) -> tuning.Tuning:
    with Runner(environment) as runner:
        return tuning.tune(runner, request)
