"""What a plan would compute and cost, given what is cached. Nothing is stored, and no model is called."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from evalstack.core import limits
from evalstack.core.cases import Case, Fields
from evalstack.core.disk.files import shown
from evalstack.core.errors import CaseError, Skip, invalid, missing_extra
from evalstack.core.process.event_loop import run_to_end
from evalstack.engine.batching import batched_models
from evalstack.engine.blind_models import refuse_blind_models
from evalstack.engine.compiler.plan import Plan, Step
from evalstack.engine.steps.reuse import Reuse
from evalstack.engine.steps.run_results import MemoryResults
from evalstack.engine.steps.step_runner import StepRunner
from evalstack.engine.walk import Chunk, walk
from evalstack.engine.workers.executors import is_light
from evalstack.models.budget import Budget, refuse_without_budget
from evalstack.models.gateway import CHARACTERS_PER_TOKEN
from evalstack.models.model import Model
from evalstack.models.parameters.reply_length import usual_reasoning_tokens
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import results
from evalstack.tasks.conversations.dialogue import Dialogue
from evalstack.tasks.metric import Estimate, Metric
from evalstack.tasks.metrics.rubric import Rubric
from evalstack.tasks.targets.base import Target

T = TypeVar("T")

_NEVER_GUESSED = ("images", "messages")
_ESTIMATED_CASES = 40  # of each chunk
_UNSEEN_OUTPUT = "word " * 80
_PEEKED_CASES = 5000
_ROUGH_MARGIN = 4  # how far the count from the first case alone may be off, before all cases are counted


@dataclass
class Forecast:
    """What one step would do and cost."""

    cached: int = 0
    skipped: int = 0
    to_compute: int = 0
    is_upper_bound: bool = False  # some cases wait for results that do not exist yet
    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost_usd: float = 0
    most_calls: float = 0  # if every conversation and agent runs to its limits. The figures above are then the least
    most_cost_usd: float = 0
    batched: list[Model] = field(default_factory=list)  # those of its models that bill a batch's price
    unpriced: set[str] = field(default_factory=set)

    def expect(self, estimate: Estimate, times: float) -> None:
        """Add the calls, tokens and cost of `times` jobs like the estimated one."""
        most, (input_tokens, output_tokens) = estimate.at_most or estimate, _tokens(estimate)
        self.calls += times * estimate.calls
        self.most_calls += times * most.calls
        self.input_tokens += times * input_tokens
        self.output_tokens += times * output_tokens
        if price := estimate.model.known_price:
            share = estimate.model.batch_price_share if estimate.model in self.batched else 1
            self.cost_usd += times * share * price.of(input_tokens, output_tokens)
            self.most_cost_usd += times * share * price.of(*_tokens(most))
        else:
            self.unpriced.add(estimate.model.model)

    @property
    def likely_calls(self) -> float:
        """The ends of a range may lie a hundredfold apart, so this is their geometric mean."""
        return math.sqrt(self.calls * self.most_calls)


def known_cost(forecasts: Collection[Forecast]) -> float | None:
    """The cost of the models whose price is known. None where only others would be called."""
    cost = sum(each.cost_usd for each in forecasts)
    return cost if cost or not any(each.unpriced for each in forecasts) else None


def _tokens(estimate: Estimate) -> tuple[float, float]:
    reasoning = estimate.calls * usual_reasoning_tokens(estimate.model)
    return estimate.input_characters / CHARACTERS_PER_TOKEN, estimate.output_tokens + reasoning


class _Forecaster:
    """Walks a plan as a run would, and counts the jobs instead of doing them."""

    def __init__(self, plan: Plan, store: Store | None, reuse: Reuse, batch: bool = False) -> None:
        self.plan, self.results = plan, MemoryResults(store, plan.steps, reuse)
        self.forecasts = {step.name: Forecast(batched=batched_models(step, batch)) for step in plan.steps}
        self.cases_seen = 0
        self._read_later = {name for step in plan.steps for name in step.after}

    def walk(self, until: Callable[[], object] = lambda: False) -> dict[str, Forecast]:
        run_to_end(walk(self.plan, self._visit, is_stopped=until))
        return self.forecasts

    async def _visit(self, step: Step | None, chunk: Chunk, before: list[bool]) -> bool:
        if step is None:
            self.results.forget()
            self.results.add_cases(chunk)
            self.cases_seen = chunk.positions.stop
            return True
        runner, forecast = StepRunner(step, self.results), self.forecasts[step.name]
        work = runner.open_work(chunk.positions, chunk.cases)
        forecast.cached += work.tally.reused
        forecast.skipped += work.tally.done - work.tally.reused
        forecast.to_compute += len(work.jobs) + len(work.waiting)
        forecast.is_upper_bound |= bool(work.waiting and step.condition) or bool(step.signals and forecast.to_compute)
        if step.models:
            distinct = list({job.key: job for job in work.jobs}.values())
            _extrapolate(forecast, distinct, lambda job: _estimates(job.work, job.case))
            _extrapolate(forecast, work.waiting, lambda case: _guessed_estimates(self.plan, step, case))
        if step.name in self._read_later and is_light(step):
            runner.compute_jobs(work.jobs)  # so that a condition on it is known, and not only bounded
        return True


def forecast(plan: Plan, store: Store | None, reuse: Reuse, batch: bool = False) -> dict[str, Forecast]:
    """What each step would do and cost, by its name."""
    return _Forecaster(plan, store, reuse, batch).walk()


def forecast_unseen(plan: Plan, cases: int) -> dict[str, Forecast]:
    """The same for so many cases of which nothing is known: none is stored, and every condition holds."""
    forecasts = {}
    shares = {wired.id: wired.metric.sample or 1 for wired in plan.stack.metrics}  # a step's is filled up for no cases
    for step in plan.steps:
        share = shares[step.work.label] if isinstance(step.work, Metric) else 1
        jobs = cases * (step.trials or 1) * share
        forecasts[step.name] = Forecast(to_compute=round(jobs), is_upper_bound=bool(step.condition or step.signals))
        for estimate in _guessed_estimates(plan, step, Case(0, "", 0, {})) if step.models else ():
            forecasts[step.name].expect(estimate, jobs)
    return forecasts


def _guessed_estimates(plan: Plan, step: Step, case: Case) -> list[Estimate]:
    """For a case whose target has not answered yet."""
    given = {name: case.fields.get(source.name) for name, source in step.inputs.items()}
    guessed = {name: value or (None if name in _NEVER_GUESSED else _UNSEEN_OUTPUT) for name, value in given.items()}
    call = next((each for each in plan.steps if each.name == step.outputs.get(step.target)), None)
    if not (isinstance(step.work, Rubric) and step.work.over == "turns" and call and isinstance(call.work, Dialogue)):
        return _estimates(step.work, guessed)
    with suppress(CaseError):
        turns = call.work.conversation.turn_range({name: case.fields.get(of.name) for name, of in call.inputs.items()})
        one_turn = _estimates(step.work, guessed | {"messages": None})
        return [estimate.repeated(*turns, len(_UNSEEN_OUTPUT)) for estimate in one_turn]
    return []


def _extrapolate(forecast: Forecast, jobs: Sequence[T], estimates_of: Callable[[T], list[Estimate]]) -> None:
    sample = jobs[:: max(1, len(jobs) // _ESTIMATED_CASES)]
    for job in sample:
        for estimate in estimates_of(job):
            forecast.expect(estimate, len(jobs) / len(sample))


def _estimates(work: Metric | Target, case: Fields) -> list[Estimate]:
    with suppress(CaseError, Skip):
        if isinstance(work, Metric):
            work = work.for_case(case)
        return work.estimate(case)
    return [Estimate(model, 1, 0, 0) for model in work.remote_models()]


def will_call(plan: Plan, store: Store, reuse: Reuse) -> bool:
    """Whether the first cases already need a model, which makes it worth importing LiteLLM ahead."""
    remote = [step for step in plan.steps if step.models]
    if not remote or not all(results.any_cached(store, step.version) for step in remote):
        return bool(remote)
    forecaster = _Forecaster(plan.only(remote), store, reuse)

    def has_calls() -> bool:
        return any(forecaster.forecasts[step.name].to_compute for step in remote)

    forecaster.walk(until=lambda: has_calls() or forecaster.cases_seen >= _PEEKED_CASES)
    return has_calls()


def refuse_before_spending(plan: Plan, store: Store | None, reuse: Reuse) -> None:
    """Raise InvalidInput where a plan should not start.

    That is a large bill without a budget, a dollar budget that could not be kept, or a model blind to its images.
    """
    refuse_blind_models(plan)
    budget, where = plan.stack.spec.budget, shown(plan.stack.path)
    remote = [step for step in plan.steps if step.models]
    refuse_uncallable([model for step in remote for model in step.models], budget, where, "`budget: {calls: ...}`")
    has_budget = budget.usd is not None or budget.calls is not None
    if has_budget or _rough_calls(plan, remote) < limits.CALLS_WITHOUT_BUDGET / _ROUGH_MARGIN:
        return
    calls = round(sum(each.likely_calls for each in forecast(plan.only(remote), store, reuse).values()))
    refuse_without_budget(where, calls, "Add `budget: {{calls: {}}}` or `budget: {{usd: ...}}`, or use `sample`.")


def refuse_uncallable(models: Sequence[Model], budget: Budget, where: str, budget_in_calls: str) -> None:
    """Raise InvalidInput for a model that lacks its provider's libraries, or the price that the budget needs."""
    for model in models:
        extra = None if model.api_key or model.endpoint else model.provider.extra  # it serves to sign in
        if extra and not extra.is_installed():
            raise invalid(where, f"The model {model.model} needs its provider's libraries.", missing_extra(extra.name))
    if unpriced := sorted({model.model for model in models if budget.usd is not None and not model.known_price}):
        what = f"The budget is in dollars, but the price of {', '.join(unpriced)} is not known."
        raise invalid(where, what, f"Give the model a `price: {{input: ..., output: ...}}`, or use {budget_in_calls}.")


def _rough_calls(plan: Plan, remote: list[Step]) -> float:
    """As if every case were like the first, and none cached."""
    return sum(
        plan.size_of(step) * max(1, sum((each.at_most or each).calls for each in _guessed_estimates(plan, step, case)))
        for step in remote
        for case in plan.stack.dataset.cases(range(min(1, len(plan.stack.dataset))))
    )
