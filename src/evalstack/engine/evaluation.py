"""A stored run, from its plan to its frozen report. In between, Prefect or a bare event loop walks it."""

import random
import subprocess
import threading
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from evalstack.core.errors import INTERRUPTED
from evalstack.core.release import VERSION
from evalstack.engine import windows
from evalstack.engine.batching import refuse_unbatchable
from evalstack.engine.compiler.plan import Plan, compile_plan
from evalstack.engine.execution import Execution
from evalstack.engine.forecast import refuse_before_spending, will_call
from evalstack.engine.monitor import Monitor
from evalstack.engine.steps.cache import StepCache
from evalstack.engine.steps.reuse import Reuse
from evalstack.engine.steps.run_results import StoredResults
from evalstack.engine.workers.executors import Executors
from evalstack.models.batches.batcher import Batcher
from evalstack.models.calls.litellm_client import LiteLLMClient
from evalstack.models.gateway import Gateway
from evalstack.registry.connection.store import Store
from evalstack.registry.model_calls.batches import SqlBatchLog
from evalstack.registry.run_data import runs
from evalstack.reports.report import Report
from evalstack.specs.loader import Stack

if TYPE_CHECKING:
    from evalstack.engine.early_stop import EarlyStop
    from evalstack.engine.screening.screened_walk import ScreenedWalk
    from evalstack.reports.comparisons.baseline import Baseline

_QUICK_SCORES = 100_000  # as many as an interrupted run can summarise in the time that it has


@dataclass(frozen=True)
class RunSettings:
    """How a stack is to be run."""

    reuse: Reuse = field(default_factory=Reuse)
    id: str = field(default_factory=runs.new_id)
    kind: Literal["run", "calibration", "tuning", "rescore"] = "run"
    baseline: "Baseline | None" = None
    stop_early: bool = False
    batch: bool = False  # for every model that does not say otherwise
    flow: str | None = None  # the recurring flow that asked for it


class Evaluation:
    """One run of a stack, from compiling its plan to freezing its report.

    Entering it refuses what must be refused and starts the helper processes. Then come `start` and `conclude`.
    """

    execution: Execution
    results: StoredResults

    def __init__(
        self, store: Store, stack: Stack, settings: RunSettings, *, with_processes: bool = True, verbose: bool = False
    ) -> None:
        self.store, self.stack, self.settings = store, stack, settings
        self.with_processes, self.verbose = with_processes, verbose
        self.report: Report | None = None
        self._shuffle_seed: int | None = None
        self._early: EarlyStop | None = None
        self._concluding = threading.Lock()

    def __enter__(self) -> Self:
        with ExitStack() as held:
            held.callback(self.stack.dataset.close)
            self.plan = self._compile()
            refuse_unbatchable(self.plan, self.settings.batch, stop_early=self.settings.stop_early)
            refuse_before_spending(self.plan, self.store, self.settings.reuse)
            self._client = held.enter_context(closing(LiteLLMClient(verbose=self.verbose)))
            if will_call(self.plan, self.store, self.settings.reuse):
                self._client.start()
            executors = Executors(self.plan, with_processes=self.with_processes, store=self.store)
            self._executors = held.enter_context(closing(executors))
            self._commit = self._executors.store.submit(
                _git_commit, self.stack.path.parent
            )  # slow in a large repository
            self._held = held.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    def start(self) -> Execution:
        """Record the run, after which any process can watch it or cancel it."""
        store, steps, run_id, reuse = self.store, self.plan.steps, self.settings.id, self.settings.reuse
        self.crashed_runs = runs.mark_crashed(store)  # earlier runs whose processes were killed
        self._held.callback(self._abandon_unless_concluded)
        number = self._record()
        caches = [StepCache.of(store, step, reuse, number) for step in steps]
        self.results = StoredResults.find(store, run_id, caches, reuse.resumed | {number} if reuse.fresh else None)
        batch_log = SqlBatchLog(store, number, is_fresh=reuse.fresh or reuse.fresh_targets)
        batcher = Batcher(batch_log, self._client, by_default=self.settings.batch)
        gateway = Gateway(self.results.call_log, self.stack.spec.budget, self._client, batcher=batcher)
        live = frozenset(step.name for step in steps if not reuse.fresh and reuse.runs_for(step) is not None)
        self.execution = Execution(run_id, self.plan, self.results, gateway, self._executors, live, self._early)
        self.execution.screening = self._screening()
        self._held.enter_context(closing(Monitor(store, number, self.execution)))
        return self.execution

    def conclude(self) -> Report:
        """Decide the gates and freeze the report. Whichever thread comes first does it, once."""
        with self._concluding:
            self.report = self.report or self._conclude()
            return self.report

    def _conclude(self) -> Report:
        from evalstack.reports.summary import Ending, conclude  # NumPy, which the run has imported meanwhile

        execution, early = self.execution, self._early
        self._executors.close()
        if early and early.is_decided and not execution.stopped:
            early.skip_the_rest(self.results)
        runs.close(self.store, self.results.run)
        size = max(sum(tally.done for tally in execution.tallies.values()), len(self.stack.dataset))
        has_time = execution.stopped != INTERRUPTED or size <= _QUICK_SCORES
        baseline = execution.screening.baseline if execution.screening else self.settings.baseline
        ending = Ending(execution.stopped, baseline, early.verdicts() if early else {}, has_time)
        return conclude(self.store, self.results.run, self.stack.spec, ending)

    def _abandon_unless_concluded(self) -> None:
        """Or else it would stay `running` for as long as its process, such as a notebook's, lives."""
        if self.report is None and not self._concluding.locked():
            runs.abandon(self.store, self.settings.id)

    def _screening(self) -> "ScreenedWalk | None":
        baseline = self.settings.baseline
        has_screened_baseline = baseline and any(side.measured.screened for side in baseline.sides)
        if not (has_screened_baseline or any(step.signals for step in self.plan.steps)):
            return None
        from evalstack.engine.screening.screened_walk import ScreenedWalk  # NumPy and SciPy

        return ScreenedWalk(self.plan, self.results, baseline, stops_early=self.settings.stop_early)

    def _compile(self) -> Plan:
        if not self.settings.stop_early:
            return compile_plan(self.stack)
        from evalstack.engine.early_stop import EarlyStop  # NumPy

        self._shuffle_seed = random.SystemRandom().randrange(2**31)
        self.stack.dataset.shuffle(self._shuffle_seed)
        self._early = EarlyStop(compile_plan(self.stack, may_stop_early=True))
        return self._early.plan

    def _record(self) -> int:
        stack, settings = self.stack, self.settings
        new = runs.NewRun(
            id=settings.id,
            kind=settings.kind,
            spec=stack.spec.name,
            spec_path=str(stack.path),
            spec_text=stack.text,
            git_commit=self._commit.result(),
            evalstack_version=VERSION,
            dataset_hash=stack.dataset.hash,
            cases=len(stack.dataset),
            model_made_cases=stack.dataset.count_made_by_model(),
            shuffle_seed=self._shuffle_seed,
            flow=settings.flow,
            pins_baseline=settings.baseline is not None and settings.baseline.is_absent,
            window_start=stack.window.start if stack.window else None,
            window_end=stack.window.end if stack.window else None,
        )
        number = runs.start(self.store, new, [step.stored() for step in self.plan.steps])
        windows.record_rows(self.store, number, stack)
        return number


def _git_commit(folder: Path) -> str | None:
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=5, check=True).stdout.strip()
    return None
