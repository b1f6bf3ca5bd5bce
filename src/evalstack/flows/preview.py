"""What a plan would compute and cost, given what is cached. Nothing is stored, and no model is called."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from evalstack.core import limits, templates
from evalstack.core.cases import Case, Fields
from evalstack.core.errors import CaseError, Skip, invalid
from evalstack.core.files import shown
from evalstack.core.scores import Output, Score
from evalstack.flows.ledger import score_jobs
from evalstack.flows.plan import Plan, Step
from evalstack.flows.read_log import ReadLog
from evalstack.flows.reuse import Reuse
from evalstack.flows.triage import Earlier, Job, triage
from evalstack.models.gateway import CHARACTERS_PER_TOKEN
from evalstack.registry import results
from evalstack.registry.results import Slot
from evalstack.registry.store import Store
from evalstack.tasks.metric import Estimate, Metric
from evalstack.tasks.targets.base import Target

_ESTIMATED_CASES = 40  # of each chunk
_UNSEEN_OUTPUT = "word " * 80
_PEEKED_CASES = 5000


@dataclass
class Forecast:
    """One step's."""

    cached: int = 0
    skipped: int = 0
    to_compute: int = 0
    is_upper_bound: bool = False  # some cases wait for results that do not exist yet
    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost_usd: float = 0
    unpriced: set[str] = field(default_factory=set)

    def expect(self, estimate: Estimate, times: float) -> None:
        tokens = times * estimate.input_characters / CHARACTERS_PER_TOKEN, times * estimate.output_tokens
        self.calls += times * estimate.calls
        self.input_tokens += tokens[0]
        self.output_tokens += tokens[1]
        if price := estimate.model.known_price:
            self.cost_usd += price.of(*tokens)
        else:
            self.unpriced.add(estimate.model.model)


class Preview:
    def __init__(self, plan: Plan, store: Store | None, reuse: Reuse, steps: list[Step] | None = None) -> None:
        self.plan, self.store, self.reuse = plan, store, reuse
        self.steps = plan.steps if steps is None else with_earlier(plan, steps)
        self.read_later = {name for step in self.steps for name in step.after}
        self.read_logs = {step.name: ReadLog(step, reuse) for step in self.steps}
        self.forecasts = {step.name: Forecast() for step in self.steps}

    def whole(self) -> dict[str, Forecast]:
        for _ in self.advance():
            pass
        return self.forecasts

    def advance(self) -> Iterator[int]:
        """Yields how many cases the forecasts cover by now."""
        for chunk in self.plan.chunks:
            cases = self.plan.stack.dataset.cases(chunk)
            known: dict[str, dict[Slot, Score | Output]] = {}
            for step in self.steps:
                known[step.name] = self._look(step, cases, known)
            yield chunk.stop

    def _look(
        self, step: Step, cases: list[Case], known: dict[str, dict[Slot, Score | Output]]
    ) -> dict[Slot, Score | Output]:
        sorted_ = triage(step, cases, Earlier.of(step, known))
        found = self._cached(step, sorted_.jobs)
        jobs = [job for job in sorted_.jobs if job.key not in found]
        forecast = self.forecasts[step.name]
        forecast.cached += len(sorted_.jobs) - len(jobs)
        forecast.skipped += len(sorted_.settled)
        forecast.to_compute += len(jobs) + len(sorted_.waiting)
        forecast.is_upper_bound |= bool(sorted_.waiting and step.condition)
        if step.models:
            distinct = [(job.work, job.case) for job in {job.key: job for job in jobs}.values()]
            _extrapolate(forecast, distinct + [(step.work, _guessed(step, case)) for case in sorted_.waiting])
        if step.name in self.read_later and isinstance(step.work, Metric) and step.work.is_light:
            found |= score_jobs(jobs)  # so that a condition on it is known, and not only bounded
        return {job.slot: found[job.key] for job in sorted_.jobs if job.key in found} | dict(sorted_.settled)

    def _cached(self, step: Step, jobs: list[Job]) -> dict[bytes, Score | Output]:
        only_runs = self.reuse.runs_for(step)
        if self.store is None or only_runs == frozenset():
            return {}
        rows = results.cached(self.store, results.table_for(step.version), (job.key for job in jobs), only_runs)
        rows = self.read_logs[step.name].still_valid(self.store, rows)
        if isinstance(step.work, Metric):
            return {key: Score(row.value, status=row.status, skip_cause=row.skip_cause) for key, row in rows.items()}
        fields = results.output_fields(self.store, (row.id for row in rows.values()))
        return {key: Output(fields[row.id]) for key, row in rows.items()}


def with_earlier(plan: Plan, steps: list[Step]) -> list[Step]:
    wanted = {step.name for step in steps}
    for step in reversed(plan.steps):
        wanted.update(step.after if step.name in wanted else ())
    return [step for step in plan.steps if step.name in wanted]


def _guessed(step: Step, case: Case) -> Fields:
    return {name: case.fields.get(source.name) or _UNSEEN_OUTPUT for name, source in step.inputs.items()}


def _extrapolate(forecast: Forecast, jobs: list[tuple[Metric, Fields]]) -> None:
    sample = jobs[:: max(1, len(jobs) // _ESTIMATED_CASES)]
    for work, case in sample:
        for estimate in _estimates(work, case):
            forecast.expect(estimate, len(jobs) / len(sample))


def _estimates(work: Metric | Target, case: Fields) -> list[Estimate]:
    with suppress(CaseError, Skip):
        if isinstance(work, Metric) and work.templated:
            work = work.with_options(templates.render(work.templated, case))
        return work.estimate(case)
    return [Estimate(model, 1, 0, 0) for model in work.remote_models()]


def will_call(plan: Plan, store: Store, reuse: Reuse) -> bool:
    """Whether the first cases already need a model, which makes it worth importing LiteLLM ahead."""
    remote = [step for step in plan.steps if step.models]
    if not remote or not all(results.any_cached(store, step.version) for step in remote):
        return bool(remote)
    preview = Preview(plan, store, reuse, remote)
    for seen in preview.advance():
        if (calls := any(preview.forecasts[step.name].to_compute for step in remote)) or seen >= _PEEKED_CASES:
            return calls
    return False


def refuse_surprises(plan: Plan, store: Store | None, reuse: Reuse) -> None:
    """No large bill without a budget, and no dollar budget that could not be kept."""
    budget, where = plan.stack.spec.budget, shown(plan.stack.path)
    remote = [step for step in plan.steps if step.models]
    unpriced = sorted({m.model for step in remote for m in step.models if budget.usd is not None and not m.known_price})
    if unpriced:
        what = f"The budget is in dollars, but the price of {', '.join(unpriced)} is not known."
        raise invalid(
            where, what, "Give the model a `price: {input: ..., output: ...}`, or use `budget: {calls: ...}`."
        )
    has_budget = budget.usd is not None or budget.calls is not None
    if has_budget or _rough_calls(plan, remote) < limits.CALLS_WITHOUT_BUDGET / 4:
        return
    calls = round(sum(forecast.calls for forecast in Preview(plan, store, reuse, remote).whole().values()))
    if calls > limits.CALLS_WITHOUT_BUDGET:
        what = f"This run needs about {calls:,} calls to models; over {limits.CALLS_WITHOUT_BUDGET:,} take a budget."
        raise invalid(
            where, what, f"Add `budget: {{calls: {round(calls * 1.1)}}}` or `budget: {{usd: ...}}`, or use `sample`."
        )


def _rough_calls(plan: Plan, remote: list[Step]) -> float:
    """As if every case were like the first, and none cached."""
    return sum(
        plan.size_of(step) * max(1, sum(estimate.calls for estimate in _estimates(step.work, _guessed(step, case))))
        for step in remote
        for case in plan.stack.dataset.cases(range(min(1, len(plan.stack.dataset))))
    )
