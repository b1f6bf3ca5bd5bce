"""A run's report, from what is stored."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from evalstack.core.results.labels import FEWEST_LABELS
from evalstack.core.results.scores import LOST, PASSED, TOLERANCE
from evalstack.labels.drift import drift_of
from evalstack.labels.in_force import calibration_in_force
from evalstack.labels.records import NEVER_CALIBRATED, CalibrationInForce
from evalstack.registry.connection.store import Store
from evalstack.registry.model_calls import calls
from evalstack.registry.records import (
    MetricStep,
    RunStatus,
    StoredRun,
    StoredStep,
    metric_steps,
)
from evalstack.registry.run_data import runs, scores
from evalstack.registry.types import now
from evalstack.reports import gates
from evalstack.reports.comparisons.case_keys import CaseKeys
from evalstack.reports.comparisons.packs import Packer
from evalstack.reports.evidence import UNREPORTED_CALLS, EarlyVerdicts
from evalstack.reports.figures import coverage
from evalstack.reports.figures.measures import Grouping, Measured
from evalstack.reports.figures.origin import origin_notes
from evalstack.reports.figures.screens import screen_summary
from evalstack.reports.figures.targets import target_notes, target_summary
from evalstack.reports.figures.unreported_calls import on_unreported_calls
from evalstack.reports.figures.windows import closing_notes, window_notes
from evalstack.reports.report import Report, Result, Slice, Usage
from evalstack.specs.sections import Spec

if TYPE_CHECKING:
    from evalstack.reports.comparisons.baseline import Baseline

_FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Ending:
    """How a run ended, as far as the store does not tell."""

    stopped: str | None = None
    baseline: "Baseline | None" = None
    early: EarlyVerdicts = field(default_factory=dict)
    has_time: bool = True  # for more than counts


def conclude(store: Store, number: int, spec: Spec, ending: Ending) -> Report:
    """Decide the run's status and freeze its report."""
    run = runs.by_number(store, number)
    packer = None if ending.stopped else Packer.if_worth_it(store, run)
    report = so_far(store, run, figures=ending.has_time, spec=spec, packer=packer)
    if ending.baseline and ending.baseline.sides and ending.has_time:
        from evalstack.reports.comparisons import pairing
        from evalstack.reports.comparisons.baseline import OTHER_SIMULATOR, simulators_of
        from evalstack.reports.comparisons.comparison import Selection

        whole = {(result.metric, result.target) for result in report.results if not result.partial}
        sides = [side for side in Selection(store, run).sides if (side.metric, side.target) in whole]
        report.baseline = ending.baseline.name
        compared = pairing.compare(list(pairing.matched(ending.baseline.sides, sides)))
        simulators = simulators_of(store, runs.steps_of(store, number))
        report.against_baseline = [ending.baseline.unless_simulator_changed(each, simulators) for each in compared]
        report.notes += [OTHER_SIMULATOR] * any(each.summary == OTHER_SIMULATOR for each in report.against_baseline)
    report.stopped = ending.stopped
    report.gates = gates.outcomes(spec.gates, report, ending.early, bool(run.pins_baseline)) if run.cases else []
    report.status = _status(report, spec)
    report.seconds = round((now() - run.started_at).total_seconds(), 3)
    is_whole = not report.stopped and not any(result.missing for result in report.results)
    closes_window = is_whole and run.window_end is not None
    report.notes += closing_notes(store, run, report) if closes_window else []
    pack = packer.content() if packer and is_whole else None
    report.seal = runs.finish(store, number, report.status, report.model_dump(mode="json"), closes_window, pack)
    return report


def so_far(
    store: Store, run: StoredRun, *, figures: bool = True, spec: Spec | None = None, packer: Packer | None = None
) -> Report:
    """The report of what a run has stored, without its gates.

    Without `figures` there are only counts, which are quick on any size of run. `packer` gets what is read.
    """
    grouping = Grouping.load(store, run.number, run.cases) if figures else None
    if packer and grouping:
        packer.add_cases(grouping, CaseKeys.load(store, run.number, grouping))
    steps = runs.steps_of(store, run.number)
    results = [_result(store, run, step, steps, grouping, spec, packer) for step in metric_steps(steps)]
    unreported = on_unreported_calls(store, steps) if figures else set()
    for step, result in zip(metric_steps(steps), results, strict=True):
        result.calls_unreported = step.id in unreported
    produced = [target_summary(store, step) for step in steps if not step.metric and figures]
    spent = calls.usage(store, run.number)
    return Report(
        run=run.id,
        spec=run.spec,
        status=runs.status_of(run),
        started_at=run.started_at,
        cases=run.cases,
        model_made_cases=run.model_made_cases or 0,
        window=run.window,
        results=results,
        produced=produced,
        usage=Usage(
            calls=spent.attempts,
            input_tokens=spent.input_tokens,
            output_tokens=spent.output_tokens,
            cost_usd=spent.cost_usd if spent.cost_usd or not spent.unpriced else None,
            unpriced_calls=spent.unpriced,
        ),
        notes=list(
            dict.fromkeys(
                [
                    *origin_notes(run),
                    *_notes(results, grouping),
                    *target_notes(store, steps, produced),
                    *window_notes(store, run),
                ]
            )
        ),
    )


def _status(report: Report, spec: Spec) -> RunStatus:
    def falls_short(result: Result) -> bool:
        tried = result.scored + result.errors + result.skipped_by.get("data", 0)
        return bool(result.missing) or result.errors > spec.max_error_rate * tried + TOLERANCE

    if report.stopped or any(map(falls_short, report.results)):
        return "incomplete"
    if not report.cases:
        return "no_data"
    return "passed" if all(gate.passed for gate in report.gates) else "failed"


def _result(
    store: Store,
    run: StoredRun,
    step: MetricStep,
    steps: Sequence[StoredStep],
    grouping: Grouping | None,
    spec: Spec | None,
    packer: Packer | None,
) -> Result:
    tallies, settings = scores.tallies(store, run.number, step.id), step.settings
    statuses = _summed((tally.status, tally.n) for tally in tallies)
    result = Result(
        metric=step.metric,
        target=step.target,
        layer=step.layer,
        scored=statuses["scored"],
        skipped=statuses["skipped"],
        errors=statuses["error"],
        reused=sum(tally.n for tally in tallies if tally.reused),
        missing=run.cases * settings.trials - statuses.total(),
        skipped_by=_summed((tally.skip_cause, tally.n) for tally in tallies),
        models_served=_summed((tally.model_served, tally.n) for tally in tallies if tally.status == "scored"),
        oldest_reused=min((tally.oldest for tally in tallies if tally.reused), default=None),
        version=step.label,
        metric_version=step.version,
        judge_version=step.judge_version,
        signature=settings.signature,
        parts=settings.parts,
        scale=settings.scale,
        when=settings.when,
        undirected=list(settings.undirected),
        sample=settings.sample,
        sample_filled=settings.sample_filled,
        pass_at=settings.pass_at,
        lower_is_better=settings.lower_is_better,
    )
    result.all_passed = not result.scored and PASSED in result.skipped_by
    result.partial = "stop_early" in result.skipped_by
    if step.judge_version:
        min_labels = spec.min_labels(step.metric) if spec else FEWEST_LABELS
        result.calibration = calibration_in_force(store, run.spec, step, min_labels) or NEVER_CALIBRATED
        result.drift = drift_of(store, step.judge_version)
    measured = Measured.load(store, step, grouping) if grouping else None
    result.screen = screen_summary(store, step, measured) if settings.screen else None
    if grouping and measured:
        _add_figures(result, measured)
        has_unscored = result.errors or result.skipped_by.keys() & {*LOST, PASSED}
        unscored = coverage.Unscored.load(store, step.id, grouping) if has_unscored else coverage.Unscored()
        result.coverage = coverage.of_run(measured, unscored)
        if packer:
            packer.add_step(step, measured, unscored)
        has_labels = settings.random_labels or settings.queue or isinstance(result.calibration, CalibrationInForce)
        if has_labels and run.kind == "run" and not result.partial:
            from evalstack.reports.figures.correction import add_corrected

            add_corrected(result, store, run, step, steps, measured)
    return result


def _summed(counts: Iterable[tuple[str | None, int]]) -> Counter[str]:
    """The total for each name. Counts without a name are left out."""
    totals: Counter[str] = Counter()
    for name, n in counts:
        if name:
            totals[name] += n
    return totals


def _add_figures(result: Result, measured: Measured) -> None:
    result.value, result.ci = measured.headline()
    result.details = measured.details()
    if not measured.screened:  # a screen's verdict is no grade
        result.histogram = np.bincount(np.clip(measured.raw * 10 + TOLERANCE, 0, 9).astype(int), minlength=10).tolist()
    if result.partial:
        result.ci = None
        return
    result.details_ci = {name: interval for name, interval in measured.figure_intervals.items() if name != "value"}
    result.trial_shares = measured.trial_shares()
    for name, (value, interval) in measured.over_trials().items():
        result.details[name] = value
        result.details_ci |= {name: interval} if interval else {}
    for column, label, part in measured.by_slice():
        headline, interval = part.headline()
        result.slices.append(Slice(column=column, label=label, value=headline, ci=interval, scored=len(part.positions)))


def _notes(results: Sequence[Result], grouping: Grouping | None) -> Iterator[str]:
    for result in results:
        if result.partial:
            yield (
                f"Stopped early: {result.metric} scored {result.scored:,} of {result.total:,} cases "
                f"({result.scored / result.total:.1%}). The value at which a run stops is biased."
            )
        if result.screen and result.screen.why_unused and not result.missing:
            yield f"The screen of {result.metric} settled no case: {result.screen.why_unused}."
        if result.calls_unreported:
            yield f"{result.metric} says nothing of {result.target}. {UNREPORTED_CALLS}"
        if result.drift:
            yield f"{result.version} has drifted: {result.drift}."
        if gaps := result.skipped_by.get("data"):
            share = f"{gaps:,} of {result.total:,} cases"
            yield f"{result.metric} had nothing to score in {share}, which its value leaves out."
        if left_out := result.skipped_by.get("output"):
            yield f"The system's own output left {left_out:,} of {result.total:,} cases out of {result.metric}."
        if len(result.models_served) > 1:
            served = ", ".join(f"{name} ({count:,})" for name, count in result.models_served.items())
            yield f"The scores of {result.version} came from more than one model: {served}. --fresh judges all anew."
    if grouping and grouping.clusters and (clusters := len(np.unique(grouping.clusters.ranks))) < _FEW_CLUSTERS:
        yield f"With {clusters} clusters, the intervals are rough: they need about {_FEW_CLUSTERS}."
