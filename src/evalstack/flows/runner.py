"""The main job, from a spec to its report."""

import random
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evalstack.core.errors import invalid, missing_extra
from evalstack.core.files import shown
from evalstack.core.release import VERSION
from evalstack.flows import windows
from evalstack.flows.execution import Execution
from evalstack.flows.flow_thread import FlowThread
from evalstack.flows.lanes import Lanes
from evalstack.flows.orchestrator import Orchestrator
from evalstack.flows.plan import Plan, compile_plan
from evalstack.flows.preview import refuse_surprises, will_call
from evalstack.flows.recalibrating import update_calibrations
from evalstack.flows.reuse import Reuse
from evalstack.models.courier import Courier, end_head_start
from evalstack.registry import results, runs
from evalstack.registry.location import shared_store_url
from evalstack.registry.store import Store
from evalstack.reports.report import Report
from evalstack.specs.loader import Stack, load

if TYPE_CHECKING:
    from evalstack.reports.baseline import Baseline

Watcher = Callable[[Execution, Orchestrator], None]


@dataclass(frozen=True)
class RunOptions:
    fresh: bool = False
    resume: str | None = None
    baseline: str | None = None
    stop_early: bool = False


class Runner:
    """Carries out stacks against one store. `watch` is told of each run once it has begun, and may then read it."""

    def __init__(
        self, prefect: Orchestrator, store_url: str | None, watch: Watcher | None = None, dask: str | None = None
    ) -> None:
        if dask and not find_spec("prefect_dask"):
            raise invalid("--runner", "Dask is not installed.", missing_extra("dask"))
        if dask and dask != "dask":
            if ":" not in dask:
                raise invalid(
                    "--runner", f"`{dask}` is neither `dask` nor a scheduler's address, such as tcp://host:8786."
                )
            shared_store_url(store_url, "A scheduler's workers")
        self.prefect, self.store_url, self.watch, self.dask = prefect, store_url, watch, dask
        self._held = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    @cached_property
    def store(self) -> Store:
        """Opened late, so that a spec with a mistake leaves no store behind."""
        return self._held.enter_context(closing(Store.open(self.store_url)))

    def run(self, path: Path, options: RunOptions) -> Report:
        with self.loaded(path) as stack:
            baseline = None
            if options.baseline is not None:
                from evalstack.reports.baseline import load_baseline

                baseline = load_baseline(self.store, options.baseline, stack.spec.name)
            elif any(gate.max_drop is not None for gate in stack.spec.gates):
                fix = "Name a run or an exported file with --baseline, or make the first with `--baseline none`."
                raise invalid(shown(stack.path), "A `max_drop` gate needs a baseline.", fix)
            reuse = Reuse(options.fresh, resumed=self.resumed(options.resume, stack.spec.name))
            return self.execute(stack, reuse, baseline=baseline, stop_early=options.stop_early)

    @contextmanager
    def loaded(self, path: Path, flow: str | None = None) -> Iterator[Stack]:
        """A query's next window is held until the block ends."""
        with windows.claiming(lambda: self.store, flow) as find_position:
            yield load(path, find_position)

    def execute(
        self,
        stack: Stack,
        reuse: Reuse,
        *,
        kind: str = "run",
        baseline: "Baseline | None" = None,
        stop_early: bool = False,
        **facts: Any,
    ) -> Report:
        """All that can be refused is refused first, and helper processes start while Prefect is imported."""
        with ExitStack() as held:
            held.callback(stack.dataset.close)
            early = None
            if stop_early:
                from evalstack.flows.early_stop import EarlyStop

                facts["shuffle_seed"] = random.SystemRandom().randrange(2**31)
                stack.dataset.shuffle(facts["shuffle_seed"])
                early = EarlyStop(compile_plan(stack, may_stop_early=True))
            plan = early.plan if early else compile_plan(stack)
            refuse_surprises(plan, self.store, reuse)
            update_calibrations(self.store, (wired.metric for wired in stack.metrics))
            facts["pins_baseline"] = baseline is not None and baseline.is_absent
            courier = held.enter_context(closing(Courier(verbose=self.prefect.verbose)))
            if will_call(plan, self.store, reuse):
                courier.start()
            else:
                end_head_start()
            lanes = held.enter_context(closing(Lanes(plan, with_processes=not self.dask)))
            commit = lanes.clerk.submit(_git_commit, stack.path.parent)  # slow in a large repository
            settings = self.prefect.connect()
            if self.dask:
                from evalstack.flows.cluster import Cluster

                lanes.cluster = held.enter_context(closing(Cluster(self.dask, self.store.url)))
            facts["git_commit"] = commit.result()
            dead = [run.flow_run for run in runs.bury_dead(self.store) if run.flow_run]
            execution = Execution(plan, self.store, self._record_start(plan, kind, facts), reuse, courier, lanes, early)
            if self.watch:
                self.watch(execution, self.prefect)
            return FlowThread(execution, settings, dead, baseline).report(self.prefect)

    def resumed(self, name: str | None, spec: str) -> frozenset[int]:
        """The run, and those whose outputs it took over in its turn."""
        if name is None:
            return frozenset()
        run = runs.find(self.store, name)
        if run.spec != spec:
            raise invalid(
                name, f"This is a run of `{run.spec}`, not of `{spec}`.", f"`evalstack runs --spec {spec}` lists those."
            )
        return frozenset({run.number, *results.runs_behind_outputs(self.store, run.number)})

    def _record_start(self, plan: Plan, kind: str, facts: dict[str, Any]) -> runs.StartedRun:
        stack = plan.stack
        run = runs.start(
            self.store,
            [step.stored() for step in plan.steps],
            kind=kind,
            spec=stack.spec.name,
            spec_path=str(stack.path),
            spec_text=stack.text,
            evalstack_version=VERSION,
            dataset_hash=stack.dataset.hash,
            cases=len(stack.dataset),
            window_start=stack.window and stack.window.start,
            window_end=stack.window and stack.window.end,
            **facts,
        )
        windows.record_rows(self.store, run.number, stack)
        return run


def _git_commit(folder: Path) -> str | None:
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=5, check=True).stdout.strip()
    return None
