"""`check`: every mistake in a spec and its data or, where there is none, the plan and what it would cost."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from evalstack.authoring.advice import Advice, advise
from evalstack.authoring.retirements import retirement_advice
from evalstack.core.wording import count, dollars
from evalstack.engine.batching import refuse_unbatchable
from evalstack.engine.compiler.plan import Plan, Step, compile_plan
from evalstack.engine.forecast import Forecast, forecast, forecast_unseen, known_cost, refuse_before_spending
from evalstack.engine.steps.reuse import Reuse
from evalstack.engine.windows import position_by_hand
from evalstack.formats.judge_text import left_out_as_examples
from evalstack.labels.held_out import HeldOut
from evalstack.labels.outputs import JudgeLabels, case_ids
from evalstack.registry import labels, versions
from evalstack.registry.connection.store import Store
from evalstack.specs.loader import Stack, load, load_without_data


@dataclass(frozen=True)
class PlannedStep:
    """What a run would do in one step."""

    step: str
    metric: str | None
    target: str
    layer: str | None  # None for the step that calls a target
    signature: str | None
    version: str
    hash: str
    after: Sequence[str]
    cached: int
    skipped: int
    to_compute: int
    is_upper_bound: bool
    cost_usd: float | None  # of the models whose price is known; None where no model's is
    calls: int
    input_tokens: int
    output_tokens: int
    most_calls: int  # above `calls`, which is then the least, where only the run can tell its turns and steps

    @property
    def calls_in_words(self) -> str:
        return _range(self.calls, self.most_calls) if self.calls else ""


@dataclass(frozen=True)
class Spending:
    """What a run would spend on remote models."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None  # of the models whose price is known; None where no model's is
    most_calls: int  # if every conversation and agent runs to its limits. The figures above are then the least
    most_cost_usd: float | None


@dataclass(frozen=True)
class CheckedPlan:
    """The plan of a valid spec."""

    spec: str
    cases: int
    columns: dict[str, str]  # by field, where the data has another name for it
    chunks: int
    steps: list[PlannedStep]
    advice: list[Advice]
    estimate: Spending
    unpriced: list[str]  # the models that the estimate of the cost leaves out
    budget: dict[str, float]  # the limits that the spec sets, on `usd` and on `calls`

    @property
    def is_over_budget(self) -> bool:
        """Whether the budget would stop the run."""
        spent = {"usd": self.estimate.cost_usd or 0, "calls": self.estimate.calls}
        return any(spent[name] > limit for name, limit in self.budget.items())

    @property
    def may_be_over_budget(self) -> bool:
        """Whether it would at the upper end of the range."""
        spent = {"usd": self.estimate.most_cost_usd or 0, "calls": self.estimate.most_calls}
        return any(spent[name] > limit for name, limit in self.budget.items())

    @property
    def bill(self) -> str:
        """What a run would spend, in words."""
        estimate = self.estimate
        if not estimate.calls:
            return "A run would call no remote model."
        tokens = count(estimate.input_tokens + estimate.output_tokens, "token")
        if estimate.most_calls > estimate.calls:
            bill = f"A run would take {_range(estimate.calls, estimate.most_calls)} calls"
            if estimate.cost_usd and estimate.most_cost_usd:
                bill += f", for {dollars(estimate.cost_usd)} to {dollars(estimate.most_cost_usd)}"
            bill += "."
        else:
            bill = f"A run would take about {count(estimate.calls, 'call')} and {tokens}"
            bill += "." if estimate.cost_usd is None else f", for {dollars(estimate.cost_usd)}."
        if self.unpriced:
            bill += f" The price of {', '.join(self.unpriced)} is unknown."
        if self.is_over_budget:
            bill += " That is over the budget, which would stop it."
        elif self.may_be_over_budget:
            bill += " The upper end is over the budget, which may stop it."
        return bill


def check_spec(path: Path, store_url: str | None, fresh: bool = False, batch: bool = False) -> CheckedPlan:
    """Check a spec and forecast its run. No model is called, and no store is created."""
    stack = load(path, partial(position_by_hand, store_url))
    with closing(stack.dataset):
        plan, store, reuse = compile_plan(stack), Store.existing(store_url), Reuse(fresh)
        refuse_unbatchable(plan, batch)
        refuse_before_spending(plan, store, reuse)
        return _checked(plan, len(stack.dataset), forecast(plan, store, reuse, batch), store)


def check_without_data(path: Path, store_url: str | None, cases: int) -> CheckedPlan:
    """The advice that needs no data, and the forecast for so many cases of a usual length."""
    plan = compile_plan(load_without_data(path))
    return _checked(plan, cases, forecast_unseen(plan, cases), Store.existing(store_url))


def _checked(plan: Plan, cases: int, forecasts: dict[str, Forecast], store: Store | None) -> CheckedPlan:
    stack = plan.stack
    advice = advise(stack, lambda judge_version: bool(store and labels.calibrations_of(store, judge_version)))
    advice += _labelled_examples(stack, store)
    advice += retirement_advice((model for step in plan.steps for model in step.models), datetime.now(UTC).date())
    steps = [_planned(step, forecasts[step.name], store) for step in plan.steps]
    cost = known_cost(forecasts.values())
    return CheckedPlan(
        spec=stack.spec.name,
        cases=cases,
        columns={field: column for field, column in stack.dataset.columns.mapping.items() if field != column},
        chunks=len(plan.chunks),
        steps=steps,
        advice=advice,
        estimate=Spending(
            calls=sum(step.calls for step in steps),
            input_tokens=sum(step.input_tokens for step in steps),
            output_tokens=sum(step.output_tokens for step in steps),
            cost_usd=cost,
            most_calls=sum(step.most_calls for step in steps),
            most_cost_usd=cost and sum(each.most_cost_usd for each in forecasts.values()),
        ),
        unpriced=sorted({model for each in forecasts.values() for model in each.unpriced}),
        budget=stack.spec.budget.model_dump(exclude_none=True),
    )


def _range(least: int, most: int) -> str:
    return f"{least:,} to {most:,}" if most > least else f"{least:,}"


def _labelled_examples(stack: Stack, store: Store | None) -> Iterator[Advice]:
    for wired in stack.metrics:
        judge = JudgeLabels.read(wired, stack, store) if getattr(wired.metric, "examples", None) else None
        if judge and (shown := HeldOut(judge).in_examples):
            yield Advice("labelled examples", left_out_as_examples(wired.id, case_ids(shown)))


def _planned(step: Step, forecast: Forecast, store: Store | None) -> PlannedStep:
    stored = step.stored()
    return PlannedStep(
        step=step.name,
        metric=stored.metric,
        target=step.target,
        layer=step.layer,
        signature=stored.settings.signature or None,
        version=versions.label(store, step.version_name, step.work.lineage),
        hash=step.version.hash,
        after=step.after,
        cached=forecast.cached,
        skipped=forecast.skipped,
        to_compute=forecast.to_compute,
        is_upper_bound=forecast.is_upper_bound,
        cost_usd=known_cost([forecast]),
        calls=round(forecast.calls),
        most_calls=round(forecast.most_calls),
        input_tokens=round(forecast.input_tokens),
        output_tokens=round(forecast.output_tokens),
    )
