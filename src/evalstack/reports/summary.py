"""A run's report, from what is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evalstack.registry import calls, runs, scores
from evalstack.registry.store import Store
from evalstack.registry.types import now
from evalstack.reports import gates
from evalstack.reports.measures import TOLERANCE, Grouping, Measured
from evalstack.reports.report import Report, Result, RunStatus, Slice, Usage
from evalstack.reports.targets import target_notes, target_summary
from evalstack.specs.sections import Spec

_FEW_CLUSTERS = 30


def conclude(store: Store, number: int, spec: Spec, stopped: str | None, *, figures: bool = True) -> Report:
    """Decide the run's status and freeze its report."""
    run = runs.by_number(store, number)
    report = so_far(store, run, figures=figures)
    report.gates, report.stopped = gates.outcomes(spec.gates, report.results), stopped
    report.status = _status(report, spec)
    report.seconds = round((now() - run.started_at).total_seconds(), 3)
    runs.finish(store, number, report.status, report.model_dump(mode="json"))
    return report


def so_far(store: Store, run: Any, *, figures: bool = True) -> Report:
    """Without `figures` there are only counts, which are quick on any size of run."""
    grouping = Grouping.load(store, run.number, run.cases) if figures else None
    steps = runs.steps_of(store, run.number)
    results = [_result(store, run, step, grouping) for step in steps if step.metric]
    produced = [target_summary(store, step) for step in steps if not step.metric and figures]
    spent = calls.usage(store, run.number)
    return Report(
        run=run.id,
        spec=run.spec,
        status=runs.status_of(run),
        started_at=run.started_at,
        cases=run.cases,
        results=results,
        produced=produced,
        usage=Usage(
            calls=spent.attempts,
            input_tokens=spent.input_tokens,
            output_tokens=spent.output_tokens,
            cost_usd=spent.cost_usd,
            unpriced_calls=spent.unpriced,
        ),
        notes=list(dict.fromkeys([*_notes(results, grouping), *target_notes(store, steps, produced)])),
    )


def _status(report: Report, spec: Spec) -> RunStatus:
    def falls_short(result: Result) -> bool:
        tried = result.scored + result.errors + result.skipped_by.get("data", 0)
        return bool(result.missing) or result.errors > spec.max_error_rate * tried + TOLERANCE

    if report.stopped or any(map(falls_short, report.results)):
        return "incomplete"
    return "passed" if all(gate.passed for gate in report.gates) else "failed"


def _result(store: Store, run: Any, step: Any, grouping: Grouping | None) -> Result:
    tallies = scores.tallies(store, run.number, step.id)

    def count_by(key: str, **only: Any) -> Counter[str]:
        counted: Counter[str] = Counter()
        for tally in tallies:
            if getattr(tally, key) and all(getattr(tally, name) == value for name, value in only.items()):
                counted[getattr(tally, key)] += tally.n
        return counted

    statuses, settings = count_by("status"), step.settings
    result = Result(
        metric=step.metric,
        target=step.target,
        layer=step.layer,
        scored=statuses["scored"],
        skipped=statuses["skipped"],
        errors=statuses["error"],
        reused=count_by("status", reused=True).total(),
        missing=run.cases * settings["trials"] - statuses.total(),
        skipped_by=count_by("skip_cause"),
        models_served=count_by("model_served", status="scored"),
        oldest_reused=min((tally.oldest for tally in tallies if tally.reused), default=None),
        version=step.label,
        metric_version=step.version,
        judge_version=step.judge_version,
        **{name: settings[name] for name in ("signature", "parts", "scale", "when", "sample", "pass_at")},
    )
    if grouping:
        _add_figures(result, Measured.load(store, step, grouping))
    return result


def _add_figures(result: Result, measured: Measured) -> None:
    result.value, result.ci = measured.headline()
    result.details = measured.details()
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
        if gaps := result.skipped_by.get("data"):
            yield (
                f"{result.metric} had nothing to score in {gaps:,} of {result.total:,} cases, which its value "
                "leaves out."
            )
        if len(result.models_served) > 1:
            served = ", ".join(f"{name} ({count:,})" for name, count in result.models_served.items())
            yield f"The scores of {result.version} came from more than one model: {served}. --fresh judges all anew."
    if grouping and grouping.clusters and (clusters := len(np.unique(grouping.clusters.ranks))) < _FEW_CLUSTERS:
        yield f"With {clusters} clusters, the intervals are rough: they need about {_FEW_CLUSTERS}."
