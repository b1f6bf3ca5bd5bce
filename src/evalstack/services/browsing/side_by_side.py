"""Two runs or targets compared, with the choices that there are."""

from dataclasses import dataclass, field

from evalstack.core.errors import InvalidInput
from evalstack.registry.connection.store import Store
from evalstack.reports.comparisons.comparison import Selection, compare_runs, selections
from evalstack.reports.report import Comparison
from evalstack.services.browsing.specs import recent_runs
from evalstack.services.runs.list_runs import ListedRun, in_brief

_RUNS_OFFERED = 40


@dataclass(frozen=True)
class SideBySide:
    """A comparison, or why there is none."""

    offered: list[ListedRun]  # the newest runs, and those that are compared
    a: str = ""  # as RUN or RUN:TARGET
    b: str = ""
    sides: list[ListedRun] = field(default_factory=list)
    comparison: Comparison | None = None
    step_ids: dict[tuple[str | None, str], int] = field(default_factory=dict)  # B's, by metric and target
    refusal: str | None = None


def side_by_side(store: Store | None, a: str, b: str, *, with_kinds: bool = False) -> SideBySide:
    """Compare two sides. Without `a`, only offer the choices, with the latest run and the one before it preselected."""
    offered = recent_runs(store, _RUNS_OFFERED)
    if not (store and a):
        return SideBySide(offered, *_usual(offered))
    before, after = selections(store, a, b or None)
    sides = [in_brief(each.run) for each in (before, after)]
    offered = list({run.run: run for run in (*offered, *sides)}.values())
    try:
        comparison = compare_runs(before, after, with_kinds=with_kinds)
    except InvalidInput as error:
        return SideBySide(offered, before.name, after.name, sides, refusal=str(error))
    return SideBySide(offered, before.name, after.name, sides, comparison, _step_ids(after))


def _usual(offered: list[ListedRun]) -> tuple[str, str]:
    if not offered:
        return "", ""
    latest, *earlier = offered
    if previous := next((run for run in earlier if run.spec == latest.spec), None):
        return previous.run, latest.run
    if len(targets := latest.targets) > 1:
        return f"{latest.run}:{targets[0]}", f"{latest.run}:{targets[1]}"
    return (earlier[0].run if earlier else ""), latest.run


def _step_ids(selection: Selection) -> dict[tuple[str | None, str], int]:
    return {(step.metric, step.target): step.id for step in selection.steps}
