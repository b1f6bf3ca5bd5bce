"""The fields that a target must give itself, or a metric would judge the data under the target's name."""

from collections.abc import Mapping, Set

from evalstack.core.cases import FIELDS, OUTPUT_SIDE
from evalstack.core.overlay import OF_ONE_ANSWER
from evalstack.specs.loader import Stack
from evalstack.specs.wiring import Input, WiredMetric
from evalstack.tasks.agents.signatures import STATE
from evalstack.tasks.composite import Composite
from evalstack.tasks.judging.judge import Judge
from evalstack.tasks.metric import Metric
from evalstack.tasks.metrics.agent import CALLS

PRODUCED = "#produced"  # in a case that holds a stored output: the names of the fields that its target gave
_PASSAGES = frozenset({"contexts", "retrieved_ids"})


def awaited_columns(wired: WiredMetric, target: str, given: Set[str], stack: Stack) -> list[str]:
    """Such as a recorded `prediction`, `state` or `contexts`, where a metric reads nothing else of an answer.

    `given` names the columns that the target reads.
    """
    metric = wired.metric
    fields = {name: stored for name, (kind, stored) in wired.inputs.items() if kind == "field"}
    if len(fields) < len(wired.inputs) or (_serves_another(wired.id, stack) and not is_gated(wired.id, target, stack)):
        return []
    if isinstance(metric, Judge) and not metric.shows_conversation():
        fields.pop("messages", None)  # it is shown only the turns before the question
    read = set(fields.values())
    passages = {fields[name] for name in _PASSAGES & fields.keys()}
    is_given_passages = bool(passages) and not given.isdisjoint(passages | _PASSAGES)
    provided = {name for called in stack.targets if called.name == target for name in called.target.provides()}
    may_keep_state = STATE in read & provided & given  # it need return only one that it has changed
    if is_given_passages or may_keep_state or CALLS in metric.needs or not read.isdisjoint(OF_ONE_ANSWER):
        return []
    return sorted(read - (set(FIELDS) - OUTPUT_SIDE) - {"expected_state"})


def needs_calls(metric: Metric, inputs: Mapping[str, Input]) -> bool:
    """Whether a metric is about the calls that were made: a built-in one, or any that must have `tool_calls`."""
    required = (inputs.get(need) for need in metric.required() if isinstance(need, str))
    return CALLS in metric.needs or Input("field", "tool_calls") in required


def is_gated(metric: str, target: str, stack: Stack) -> bool:
    """By a gate of its own, or by that of a composite."""
    wholes = (each.id for each in stack.metrics if isinstance(each.metric, Composite) and metric in each.waits_for)
    return any(gate.covers(metric, target) for gate in stack.spec.gates) or any(
        is_gated(whole, target, stack) for whole in wholes
    )


def _serves_another(metric: str, stack: Stack) -> bool:
    """As a fact about the case, which a `when`, a screen or a function reads. A composite's part is a grade."""
    return any(
        metric in each.waits_for and not (isinstance(each.metric, Composite) and metric in each.metric.fields.values())
        for each in stack.metrics
    )
