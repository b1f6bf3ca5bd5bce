"""A spec's figures from run to run, with the points at which their meaning changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from evalstack.registry import browsing
from evalstack.registry.store import Store


@dataclass
class Point:
    run: str
    at: datetime
    value: float
    ci: tuple[float, float] | None
    changes: list[str] = field(default_factory=list)  # since the point before


def trends(store: Store, newest_first: Sequence[Any]) -> dict[tuple[str, str], list[Point]]:
    """By metric and target, for those of the newest run that has results."""
    finished = [run for run in reversed(newest_first) if run.report and run.cases]
    calling = {
        (step.run, step.target): step
        for step in browsing.steps_of_runs(store, [run.number for run in finished])
        if not step.metric
    }
    points: dict[tuple[str, str], list[Point]] = defaultdict(list)
    last: dict[tuple[str, str], dict[str, Any]] = {}
    for run in finished:
        served = {summary["target"]: summary["models_served"] for summary in run.report["produced"]}
        for result in (result for result in run.report["results"] if result["value"] is not None):
            key, target = (result["metric"], result["target"]), calling.get((run.number, result["target"]))
            facts = {
                "judge" if result["judge_version"] else "metric": result["version"],
                "target": target and target.label,
                "the judge's served model": ", ".join(sorted(result["models_served"])),
                "the target's served model": ", ".join(sorted(served.get(result["target"], []))),
            }
            points[key].append(
                Point(run.id, run.started_at, result["value"], result["ci"], list(_changes(last.get(key, {}), facts)))
            )
            last[key] = facts
    current = [(result["metric"], result["target"]) for run in finished[-1:] for result in run.report["results"]]
    return {key: points[key] for key in current if points[key]}


def _changes(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    for name, now in after.items():
        if before.get(name) and now and before[name] != now:
            yield f"{name}: {before[name]} → {now}"
