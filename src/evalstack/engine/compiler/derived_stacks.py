"""A spec's metrics on other cases than its own: labelled ones, padded ones, or an earlier run's outputs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from evalstack.core.cases import RECORDED, Fields
from evalstack.core.json_values.jsontext import encode
from evalstack.core.stored_cases import Record
from evalstack.datasets.dataset import Dataset
from evalstack.engine.compiler.samples import with_filled_samples
from evalstack.specs.loader import Stack
from evalstack.specs.sections import Human
from evalstack.specs.wiring import Input, WiredMetric
from evalstack.tasks.judging.labelling import field_of


def stack_on_cases(stack: Stack, metrics: Sequence[WiredMetric], cases: Iterable[tuple[Fields, str | None]]) -> Stack:
    """A stack that runs some of the metrics on other cases. No target is called, and no gate or screen applies.

    Each case comes with its cluster, and holds its outputs.
    """
    dataset = Dataset(stack.dataset.columns, stack.dataset.images)
    for fields, cluster in cases:
        content = {name: value for name, value in fields.items() if name not in ("id", "trial")}
        dataset.append(Record(fields["id"], fields["trial"], cluster, None, encode(content)))
    wanted = {wired.id: wired for wired in metrics}
    for wired in reversed(stack.metrics):
        if any(wired.id in later.sources("score") for later in wanted.values()):
            wanted.setdefault(wired.id, wired)
    spec = stack.spec.model_copy(update={"gates": [], "repeats": 1, "human": Human()})
    recorded = [
        _on_recorded(wired)
        for wired in with_filled_samples([wanted[w.id] for w in stack.metrics if w.id in wanted], stack)
    ]
    return replace(
        stack,
        spec=spec,
        dataset=dataset,
        metrics=recorded,
        targets=[],
        target_names=[RECORDED],
        label_columns={},
        window=None,
    )


def stack_on_outputs(
    stack: Stack, metrics: Sequence[WiredMetric], target: str, cases: Iterable[tuple[Fields, str | None]]
) -> Stack:
    """`stack_on_cases` for a target's stored outputs. A check that its gate made a ban stays one without that gate."""
    derived = stack_on_cases(stack, metrics, cases)
    directed = [
        replace(wired, metric=wired.metric.model_copy(update={"lower_is_better": True}))
        if stack.spec.direction_of(wired.metric, target).lower_is_better
        else wired
        for wired in derived.metrics
    ]
    return replace(derived, metrics=directed)


def _on_recorded(wired: WiredMetric) -> WiredMetric:
    inputs = {
        name: Input("field", field_of(*source)) if source.kind == "output" else source
        for name, source in wired.inputs.items()
    }
    return replace(wired, inputs=inputs, signals={})
