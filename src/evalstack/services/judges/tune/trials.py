"""Judges are run on labelled outputs, in stored runs that share one budget."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from statistics import fmean
from typing import Literal

from evalstack.core.errors import CaseError, Halt
from evalstack.core.wording import count, dollars
from evalstack.engine.compiler.derived_stacks import stack_on_cases
from evalstack.engine.compiler.plan import compile_plan
from evalstack.engine.evaluation import RunSettings
from evalstack.engine.forecast import Forecast, forecast
from evalstack.engine.steps.reuse import Reuse
from evalstack.labels.outputs import LabelledOutput
from evalstack.labels.tuning.lessons import read_guidelines
from evalstack.labels.tuning.tables import Scored
from evalstack.models.budget import Budget
from evalstack.models.gateway import Request
from evalstack.models.model import Model
from evalstack.registry.connection.store import batches
from evalstack.registry.model_calls import calls
from evalstack.registry.records import MetricStep, StoredRun, metric_steps
from evalstack.registry.run_data import runs, scores
from evalstack.reports.report import Usage
from evalstack.services.runtime.model_work import ModelWork, WorkPlan
from evalstack.services.runtime.runner import Runner
from evalstack.specs.loader import Stack
from evalstack.specs.wiring import WiredMetric
from evalstack.tasks.judging.judge import estimate_of

GUIDELINE_TOKENS = 400
_CALLS_AT_ONCE = 500


@dataclass(frozen=True)
class Trial:
    """One metric's scores of some labelled outputs."""

    run: StoredRun
    step: MetricStep
    scored: Scored


class Trials:
    """Runs metrics on labelled outputs and asks for guidelines, and keeps the account of it all."""

    def __init__(self, runner: Runner, stack: Stack, budget: Budget) -> None:
        self.runner, self.stack, self.budget = runner, stack, budget
        self.runs: list[str] = []
        self.usage = Usage()

    def judge(
        self,
        metrics: Sequence[WiredMetric],
        outputs: Sequence[LabelledOutput],
        kind: Literal["tuning", "calibration"] = "tuning",
    ) -> dict[str, Trial]:
        """By each metric's id. Stored scores and replies are reused. Raises Halt where the run stops short."""
        report = self.runner.execute(self._stack(metrics, outputs), RunSettings(kind=kind))
        self._count(report.run, report.usage)
        if report.stopped:
            raise Halt(self._why(report.stopped))
        store = self.runner.store
        run = runs.find(store, report.run)
        return {
            step.metric: Trial(run, step, {outputs[each.position]: each for each in scores.of_step(store, step.id)})
            for step in metric_steps(runs.steps_of(store, run.number))
        }

    def guidelines(self, writer: Model, request: Request) -> list[str]:
        """Raises CaseError where the writer gives none that can be read."""
        estimate = estimate_of(writer, request.messages, GUIDELINE_TOKENS)
        plan = WorkPlan("tuning", self.stack.spec.name, [estimate], self._left(), self.stack.path.parent)
        work = ModelWork(self.runner.store, plan, self.runner.environment)

        async def ask() -> list[str] | CaseError:
            work.expect("guidelines", 1)
            try:
                with work.session("guidelines") as session:
                    return await session.ask(writer, request, read_guidelines)
            except CaseError as error:
                return error

        try:
            written = work.run(ask)
        except Halt as halt:
            self._count(work.id, work.usage)
            raise Halt(self._why(str(halt))) from None
        self._count(work.id, work.usage)
        if isinstance(written, CaseError):
            raise written
        return written

    def forecast(
        self, metrics: Sequence[WiredMetric], outputs: Sequence[LabelledOutput], *, fresh: bool = False
    ) -> list[Forecast]:
        """What `judge` would take, for each step."""
        stack = self._stack(metrics, outputs)
        with closing(stack.dataset):
            return list(forecast(compile_plan(stack), self.runner.store, Reuse(fresh)).values())

    def usd_per_1000(self, wired: WiredMetric, scored: Scored) -> float | None:
        """From the tokens that its replies took, whenever they were bought, at today's live prices."""
        prices = {model.version.hash: model.known_price for model in wired.metric.remote_models()}
        if not all(prices.values()):
            return None
        ids = {number for score in scored.values() for number in score.calls or ()} if prices else set()
        costs = {
            call["id"]: price.of(call["input_tokens"] or 0, call["output_tokens"] or 0)
            for batch in batches(ids, _CALLS_AT_ONCE)
            for call in calls.by_ids(self.runner.store, batch)
            if (price := prices.get(call["model_version"]))
        }
        each = [
            sum(costs.get(n, 0) for n in score.calls or ()) for score in scored.values() if score.status == "scored"
        ]
        return 1000 * fmean(each) if each else None

    def _stack(self, metrics: Sequence[WiredMetric], outputs: Sequence[LabelledOutput]) -> Stack:
        rows = ((output.case | {"trial": 0}, output.cluster) for output in outputs)
        own = {wired.id: _on_every_row(wired) for wired in metrics}
        with_own = replace(self.stack, metrics=[*(w for w in self.stack.metrics if w.id not in own), *own.values()])
        in_order = replace(with_own, metrics=_after_their_sources({w.id: w for w in with_own.metrics}))
        stack = stack_on_cases(in_order, list(own.values()), rows)
        return replace(stack, spec=stack.spec.model_copy(update={"budget": self._left()}))

    def _left(self) -> Budget:
        usd, most = self.budget.usd, self.budget.calls
        return Budget(
            usd=None if usd is None else max(0, usd - (self.usage.cost_usd or 0)),
            calls=None if most is None else max(0, most - self.usage.calls),
        )

    def _count(self, run: str, usage: Usage) -> None:
        self.runs.append(run)
        self.usage = Usage(**{name: (total or 0) + (getattr(usage, name) or 0) for name, total in self.usage})
        if self.usage.unpriced_calls and not self.usage.cost_usd:
            self.usage.cost_usd = None

    def _why(self, stopped: str) -> str:
        """A run knows only of the part of the budget that was left for it."""
        if not stopped.startswith("The budget of"):
            return stopped
        spent = f"{count(self.usage.calls, 'call')} and {dollars(self.usage.cost_usd or 0)}"
        return f"The budget allows no further call after {spent}. The replies are kept: run it again to go on."


def _on_every_row(wired: WiredMetric) -> WiredMetric:
    return replace(wired, metric=wired.metric.model_copy(update={"when": None, "sample": None}), condition={})


def _after_their_sources(metrics: Mapping[str, WiredMetric]) -> list[WiredMetric]:
    graph = {name: wired.sources("score") for name, wired in metrics.items()}
    return [metrics[name] for name in TopologicalSorter(graph).static_order()]
