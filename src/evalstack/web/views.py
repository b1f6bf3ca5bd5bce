"""What the pages of specs, runs, judges and reviews show, gathered from the reports."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from evalstack.core.errors import invalid
from evalstack.formats import run_text
from evalstack.labels import review
from evalstack.labels.drift import agreement_over_time
from evalstack.labels.in_force import stored_in_force
from evalstack.labels.records import Calibration
from evalstack.registry import browsing, runs, versions
from evalstack.registry.records import (
    StoredStep,
)
from evalstack.registry.store import Store
from evalstack.reports import history, stored
from evalstack.reports.comparisons.comparison import Selection, compare_runs, selections
from evalstack.reports.report import Comparison
from evalstack.reports.trends import trends
from evalstack.services.runs.list_runs import ListedRun, in_brief

_RUNS = 60
_RUNS_OFFERED = 40


def home(store: Store | None) -> dict[str, Any]:
    found = browsing.specs(store) if store else ()
    return {
        "specs": [
            {"name": spec.spec, "runs": spec.runs, "last": in_brief(runs.recent(store, spec.spec, 1)[0])}
            for spec in found
            if store
        ]
    }


def spec(store: Store, name: str, before: int | None) -> dict[str, Any]:
    if not (found := runs.recent(store, name, _RUNS, before)):
        raise invalid(name, "There is no run of a spec with this name.")
    older = found[-1].number if len(found) == _RUNS else None
    return {"name": name, "runs": list(map(in_brief, found)), "trends": trends(store, found), "older": older}


def run(store: Store, name: str) -> dict[str, Any]:
    found = runs.find(store, name)
    report, steps = stored.report_of(store, found), runs.steps_of(store, found.number)
    return {
        "run": found,
        "report": report,
        "results": sorted(report.results, key=lambda result: run_text.LAYER_ORDER.index(result.layer)),
        "steps": steps,
        "step_ids": {(step.metric, step.target): step.id for step in steps},
        "worst": stored.worst_cases(store, report, max(1, min(3, 12 // len(report.results)))),
        "previous": next((earlier.id for earlier in runs.recent(store, found.spec, 1, found.number)), None),
        "has_queue": _has_queue(steps),
    }


def judge(store: Store, name: str) -> dict[str, Any]:
    if not (found := history.judge_versions(store, name)):
        raise invalid(name, "There is no such judge.")
    shown = []
    for version, earlier in zip(found, [found[0], *found], strict=False):
        own = version["judge_version"]
        in_force = stored_in_force(store, own)
        shown.append(
            {
                **version,
                "definition": versions.expanded(store, own),
                "changes": history.differences(store, earlier["judge_version"], own),
                "report": Calibration.model_validate(in_force.report) if in_force else None,
            }
        )
    return {"name": name, "versions": shown[::-1]}


def comparison(store: Store | None, a: str, b: str) -> dict[str, Any]:
    offered = runs.recent(store, limit=_RUNS_OFFERED) if store else ()
    found = None
    if store and a:
        before, after = selections(store, a, b or None)
        are_finished = before.run.report and after.run.report
        found = _finished_comparison(store, before.name, after.name) if are_finished else compare_runs(before, after)
    return {"runs": list(map(in_brief, offered)), "a": a, "b": b, "comparison": found}


@lru_cache(maxsize=64)
def _finished_comparison(store: Store, before: str, after: str) -> Comparison:
    return compare_runs(Selection.named(store, before), Selection.named(store, after))


def runs_with_queues(store: Store) -> list[ListedRun]:
    recent = runs.recent(store, limit=_RUNS_OFFERED)
    return [in_brief(found) for found in recent if _has_queue(runs.steps_of(store, found.number))]


def _has_queue(steps: Sequence[StoredStep]) -> bool:
    return any(step.settings.queue for step in steps)


def next_to_review(store: Store, name: str, rater: str, skip: int) -> dict[str, Any]:
    """Once nothing waits, the judges' agreement with people is shown instead."""
    found = runs.find(store, name)
    queue = _finished_queue(store, found.number, found.pruned_at) if found.report else review.queue_of(store, found)
    waiting = review.unlabelled(store, queue, rater or None)
    item = waiting[skip] if skip < len(waiting) else None
    judges = {} if item else {each.step.label: each.step for each in queue}
    return {
        "run": found,
        "rater": rater,
        "skip": skip,
        "total": len(queue),
        "waiting": len(waiting),
        "item": item,
        "agreement": {
            label: (step.metric, agreement_over_time(store, step.judge_version))
            for label, step in judges.items()
            if step.judge_version
        },
    }


@lru_cache(maxsize=4)
def _finished_queue(store: Store, number: int, pruned_at: object) -> list[review.Item]:
    return review.queue_of(store, runs.by_number(store, number))
