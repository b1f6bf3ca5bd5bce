"""`calibrate`: every labelled output is judged afresh, in one run, and the judge is set against the labels."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from heapq import nsmallest
from itertools import count
from statistics import fmean
from typing import Any

from evalstack.core.cases import as_label, as_text, is_blank
from evalstack.core.errors import Halt, invalid
from evalstack.core.files import shown
from evalstack.core.labels import HUMAN
from evalstack.core.versions import digest
from evalstack.engine.compiler.derived_stacks import stack_on_cases
from evalstack.engine.evaluation import RunSettings
from evalstack.engine.reuse import Reuse
from evalstack.labels import review
from evalstack.labels.calibration import Judged, calibration
from evalstack.labels.drift import drift_of
from evalstack.labels.in_force import index_in_force
from evalstack.labels.probes import Probed, padded, probes
from evalstack.labels.records import Calibration
from evalstack.registry import labels, runs, scores
from evalstack.registry.records import (
    MetricStep,
    StoredRun,
    StoredScore,
    metric_steps,
)
from evalstack.registry.store import Store
from evalstack.reports.report import Calibrations
from evalstack.services.runtime.runner import Runner
from evalstack.specs.loader import Stack
from evalstack.specs.sections import Spec
from evalstack.specs.wiring import Input, WiredMetric
from evalstack.tasks.judging.labelling import Label, Labelling, field_of

_PROBED = 100
_OUTPUTS_TO_CHOOSE_FROM = 5000
_TRIALS = 3
_FOR = "calibrating"  # the field that tells whose case a row is


@dataclass
class _Output:
    case: dict[str, Any]
    labels: dict[str, float] = field(default_factory=dict)
    from_columns: dict[str, Label] = field(default_factory=dict)
    positions: list[int] = field(default_factory=list)  # in the run: of each trial, then of the padded one


@dataclass
class _Judge:
    wired: WiredMetric
    labelling: Labelling
    outputs: dict[bytes, _Output] = field(default_factory=dict)
    probed: list[_Output] = field(default_factory=list)
    by_models: int = 0

    def output(self, case: dict[str, Any]) -> _Output:
        return self.outputs.setdefault(self.labelling.subject(case), _Output(case))

    @property
    def answer_field(self) -> str:
        name = "b" if self.labelling.is_pairwise else "output"
        return field_of(*self.labelling.inputs.get(name, ("field", "output")))


def calibrate(runner: Runner, stack: Stack, *, probe: bool = False) -> Calibrations:
    """Measure each of a spec's judges against people's labels, and store what was found."""
    store = runner.store
    judges = [judge for judge in _judges(stack, store, probe) if judge.outputs]
    if not judges:
        fix = "Name a column under `human.labels`, or use `evalstack review`. Labels by a model do not count."
        raise invalid(shown(stack.path), "No judge of this spec has labels by people.", fix)
    rows = list(_rows(judges, stack))
    report = runner.execute(
        stack_on_cases(stack, [_only_its_rows(judge) for judge in judges], rows),
        RunSettings(Reuse(fresh=True), kind="calibration"),
    )
    if report.stopped:
        raise Halt(report.stopped)
    run = runs.find(store, report.run)
    steps = {step.metric: step for step in metric_steps(runs.steps_of(store, run.number))}
    found = [_conclude(store, run, steps[judge.wired.id], judge, rows, stack.spec) for judge in judges]
    return Calibrations(run=run.id, spec=stack.spec.name, judges=found, usage=report.usage)


def _judges(stack: Stack, store: Store, probe: bool) -> Iterator[_Judge]:
    for wired in stack.metrics:
        if labelling := Labelling.of_metric(wired.metric, wired.inputs):
            judge = _Judge(wired, labelling)
            _read_reviews(judge, store, stack.spec.name)
            _read_columns(judge, stack)
            if probe:
                _choose_probed(judge, stack, store)
            yield judge


def _read_reviews(judge: _Judge, store: Store, spec: str) -> None:
    given = [
        label for label in labels.reviewed(store, spec, judge.wired.id) if judge.labelling.is_own_scale(label.scale)
    ]
    items = review.items_by_id(store, [label.score for label in given if label.made_by == HUMAN])
    for label in given:
        if label.made_by != HUMAN:
            judge.by_models += 1
        elif label.score in items:
            judge.output(items[label.score].case).labels[label.rater] = label.value


def _recorded(stack: Stack) -> Iterator[dict[str, Any]]:
    return (dict(case.fields) for case in stack.dataset)


def _read_columns(judge: _Judge, stack: Stack) -> None:
    columns = stack.label_columns.get(judge.wired.id, [])
    for case in _recorded(stack) if columns else ():
        given = judge.labelling.from_columns(case, columns)
        if stack.spec.human.made_by != HUMAN:
            judge.by_models += len(given)
        elif given and (judge.answer_field in case or not stack.targets):  # a label is of a recorded output
            output = judge.output(case)
            output.labels |= {rater: label.value for rater, label in given.items()}
            output.from_columns |= given


def _choose_probed(judge: _Judge, stack: Stack, store: Store) -> None:
    """Probes need no labels. Labelled outputs come first, as they are judged anyway."""

    def chosen(cases: Any) -> list[dict[str, Any]]:
        answered = (case for case in cases if not is_blank(case.get(judge.answer_field)))
        return nsmallest(_PROBED, answered, key=lambda case: digest(case["id"].encode()))

    candidates = [*chosen(output.case for output in judge.outputs.values()), *chosen(_recorded(stack))]
    if len(candidates) < _PROBED and stack.targets:
        candidates += chosen(_last_outputs(judge, stack, store))
    distinct = list({judge.labelling.subject(case): case for case in candidates}.values())
    judge.probed = [judge.output(case) for case in distinct[:_PROBED]]


def _last_outputs(judge: _Judge, stack: Stack, store: Store) -> Iterator[dict[str, Any]]:
    for run in runs.recent(store, stack.spec.name, 1):
        steps = runs.steps_of(store, run.number)
        for step in (step for step in metric_steps(steps) if step.metric == judge.wired.id):
            scored = scores.scored_at(store, step.id, range(_OUTPUTS_TO_CHOOSE_FROM))
            yield from (item.case for item in review.items_of(store, run, step, steps, scored))


def _rows(judges: list[_Judge], stack: Stack) -> Iterator[tuple[dict[str, Any], str | None]]:
    positions = count()
    for judge in judges:
        probed = set(map(id, judge.probed))
        for output in judge.outputs.values():
            variants: list[dict[str, Any]] = [{"trial": 0}]
            if id(output) in probed:
                variants += [{"trial": trial} for trial in range(1, _TRIALS)]
                variants += [{"trial": 0, judge.answer_field: padded(output.case[judge.answer_field])}]
            cluster = as_label(output.case.get(stack.cluster_field or "")) or None
            for variant in variants:
                output.positions.append(next(positions))
                yield output.case | variant | {_FOR: judge.wired.id}, cluster


def _only_its_rows(judge: _Judge) -> WiredMetric:
    """Every labelled output is judged, whatever the metric's own `when` and `sample` would leave out."""
    metric = judge.wired.metric.model_copy(update={"when": f"{_FOR} == {judge.wired.id!r}", "sample": None})
    return replace(judge.wired, metric=metric, condition={_FOR: Input("field", _FOR)})


def _conclude(
    store: Store, run: StoredRun, step: MetricStep, judge: _Judge, rows: list[Any], spec: Spec
) -> Calibration:
    scored = {score.position: score for score in scores.of_step(store, step.id)}
    labelled = [output for output in judge.outputs.values() if output.labels]
    judged = [Judged(scored[output.positions[0]], output.labels, rows[output.positions[0]][1]) for output in labelled]
    report = calibration(step, judge.labelling, judged)
    report.probes = probes([_probed(output, judge, scored) for output in judge.probed], judge.labelling.is_pairwise)
    report.model_labels = judge.by_models
    new = [
        review.Item(run, step, scored[output.positions[0]].id, (0, 0), judge.labelling, output.case).label(
            value, rater, origin="column"
        )
        for output in labelled
        for rater, value in output.from_columns.items()
    ]
    labels.add(store, run.spec, new)
    if report.n and report.errors <= spec.max_error_rate * len(labelled):
        earlier = [stored.n for stored in labels.calibrations_of(store, report.judge_version)]
        sizes = [*earlier, report.n]
        chosen = index_in_force(sizes, spec.min_labels(step.metric))
        report.in_force = chosen == len(earlier)
        report.labels_in_force = sizes[chosen]
        labels.add_calibration(store, report.judge_version, run.number, report.for_store())
    report.drift = drift_of(store, report.judge_version)
    return report


def _probed(output: _Output, judge: _Judge, scored: dict[int, StoredScore]) -> Probed:
    *trials, longer = (scored[position] for position in output.positions)
    label = fmean(output.labels.values()) if output.labels else None
    return Probed(trials, longer, len(as_text(output.case[judge.answer_field])), label)
