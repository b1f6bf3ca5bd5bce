"""A spec's figures from run to run, with the points at which their meaning changed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun
from evalstack.registry.run_data import runs
from evalstack.reports.report import Report, Result

_NOT_SET = "not set"


@dataclass(frozen=True)
class Point:
    """One run's place in a trend. Without a value, it is a gap."""

    run: str
    at: datetime
    state: str  # the run's, or `not_genuine`
    result: Result | None = None
    changes: list[str] = field(default_factory=list)  # since the last run that had this metric
    limits: list[float] = field(default_factory=list)  # of its `min` and `max` gates
    has_failed_gate: bool = False

    @property
    def value(self) -> float | None:
        return self.result.value if self.result else None

    @property
    def is_partial(self) -> bool:
        """Whether the value is of some cases only, which a stop or errors chose. It is then no part of the line."""
        result = self.result
        return result is not None and (result.is_partial or (self.state == "incomplete" and result.errors > 0))


def trends(
    store: Store, newest_first: Sequence[StoredRun], altered: Collection[str]
) -> dict[tuple[str, str], list[Point]]:
    """For each metric and target of the newest run that has results, a point for every run that has ended.

    The reports of the runs whose ids are in `altered` are not read, so those runs are gaps.
    """
    ended = [
        (run, None if run.id in altered else Report.frozen_in(run))
        for run in reversed(newest_first)
        if runs.status_of(run) != "running"
    ]
    steps = runs.steps_of(store, *(run.number for run, _ in ended))
    target_labels = {(step.run, step.target): step.label for step in steps if not step.metric}
    newest = next((report.results for _, report in reversed(ended) if report and report.results), [])
    return {
        (result.metric, result.target): list(_points(ended, result.metric, result.target, target_labels, altered))
        for result in newest
    }


def _points(
    ended: Sequence[tuple[StoredRun, Report | None]],
    metric: str,
    target: str,
    labels: dict[tuple[int, str], str],
    altered: Collection[str],
) -> Iterator[Point]:
    known: dict[str, str] = {}
    for run, report in ended:
        results = report.results if report else []
        result = next((each for each in results if (each.metric, each.target) == (metric, target)), None)
        if not (report and result):
            state = "not_genuine" if run.id in altered else report.state if report else runs.status_of(run)
            yield Point(run.id, run.started_at, state)
            continue
        facts = {name: fact for name, fact in _facts(result, report, labels.get((run.number, target))).items() if fact}
        changes = [f"{name}: {known[name]} → {now}" for name, now in facts.items() if known.get(name, now) != now]
        known |= facts
        gates = report.gates_of(result)
        limits = [float(limit) for rule, limit in (gate.rule.split() for gate in gates) if rule in ("min", "max")]
        has_failed = not all(gate.passed for gate in gates)
        yield Point(run.id, run.started_at, report.state, result, changes, limits, has_failed)


def _facts(result: Result, report: Report, target_label: str | None) -> dict[str, str | None]:
    """What decides the meaning of a figure. One that is blank is unknown in this run."""
    served = (model for each in report.produced if each.target == result.target for model in each.models_served)
    return {
        "judge" if result.judge_version else "metric": result.version,
        "target": target_label,
        "the judge's served model": ", ".join(sorted(result.models_served)),
        "the target's served model": ", ".join(sorted(served)),
        "pass_at": _NOT_SET if result.pass_at is None else f"{result.pass_at:g}",
        "when": result.when or _NOT_SET,
        "sample": _NOT_SET if result.sample is None else f"{result.sample:g}",
    }
