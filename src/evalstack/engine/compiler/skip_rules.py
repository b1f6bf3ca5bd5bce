"""Why a `when` left a case out. A gate forgives a choice among the data, and never the system's own failure."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, product, takewhile
from operator import eq

from evalstack.core.cases import FIELDS, OUTPUT_SIDE, RECORDED, Fields
from evalstack.core.json_values.json_paths import steps
from evalstack.core.messages.failures import NAMES_OF_AN_ANSWER
from evalstack.core.overlay import OF_ONE_ANSWER
from evalstack.core.results.scores import CHOSEN, LOST, PASSED, Score, SkipCause
from evalstack.core.templating import templates
from evalstack.core.templating.conditions import can_hold, paths_in
from evalstack.core.templating.operands import column_behind
from evalstack.datasets.columns import plain
from evalstack.specs.checks.directions import has_right_answer
from evalstack.specs.loader import Stack
from evalstack.specs.wiring import Input, WiredMetric
from evalstack.tasks.metric import Metric
from evalstack.tasks.user_code.custom import Custom

_OF_THE_DATA = frozenset(FIELDS) - OUTPUT_SIDE
_OF_QUALITY = frozenset(  # though they read no right answer
    {"faithfulness", "answer_relevancy", "context_precision"}
    | {"task_completion", "tool_selection", "tool_validity", "tool_groundedness", "efficiency"}
)
_FAILS_BELOW = 0.5  # for a metric that stands beside one that was not needed


@dataclass(frozen=True)
class Decider:
    """A metric of the system's output that a `when` reads."""

    best: float
    pass_at: float | None
    is_best_known: bool  # a match with a pattern may be an error message as well as a right answer

    def has_failed(self, value: float) -> bool:
        return self.pass_at is not None and (value >= self.pass_at) != (self.best == 1)


@dataclass(frozen=True)
class Condition:
    """A metric's `when` on one target."""

    text: str
    inputs: Mapping[str, Input]
    answered: frozenset[str] = frozenset()  # the stored fields that are the system's doing
    deciders: Mapping[str, Decider] = field(default_factory=dict)

    @property
    def undirected(self) -> list[str]:
        """The deciders of which nothing says whether a high or a low value is good."""
        return [name for name, decider in self.deciders.items() if not decider.is_best_known]

    def excludes(self, fields: Fields, produced: Collection[str] = ()) -> bool:
        """Whether the data alone leaves the case out, whatever the system did and the metrics say."""
        answered = self._answered(produced)
        known = {
            name: fields.get(source.name)
            for name, source in self.inputs.items()
            if source.kind == "field" and name not in answered
        }
        return not can_hold(self.text, known, self.inputs.keys() - known.keys())

    def skip(self, read: Fields, produced: Collection[str]) -> Score:
        """The skip of a case on which the condition does not hold. `produced` names a live target's fields."""
        said, answered = f"`{self.text}` does not hold", self._answered(produced)
        if not (answered or self.deciders) or not can_hold(self.text, read, [*answered, *self.deciders]):
            return Score.skipped(f"{said}.", "when")
        has_failed = any(decider.has_failed(read[name]) for name, decider in self.deciders.items())
        unsure = [*answered, *self.undirected]  # any other value of these may have been the better one
        if has_failed or any(can_hold(self.text, {**read, **better}, unsure) for better in self._no_worse(read)):
            return Score.skipped(f"{said}, because of the system's own output.", "output")
        return Score.skipped(f"{said}, because the case passed.", "passed")

    def _answered(self, produced: Collection[str]) -> list[str]:
        fields = ((name, column_behind(source.name)) for name, source in self.inputs.items() if source.kind == "field")
        return [name for name, stored in fields if stored in self.answered or stored in produced]

    def _no_worse(self, read: Fields) -> Iterator[dict[str, float]]:
        """The deciders' values, and all better ones that the condition could tell apart from them."""
        choices = []
        for name, decider in self.deciders.items():
            low, high = sorted((read[name], decider.best))
            marks = sorted(
                {low, high, *(number for of, number in self._thresholds if of == name and low < number < high)}
            )
            choices.append([*marks, *((first + second) / 2 for first, second in pairwise(marks))])
        return (dict(zip(self.deciders, values, strict=True)) for values in product(*choices))

    @cached_property
    def _thresholds(self) -> list[tuple[str, float]]:
        return list(templates.thresholds_in(self.text))


@dataclass(frozen=True)
class SkipRules:
    """What tells why a metric leaves out a case."""

    own: Condition | None = None
    chain: Sequence[Condition] = ()  # its own, and those of all the metrics before it
    skip_failures: Collection[str] = ()  # those that it reads which skip a failed task, as if by choice
    lower_is_better: Collection[str] = ()  # among those that it reads

    @classmethod
    def of(cls, wired: WiredMetric, target: str, stack: Stack) -> "SkipRules":
        before = with_sources(wired.id, stack)
        chain = [condition for each in before if (condition := _condition(each, target, stack))]
        skip_failures = {each.id for each in before if each.metric.name == "efficiency"}
        lower = {each.id for each in before if stack.spec.direction_of(each.metric, target).lower_is_better}
        return cls(_condition(wired, target, stack), chain, skip_failures, lower)

    @property
    def undirected(self) -> list[str]:
        """The metrics that decide on its cases, and that cannot be said to have been passed."""
        return sorted({name for condition in self.chain for name in condition.undirected})

    def excludes(self, fields: Fields, produced: Collection[str] = ()) -> bool:
        """Whether the data alone leaves the case out of this metric or of one before it."""
        return any(condition.excludes(fields, produced) for condition in self.chain)

    def after_skips(self, read: Mapping[str, Score], fields: Fields, produced: Collection[str]) -> Score:
        """The skip of a case that some of the metrics in `read` skipped."""
        causes: dict[SkipCause, str] = {}
        for metric, score in read.items():
            if score.status == "skipped":
                is_failure = score.skip_cause == "when" and metric in self.skip_failures
                causes.setdefault("output" if is_failure else score.skip_cause or "data", metric)
        cause = next(cause for cause in ("stop_early", *CHOSEN, *LOST, PASSED) if cause in causes)
        reason = f"`{causes[cause]}` skipped this case."
        if cause not in CHOSEN and self.excludes(fields, produced):
            cause = "when"
        elif cause == PASSED and any(self._is_bad(metric, score.value) for metric, score in read.items()):
            cause = "output"  # passing one part must not hide failing another
        return Score.skipped(reason, cause)

    def _is_bad(self, metric: str, value: float | None) -> bool:
        return value is not None and (1 - value if metric in self.lower_is_better else value) < _FAILS_BELOW


def with_sources(metric: str, stack: Stack) -> list[WiredMetric]:
    """A metric and all that it waits for. It skips a case that any of them skipped."""
    names = {metric}
    for wired in reversed(stack.metrics):
        if wired.id in names:
            names.update(wired.sources("score"))
    return [wired for wired in stack.metrics if wired.id in names]


def _condition(wired: WiredMetric, target: str, stack: Stack) -> Condition | None:
    if not wired.metric.when:
        return None
    read = (other for other in stack.metrics if Input("score", other.id) in wired.condition.values())
    deciders = {other.id: _decider(other, target, stack) for other in read if not _reads_only_data(other)}
    if target == RECORDED or wired.metric.compared():
        answered = _recorded_fields(stack) | _holders_of_answers(wired.metric.when, stack)
    else:
        answered = _live_fields(stack, target)
    return Condition(wired.metric.when, wired.condition, answered, deciders)


def _decider(wired: WiredMetric, target: str, stack: Stack) -> Decider:
    gates = [gate for gate in stack.spec.gates if gate.metric == wired.id]
    lower_is_better = stack.spec.direction_of(wired.metric, target).lower_is_better
    is_bounded = any(gate.min is not None or gate.max is not None for gate in gates)
    is_best_known = _measures_quality(wired.metric) or is_bounded or wired.metric.lower_is_better is not None
    return Decider(wired.metric.floor if lower_is_better else 1, wired.metric.pass_at, is_best_known)


def _measures_quality(metric: Metric) -> bool:
    """A pattern, a rubric or the user's code may just as well detect a fault, as one named `refused` does."""
    if getattr(metric, "negate", False) or isinstance(metric, Custom):
        return False
    return has_right_answer(metric) or metric.name in _OF_QUALITY


def _reads_only_data(wired: WiredMetric) -> bool:
    return bool(wired.inputs) and all(kind == "field" and name in _OF_THE_DATA for kind, name in wired.inputs.values())


def _recorded_fields(stack: Stack) -> frozenset[str]:
    outcomes = (column for wired in stack.metrics for column in wired.metric.outcomes())
    stored = (stack.dataset.columns.stored_name(column) or column for column in outcomes)
    return OUTPUT_SIDE.union(stored) - _OF_THE_DATA


def _holders_of_answers(condition: str, stack: Stack) -> set[str]:
    """The columns in which a condition reads what the system gave, as `result` with `fields: {output: result.text}`."""
    nested = {name: steps(path) for name, path in stack.dataset.columns.nested.items()}
    answers = [path for name, path in nested.items() if name in OUTPUT_SIDE]
    of_data = [path for name, path in nested.items() if name not in OUTPUT_SIDE]
    return {read[0] for read in paths_in(condition) for path in answers if _is_of_answer(read, path, of_data)}


def _is_of_answer(read: Sequence[str], answer: Sequence[str], of_data: Sequence[Sequence[str]]) -> bool:
    """On the answer's own path, or beside it in an object that is the system's: not in a record of the whole case."""
    shared = _steps_in_common(read, answer)
    if shared == min(len(read), len(answer)):
        return True
    is_systems_object = shared > 1 or plain(answer[0]).rpartition("_")[2] in NAMES_OF_AN_ANSWER
    return is_systems_object and shared > max((_steps_in_common(read, path) for path in of_data), default=0)


def _steps_in_common(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(eq, first, second)))


def _live_fields(stack: Stack, target: str) -> frozenset[str]:
    """A column that the target may be given, such as `contexts`, is the system's only where it gives it back."""
    provided = (name for wired in stack.targets if wired.name == target for name in wired.target.provides())
    return OF_ONE_ANSWER.union(name for name in provided if not stack.dataset.columns.stored_name(name))
