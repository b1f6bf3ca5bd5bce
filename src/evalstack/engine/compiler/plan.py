"""The compiler: a stack becomes a graph of versioned steps, which `check` prints and `run` executes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from evalstack.core.cases import OUTPUT_SIDE, RECORDED, Fields
from evalstack.core.results.labels import HUMAN
from evalstack.core.results.step_settings import ReviewQueue, StepSettings
from evalstack.core.secrecy.redaction import SecretsForWorkers, masked
from evalstack.core.templating.operands import column_behind
from evalstack.core.versions import Version
from evalstack.engine.compiler.own_fields import awaited_columns, is_gated, needs_calls
from evalstack.engine.compiler.samples import with_filled_samples
from evalstack.engine.compiler.skip_rules import SkipRules
from evalstack.models.model import Model
from evalstack.registry.run_data.runs import NewStep
from evalstack.specs.loader import Stack
from evalstack.specs.targets import WiredTarget
from evalstack.specs.wiring import Input, WiredMetric
from evalstack.tasks.agents.signatures import STATE
from evalstack.tasks.composite import Composite
from evalstack.tasks.judging.labelling import review_question
from evalstack.tasks.metric import Metric
from evalstack.tasks.targets.base import LiveTarget, Target

# A task costs tens of milliseconds in Prefect's client and server together, so a run aims at about this many.
_TASKS = 80
_TASKS_TO_STOP_EARLY = 200  # a target answers a whole chunk before any of it is judged
_CHUNK_BYTES = 16_000_000
_MOST_ROWS = 20_000
_FEWEST_ROWS = {"target": 25, "model": 500, "computation": 2500}


@dataclass(frozen=True)
class Step:
    """One target, or one metric on one target."""

    name: str
    target: str
    work: Metric | Target
    inputs: Mapping[str, Input]
    trials: int | None = None  # None where each row of the data is a trial already
    layer: str | None = None
    condition: Mapping[str, Input] = field(default_factory=dict)
    scores: Mapping[str, str] = field(default_factory=dict)  # by metric id, the steps whose scores it reads
    outputs: Mapping[str, str] = field(default_factory=dict)  # by target, the steps whose outputs it reads
    queue: ReviewQueue | None = None
    random_labels: Sequence[str] = ()
    secrets: SecretsForWorkers = field(default_factory=SecretsForWorkers, compare=False, repr=False)
    skip_rules: SkipRules = field(default_factory=SkipRules)
    sample_filled: bool = False
    signals: Mapping[str, Input] = field(default_factory=dict)  # of its screen: fields, and steps by their names
    lower_is_better: bool = False
    answer_columns: Sequence[str] = ()
    target_fields: Fields = field(default_factory=dict)  # those that every output of its target has
    guarded_columns: Sequence[str] = ()  # those of the data that it reads, and that its target must not replace
    awaited_columns: Sequence[str] = ()  # its target must give one, or it would judge the data alone
    is_gated: bool = False
    needs_calls: bool = False  # of a function or a service, which may not report them

    @property
    def after(self) -> list[str]:
        """The names of the steps whose results it reads."""
        signals = (name for kind, name in self.signals.values() if kind == "score")
        return list(dict.fromkeys([*self.outputs.values(), *self.scores.values(), *signals]))

    @property
    def version(self) -> Version:
        return self.work.lineage.own

    @property
    def version_name(self) -> str:
        return self.work.label if isinstance(self.work, Metric) else self.target

    @cached_property
    def models(self) -> list[Model]:
        return self.work.remote_models()

    @property
    def width(self) -> int:
        """How many cases it waits for at once; 0 for a step that computes instead."""
        return self.work.width

    def stored(self) -> NewStep:
        """The step as the store keeps it."""
        own_models = self.work.system.remote_models() if isinstance(self.work, Target) else self.models
        families = [model.family for model in own_models if model.family]
        inputs = {name: list(source) for name, source in self.inputs.items()}
        settings = StepSettings(self.name, self.after, self.trials or 1, inputs, families)
        if not isinstance(metric := self.work, Metric):
            return NewStep(self.target, None, None, metric.lineage, settings)
        settings = replace(
            settings,
            queue=self.queue,
            kind="python" if getattr(metric, "code", None) else metric.name,
            signature=metric.signature(),
            floor=metric.floor,
            scale=metric.scale_range(),
            parts=metric.shares() if isinstance(metric, Composite) else {},
            pass_at=metric.pass_at,
            when=masked(metric.when),
            undirected=self.skip_rules.undirected,
            sample=metric.sample,
            sample_filled=self.sample_filled,
            screen=list(self.signals),
            review=(asked := review_question(metric)) and replace(asked, guide=masked(asked.guide)),
            random_labels=self.random_labels,
            lower_is_better=self.lower_is_better,
            answer_columns=self.answer_columns,
            needs_calls=self.needs_calls,
        )
        return NewStep(self.target, metric.label, self.layer, metric.lineage, settings)


@dataclass(frozen=True)
class Plan:
    """A stack as a graph of steps, with its cases cut into chunks."""

    stack: Stack
    steps: list[Step]  # each after those that it reads
    chunks: list[range]

    def size_of(self, step: Step) -> int:
        """How many results the step has in the end."""
        return len(self.stack.dataset) * (step.trials or 1)

    def only(self, steps: Sequence[Step]) -> "Plan":
        """The plan of these steps and of all that they read."""
        wanted = {step.name for step in steps}
        for step in reversed(self.steps):
            if step.name in wanted:
                wanted.update(step.after)
        return replace(self, steps=[step for step in self.steps if step.name in wanted])


def compile_plan(stack: Stack, *, may_stop_early: bool = False) -> Plan:
    """The plan of a stack: a step for each target, and one for each metric on each target."""
    repeats = stack.spec.repeats if stack.spec.repeats > 1 else None
    steps = [Step(_call_name(wired.name), wired.name, wired.target, wired.inputs, repeats) for wired in stack.targets]
    names: dict[tuple[str, str], str] = {}  # by metric and target
    for declared, wired in zip(stack.metrics, with_filled_samples(stack.metrics, stack), strict=True):
        for target in _targets_of(wired, stack):
            is_one_of_many = len(stack.target_names) > 1 and not wired.metric.compared()
            name = f"{wired.id} [{target}]" if is_one_of_many else wired.id
            names |= {
                (wired.id, each): name for each in ([target] if is_one_of_many else [*stack.target_names, RECORDED])
            }
            scores = {
                metric: names.get((metric, target)) or names[metric, stack.target_names[0]]
                for metric in wired.sources("score")
            }
            outputs = {read: _call_name(read) for read in (*wired.sources("output"), target) if read != RECORDED}
            step = Step(
                name, target, wired.metric, wired.inputs, repeats, wired.layer, wired.condition, scores, outputs
            )
            step = replace(step, signals=_signals(wired, target, names, stack))
            is_filled = wired.metric.sample != declared.metric.sample
            steps.append(replace(step, skip_rules=SkipRules.of(wired, target, stack), sample_filled=is_filled))
    steps = [_with_people(_with_meaning(step, stack), stack) for step in steps]
    rows = _chunk_rows(len(stack.dataset), steps, _TASKS_TO_STOP_EARLY if may_stop_early else _TASKS)
    return Plan(stack, steps, stack.dataset.chunks(rows, _CHUNK_BYTES))


def _with_meaning(step: Step, stack: Stack) -> Step:
    """Add what only the whole spec tells of a metric: which way is better, and which fields are about an answer."""
    if not isinstance(metric := step.work, Metric):
        return step
    outcomes = filter(None, map(stack.dataset.columns.stored_name, metric.outcomes()))
    called = next((wired for wired in stack.targets if wired.name == step.target), None)
    return replace(
        step,
        target_fields=called.target.constant_fields() if called else {},
        guarded_columns=_guarded_columns(step, called.target, stack) if called else (),
        awaited_columns=_awaited_columns(metric.label, called, stack),
        is_gated=is_gated(metric.label, step.target, stack),
        needs_calls=bool(called and isinstance(called.target.system, LiveTarget)) and needs_calls(metric, step.inputs),
        lower_is_better=stack.spec.direction_of(metric, step.target).lower_is_better,
        answer_columns=[*outcomes, *stack.label_columns.get(metric.label, [])],
    )


def _guarded_columns(step: Step, target: Target, stack: Stack) -> list[str]:
    """The user's own system may return any field, and so could supply the very values that it is checked against."""
    if not isinstance(target.system, LiveTarget):
        return []
    sources = (*step.inputs.values(), *step.condition.values(), *step.signals.values())
    read = {column_behind(name) for kind, name in sources if kind == "field"}
    return sorted(read & stack.dataset.columns.names - target.provides() - OUTPUT_SIDE - {STATE, "session"})


def _awaited_columns(metric: str, called: WiredTarget | None, stack: Stack) -> Sequence[str]:
    if called is None:
        return stack.awaited_columns.get(metric, ())
    wired = next(each for each in stack.metrics if each.id == metric)
    return awaited_columns(wired, called.name, {stored for _, stored in called.inputs.values()}, stack)


def _signals(wired: WiredMetric, target: str, names: Mapping[tuple[str, str], str], stack: Stack) -> dict[str, Input]:
    """A comparison of two targets reads a metric on both."""
    compared = (wired.inputs[side] for side in wired.metric.compared())
    sides = [name if kind == "output" else RECORDED for kind, name in compared] or [target]
    signals: dict[str, Input] = {}
    for name, source in wired.signals.items():
        if source.kind != "score":
            signals[name] = source
            continue
        steps = [names.get((name, side)) or names[name, stack.target_names[0]] for side in sides]
        signals |= {name if len(set(steps)) == 1 else step: Input("score", step) for step in steps}
    return signals


def _with_people(step: Step, stack: Stack) -> Step:
    human = stack.spec.human
    if isinstance(step.work, Metric) and not step.work.lineage.judge:
        return step
    queue = ReviewQueue(human.sample, stack.dataset.hash, stack.cluster_field) if human.sample else None
    is_random = human.random and human.made_by == HUMAN
    return replace(step, queue=queue, random_labels=stack.label_columns.get(step.version_name, []) if is_random else [])


def _call_name(target: str) -> str:
    return f"call: {target}"  # no metric's id has a colon


def _targets_of(wired: WiredMetric, stack: Stack) -> list[str]:
    """A comparison runs once, under the name of its challenger."""
    if not wired.metric.compared():
        return stack.target_names
    return [next((source.name for source in reversed([*wired.inputs.values()]) if source.kind == "output"), RECORDED)]


def _chunk_rows(cases: int, steps: list[Step], tasks: int) -> int:
    """Chunks are small where later steps wait for a slow one, and large where a task's own cost would show."""
    has_targets = any(isinstance(step.work, Target) for step in steps)
    kind = "target" if has_targets else "model" if any(step.width for step in steps) else "computation"
    trials = max(step.trials or 1 for step in steps)
    rows = max(_FEWEST_ROWS[kind] // trials, math.ceil(cases * (len(steps) + 1) / tasks))
    return max(1, min(rows, _MOST_ROWS // trials))
