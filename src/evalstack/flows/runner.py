"""The main job, from a spec's path to its report."""

import asyncio
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalstack.core import secrets
from evalstack.core.errors import describe, invalid
from evalstack.core.release import VERSION
from evalstack.flows import orchestrator
from evalstack.flows.execution import INTERRUPTED, Execution
from evalstack.flows.lanes import Lanes
from evalstack.flows.orchestrator import Orchestrator
from evalstack.flows.plan import Plan, compile_plan
from evalstack.flows.preview import refuse_surprises, will_call
from evalstack.flows.reuse import Reuse
from evalstack.models.courier import Courier
from evalstack.registry import results, runs
from evalstack.registry.store import Store
from evalstack.reports.report import Report
from evalstack.specs.loader import load

_GRACE_SECONDS = 1.2  # of the two in which an interrupted run ends
_QUICK_SCORES = 100_000  # as many as can be summarised in the rest


@dataclass(frozen=True)
class RunOptions:
    store: str | None = None
    fresh: bool = False
    verbose: bool = False
    resume: str | None = None
    fresh_targets: bool = False


class Interrupted(KeyboardInterrupt):
    def __init__(self, report: Report) -> None:
        self.report = report


Watcher = Callable[[Execution, Orchestrator], None]


def run_spec(path: Path, options: RunOptions, prefect: Orchestrator, watch: Watcher | None = None) -> Report:
    """`watch` is called once the run has begun, and may read the execution from then on."""
    with _prepared(path, options) as (plan, store, reuse, courier, lanes):
        settings = prefect.connect()
        dead = [run.flow_run for run in runs.bury_dead(store) if run.flow_run]
        execution = Execution(plan, store, _record_start(plan, store), reuse, courier, lanes)
        if watch:
            watch(execution, prefect)
        return _FlowThread(execution, settings, dead).report()


@contextmanager
def _prepared(path: Path, options: RunOptions) -> Iterator[tuple[Plan, Store, Reuse, Courier, Lanes]]:
    """Everything that can be refused is, and the helper processes start while Prefect is imported."""
    with ExitStack() as held:
        stack = load(path)
        held.callback(stack.dataset.close)
        plan, store = compile_plan(stack), held.enter_context(closing(Store.open(options.store)))
        reuse = Reuse(options.fresh, options.fresh_targets, _resumed(store, options.resume, stack.spec.name))
        refuse_surprises(plan, store, reuse)
        courier = held.enter_context(closing(Courier(verbose=options.verbose)))
        if will_call(plan, store, reuse):
            courier.start()
        yield plan, store, reuse, courier, held.enter_context(closing(Lanes(plan)))


def _resumed(store: Store, name: str | None, spec: str) -> frozenset[int]:
    """The run, and those whose outputs it took over in its turn."""
    if name is None:
        return frozenset()
    run = runs.find(store, name)
    if run.spec != spec:
        raise invalid(
            name, f"This is a run of `{run.spec}`, not of `{spec}`.", f"`evalstack runs --spec {spec}` lists those."
        )
    return frozenset({run.number, *results.runs_behind_outputs(store, run.number)})


def _record_start(plan: Plan, store: Store) -> runs.StartedRun:
    stack = plan.stack
    return runs.start(
        store,
        [step.stored() for step in plan.steps],
        spec=stack.spec.name,
        spec_path=str(stack.path),
        spec_text=stack.text,
        git_commit=_git_commit(stack.path.parent),
        evalstack_version=VERSION,
        dataset_hash=stack.dataset.hash,
        cases=len(stack.dataset),
    )


def _git_commit(folder: Path) -> str | None:
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=5, check=True).stdout.strip()
    return None


class _FlowThread:
    """The flow has a thread and an event loop to itself: the caller's may be running, and signals stay ours."""

    def __init__(self, execution: Execution, settings: dict[str, Any], dead_flow_runs: list[str]) -> None:
        from evalstack.flows.flow import Evaluation

        self.execution, self.settings, self.dead_flow_runs = execution, settings, dead_flow_runs
        self.evaluation = Evaluation(execution, self._conclude)
        self.loop = asyncio.new_event_loop()
        self.ended: Future[None] = Future()
        self.concluding = threading.Lock()
        self.concluded: Report | None = None

    def report(self) -> Report:
        try:
            threading.Thread(target=self._run, name="flow", daemon=True).start()
            self.ended.result()
            return self._conclude()
        except KeyboardInterrupt:
            self.execution.stop(INTERRUPTED)
            with suppress(RuntimeError, TimeoutError, KeyboardInterrupt):
                self.loop.call_soon_threadsafe(self.execution.interrupt)
                self.ended.result(_GRACE_SECONDS)
            raise Interrupted(self._conclude()) from None

    def _run(self) -> None:
        try:
            with orchestrator.applied(self.settings), asyncio.Runner(loop_factory=lambda: self.loop) as runner:
                orchestrator.mark_crashed(self.dead_flow_runs)
                runner.run(self.evaluation.as_flow())
                orchestrator.send_remaining_events(0.3 if self.execution.interruption.is_set() else 10)
        except BaseException as error:  # once the scores are in, Prefect's trouble takes nothing from them
            self.execution.stop(f"Prefect failed. {secrets.scrub(describe(error))}")
        finally:
            self.ended.set_result(None)

    def _conclude(self) -> Report:
        from evalstack.reports.summary import conclude

        execution = self.execution
        with self.concluding:
            if self.concluded is None:
                execution.lanes.close()
                scores = sum(tally.done for tally in execution.tallies.values())
                figures = (
                    execution.stopped != INTERRUPTED or max(scores, len(execution.plan.stack.dataset)) <= _QUICK_SCORES
                )
                spec = execution.plan.stack.spec
                self.concluded = conclude(
                    execution.store, execution.run.number, spec, execution.stopped, figures=figures
                )
            return self.concluded
