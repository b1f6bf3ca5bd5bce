"""Carrying out stacks as Prefect flows, for every service that stores a run."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Self

from evalstack.core.errors import invalid, missing_extra
from evalstack.flows.prefect_api import PrefectApi
from evalstack.registry.connection.location import shared_store_url
from evalstack.services.runtime.environment import Environment, Started

if TYPE_CHECKING:
    from evalstack.engine.evaluation import Evaluation, RunSettings
    from evalstack.flows.dask_cluster import DaskCluster
    from evalstack.registry.connection.store import Store
    from evalstack.reports.report import Report
    from evalstack.specs.documents.sources import SpecSource
    from evalstack.specs.loader import Stack


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run, with the report of what was done until then."""

    def __init__(self, report: "Report") -> None:
        self.report = report


class Runner:
    """Carries out runs in one environment.

    Entering it starts the private Prefect server. Its heavy imports come later, so that they overlap that start.
    """

    def __init__(self, environment: Environment) -> None:
        _check_dask(environment)
        self.environment, self.prefect = environment, PrefectApi(verbose=environment.verbose)
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._held.enter_context(self.prefect)
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    @cached_property
    def store(self) -> "Store":
        """The store. It is opened late, so that a spec with a mistake leaves none behind."""
        from evalstack.registry.connection.store import Store

        return self._held.enter_context(closing(Store.open(self.environment.store)))

    @contextmanager
    def loaded(self, spec: "SpecSource | Path", flow: str | None = None) -> Iterator["Stack"]:
        """A checked spec with its data. A query's next window is held until the block ends."""
        from evalstack.engine import windows
        from evalstack.specs.loader import load

        with windows.claiming(lambda: self.store, flow) as find_position:
            yield load(spec, find_position)

    def execute(self, stack: "Stack", settings: "RunSettings") -> "Report":
        """Run a checked spec to its report.

        All that can be refused is refused first, and helper processes start while Prefect is imported.
        """
        from evalstack.engine.evaluation import Evaluation
        from evalstack.registry import rewriting
        from evalstack.services.runtime.recalibration import update_calibrations

        dask, verbose = self.environment.dask, self.environment.verbose
        with Evaluation(self.store, stack, settings, with_processes=not dask, verbose=verbose) as evaluation:
            rewriting.finish_unfinished(self.store)
            if settings.kind == "run":
                _refuse_altered_calibrations(self.store, stack)
            update_calibrations(self.store, (wired.metric for wired in stack.metrics))
            try:
                return self.carry_out(evaluation)
            except KeyboardInterrupt:
                if evaluation.report:
                    raise Interrupted(evaluation.report) from None
                raise

    def carry_out(self, evaluation: "Evaluation") -> "Report":
        """Start a prepared run, and have Prefect walk it."""
        prefect_settings = self.prefect.connect()
        from evalstack.flows.flow import RunFlow
        from evalstack.flows.flow_thread import FlowThread

        with self._cluster() as cluster:
            execution = evaluation.start()
            if self.environment.on_start:
                self.environment.on_start(Started(execution.id, execution.progress, self.prefect.users_api))
            return FlowThread(RunFlow(evaluation, cluster), self.prefect, prefect_settings).report()

    def _cluster(self) -> AbstractContextManager["DaskCluster | None"]:
        if not self.environment.dask:
            return nullcontext()
        from evalstack.flows.dask_cluster import DaskCluster

        return closing(DaskCluster(self.environment.dask, self.store.url))


def _refuse_altered_calibrations(store: "Store", stack: "Stack") -> None:
    from evalstack.labels.alterations import refuse_altered_calibration
    from evalstack.registry.labels import JudgeUse

    for wired in stack.metrics:
        if judge := wired.metric.lineage.judge:
            use = JudgeUse(stack.spec.name, wired.id)
            refuse_altered_calibration(store, use, judge.hash, stack.spec.min_labels(wired.id))


def _check_dask(environment: Environment) -> None:
    dask = environment.dask
    if dask and not find_spec("prefect_dask"):
        raise invalid("--runner", "Dask is not installed.", missing_extra("dask"))
    if dask and dask != "dask":
        if ":" not in dask:
            raise invalid("--runner", f"`{dask}` is neither `dask` nor a scheduler's address, such as tcp://host:8786.")
        shared_store_url(environment.store, "A scheduler's workers")
