"""`run`: from a request to its report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from evalstack.core.disk.files import shown
from evalstack.core.errors import invalid
from evalstack.engine.evaluation import RunSettings
from evalstack.engine.steps.reuse import Reuse
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import results, runs
from evalstack.reports.report import Report
from evalstack.services.runtime.runner import Runner
from evalstack.specs.documents.sources import SpecSource
from evalstack.specs.loader import Stack
from evalstack.specs.targets import twins

if TYPE_CHECKING:
    from evalstack.reports.comparisons.baseline import Baseline


@dataclass(frozen=True)
class RunRequest:
    """All that a user says of a run. Its id exists before any work, so whoever asks can watch it or cancel it."""

    spec: SpecSource | Path
    fresh: bool = False
    resume: str | None = None
    baseline: str | None = None
    stop_early: bool = False
    batch: bool = False
    id: str = field(default_factory=runs.new_id)


def run(runner: Runner, request: RunRequest) -> Report:
    """Score a spec's cases, store the results and check its gates."""
    with runner.loaded(request.spec) as stack:
        baseline = _baseline(runner, request.baseline, stack)
        resumed = _resumed(runner.store, request.resume, stack) if request.resume else frozenset()
        reuse = Reuse(request.fresh, resumed=resumed)
        settings = RunSettings(reuse, request.id, baseline=baseline, stop_early=request.stop_early, batch=request.batch)
        return runner.execute(stack, settings)


def _baseline(runner: Runner, name: str | None, stack: Stack) -> "Baseline | None":
    if name is not None:
        from evalstack.reports.comparisons.baseline import load_baseline  # NumPy

        return load_baseline(runner.store, name, stack)
    if any(gate.max_drop is not None for gate in stack.spec.gates):
        fix = "Name a run or an exported file with --baseline, or make the first with `--baseline none`."
        raise invalid(shown(stack.path), "A `max_drop` gate needs a baseline.", fix)
    return None


def _resumed(store: Store, name: str, stack: Stack) -> frozenset[int]:
    """The run, and those whose outputs it took over in its turn."""
    for twin, first in twins({wired.name: wired.target for wired in stack.targets}):
        what = f"`{twin}` differs from `{first}` only in keys or session ids, so one would get the other's outputs."
        raise invalid("--resume", what, "Run without it.")
    earlier, spec = runs.find(store, name), stack.spec.name
    if earlier.spec != spec:
        fix = f"`evalstack runs --spec {spec}` lists those."
        raise invalid(name, f"This is a run of `{earlier.spec}`, not of `{spec}`.", fix)
    return frozenset({earlier.number, *results.runs_behind_outputs(store, earlier.number)})
