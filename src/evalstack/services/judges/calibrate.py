"""`calibrate`: every labelled output is judged afresh, in one run, and the judge is set against the labels."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from heapq import nsmallest
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any

from evalstack.core.cases import as_text, is_blank
from evalstack.core.disk.files import shown
from evalstack.core.errors import Halt, invalid, listed
from evalstack.core.versions import digest
from evalstack.engine.compiler.derived_stacks import stack_on_cases
from evalstack.engine.evaluation import RunSettings
from evalstack.engine.steps.reuse import Reuse
from evalstack.formats.exports import write_table, writer_for
from evalstack.labels import disagreements, recording, review
from evalstack.labels.held_out import HeldOut
from evalstack.labels.outputs import JudgeLabels, LabelledOutput, case_ids, recorded_cases
from evalstack.labels.probes import Probed, padded, probes
from evalstack.labels.records import Calibration
from evalstack.registry.connection.store import Store
from evalstack.registry.records import MetricStep, StoredRun, StoredScore, metric_steps
from evalstack.registry.run_data import runs, scores
from evalstack.reports.report import Calibrations
from evalstack.services.runtime.runner import Runner
from evalstack.specs.loader import Stack
from evalstack.specs.sections import Spec
from evalstack.specs.wiring import Input, WiredMetric

_PROBED = 100
_OUTPUTS_TO_CHOOSE_FROM = 5000
_TRIALS = 3
_FOR = "calibrating"  # the field that tells whose case a row is


@dataclass
class _Judge:
    known: JudgeLabels
    held: HeldOut
    probed: list[LabelledOutput] = field(default_factory=list)
    # In the run: of each trial, then of the padded one.
    positions: dict[LabelledOutput, list[int]] = field(default_factory=lambda: defaultdict(list))

    @property
    def wired(self) -> WiredMetric:
        return self.known.wired

    @property
    def outputs(self) -> list[LabelledOutput]:
        return list(dict.fromkeys([*self.held.unseen, *self.probed]))


def calibrate(runner: Runner, stack: Stack, *, probe: bool = False, export: Path | None = None) -> Calibrations:
    """Measure each of a spec's judges against people's labels, and store what was found.

    `export` is a file for the table of all disagreements.
    """
    if export:
        writer_for(export.suffix, str(export))
        if export.exists():
            raise invalid(str(export), "This file exists, and may hold someone's work.", "Name another, or remove it.")
    with runner.store.exclusively(f"calibrate {stack.spec.name}") as is_free:
        if not is_free:  # it would pay for every call a second time
            raise Halt(f"`{stack.spec.name}` is being calibrated already. `evalstack judges` will show the result.")
        return _calibrate(runner, stack, probe, export)


def _calibrate(runner: Runner, stack: Stack, probe: bool, export: Path | None) -> Calibrations:
    store = runner.store
    judges = [judge for judge in _judges(stack, store, probe) if judge.outputs or judge.held.outputs]
    if not any(judge.outputs for judge in judges):
        if seen := [output for judge in judges for output in judge.held.outputs]:
            what = f"Every labelled output stands in its judge's `examples`, or was tuned on: {listed(case_ids(seen))}."
            raise invalid(shown(stack.path), what, "Label other outputs to calibrate it on.")
        fix = "Name a column under `human.labels`, or use `evalstack review`. Labels by a model do not count."
        raise invalid(shown(stack.path), "No judge of this spec has labels by people.", fix)
    rows = list(_rows(judges))
    report = runner.execute(
        stack_on_cases(stack, [_only_its_rows(judge) for judge in judges], rows),
        RunSettings(Reuse(fresh=True), kind="calibration"),
    )
    if report.stopped:
        raise Halt(report.stopped)
    run = runs.find(store, report.run)
    steps = {step.metric: step for step in metric_steps(runs.steps_of(store, run.number))}
    found = [_conclude(store, run, steps[judge.wired.id], judge, stack.spec) for judge in judges]
    if export:
        write_table(export, *disagreements.table(store, found), for_people=True)
    return Calibrations(run=run.id, spec=stack.spec.name, judges=found, usage=report.usage)


def _judges(stack: Stack, store: Store, probe: bool) -> Iterator[_Judge]:
    for wired in stack.metrics:
        if known := JudgeLabels.read(wired, stack, store):
            judge = _Judge(known, HeldOut(known))
            if probe:
                _choose_probed(judge, stack, store)
            yield judge


def _choose_probed(judge: _Judge, stack: Stack, store: Store) -> None:
    """Probes need no labels. Labelled outputs come first, as they are judged anyway."""

    def chosen(cases: Any) -> list[dict[str, Any]]:
        answered = (case for case in cases if not is_blank(case.get(judge.known.answer_field)))
        return nsmallest(_PROBED, answered, key=lambda case: digest(case["id"].encode()))

    candidates = [*chosen(output.case for output in judge.held.outputs), *chosen(recorded_cases(stack))]
    if len(candidates) < _PROBED and stack.targets:
        candidates += chosen(_last_outputs(judge, stack, store))
    distinct = list({judge.known.labelling.subject(case): case for case in candidates}.values())
    judge.probed = [judge.known.output(case) for case in distinct[:_PROBED]]


def _last_outputs(judge: _Judge, stack: Stack, store: Store) -> Iterator[dict[str, Any]]:
    for run in runs.recent(store, stack.spec.name, 1):
        steps = runs.steps_of(store, run.number)
        for step in (step for step in metric_steps(steps) if step.metric == judge.wired.id):
            scored = scores.scored_at(store, step.id, range(_OUTPUTS_TO_CHOOSE_FROM))
            yield from (item.case for item in review.items_of(store, run, step, steps, scored))


def _rows(judges: list[_Judge]) -> Iterator[tuple[dict[str, Any], str | None]]:
    positions = count()
    for judge in judges:
        probed = set(judge.probed)
        for output in judge.outputs:
            variants: list[dict[str, Any]] = [{"trial": 0}]
            if output in probed:
                variants += [{"trial": trial} for trial in range(1, _TRIALS)]
                variants += [{"trial": 0, judge.known.answer_field: padded(output.case[judge.known.answer_field])}]
            for variant in variants:
                judge.positions[output].append(next(positions))
                yield output.case | variant | {_FOR: judge.wired.id}, output.cluster


def _only_its_rows(judge: _Judge) -> WiredMetric:
    """Every labelled output is judged, whatever the metric's own `when` and `sample` would leave out."""
    metric = judge.wired.metric.model_copy(update={"when": f"{_FOR} == {judge.wired.id!r}", "sample": None})
    return replace(judge.wired, metric=metric, condition={_FOR: Input("field", _FOR)})


def _conclude(store: Store, run: StoredRun, step: MetricStep, judge: _Judge, spec: Spec) -> Calibration:
    at = {score.position: score for score in scores.of_step(store, step.id)}
    scored = {output: at[judge.positions[output][0]] for output in judge.held.unseen}
    report = recording.measure(step, judge.held, scored)
    report.probes = probes([_probed(output, judge, at) for output in judge.probed], judge.known.labelling.is_pairwise)
    recording.record(store, run, step, spec, judge.held, scored, report)
    return report


def _probed(output: LabelledOutput, judge: _Judge, scored: dict[int, StoredScore]) -> Probed:
    *trials, longer = (scored[position] for position in judge.positions[output])
    label = fmean(output.labels.values()) if output.labels else None
    return Probed(trials, longer, len(as_text(output.case[judge.known.answer_field])), label)
