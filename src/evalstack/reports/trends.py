"""A spec's figures from run to run, with the points at which their meaning changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from evalstack.registry import runs
from evalstack.registry.records import (
    StoredRun,
)
from evalstack.registry.store import Store
from evalstack.reports.report import Report


@dataclass
class Point:
    """One run's value of a metric."""

    run: str
    at: datetime
    value: float
    ci: tuple[float, float] | None
    changes: list[str] = field(default_factory=list)  # since the point before
    is_screened: bool = False


def trends(store: Store, newest_first: Sequence[StoredRun]) -> dict[tuple[str, str], list[Point]]:
    """A line of points for each metric and target of the newest run that has results."""
    finished = {run.number: report for run in reversed(newest_first) if run.cases and (report := Report.frozen_in(run))}
    target_labels = {(step.run, step.target): step.label for step in runs.steps_of(store, *finished) if not step.metric}
    points: dict[tuple[str, str], list[Point]] = defaultdict(list)
    last: dict[tuple[str, str], dict[str, str]] = {}
    for number, report in finished.items():
        served = {summary.target: summary.models_served for summary in report.produced}
        for result in report.results:
            if result.value is None:
                continue
            key = result.metric, result.target
            facts = {
                "judge" if result.judge_version else "metric": result.version,
                "target": target_labels.get((number, result.target), ""),
                "the judge's served model": ", ".join(sorted(result.models_served)),
                "the target's served model": ", ".join(sorted(served.get(result.target, []))),
            }
            changes = list(_changes(last.get(key, {}), facts))
            points[key].append(
                Point(report.run, report.started_at, result.value, result.ci, changes, result.is_screened)
            )
            last[key] = facts
    newest = list(finished.values())[-1].results if finished else []
    current = [(result.metric, result.target) for result in newest]
    return {key: points[key] for key in current if points[key]}


def _changes(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    for name, now in after.items():
        if before.get(name) and now and before[name] != now:
            yield f"{name}: {before[name]} → {now}"
