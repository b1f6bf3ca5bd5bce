"""The specs that have been run, and the history of one."""

from dataclasses import dataclass

from evalstack.core.errors import invalid
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import browsing, runs
from evalstack.reports.alterations import with_altered_reports
from evalstack.reports.trends import Point, trends
from evalstack.services.runs.list_runs import Headline, ListedRun, in_brief

RUNS_AT_ONCE = 60
_HEADLINES = 6


@dataclass(frozen=True)
class SpecInBrief:
    """A spec with its latest run."""

    name: str
    runs: int
    last: ListedRun
    is_altered: bool  # the report of that run, which is all that is shown of it, does not match its seal

    @property
    def headlines(self) -> list[Headline]:
        """The first few figures, with those that failed a gate in front."""
        return sorted(self.last.results, key=lambda result: not result.has_failed_gate)[:_HEADLINES]


@dataclass(frozen=True)
class SpecHistory:
    """Some runs of a spec, newest first, and its trends over them."""

    runs: list[ListedRun]
    trends: dict[tuple[str, str], list[Point]]
    older: int | None  # the `before` that gives the next runs, if there are any
    altered: frozenset[str]  # the ids of the runs whose report does not match its seal


def all_specs(store: Store | None) -> list[SpecInBrief]:
    """Every spec that has been run, the most recently run first."""
    if store is None:
        return []
    return [_in_brief(store, name, n) for name, n in browsing.specs(store)]


def _in_brief(store: Store, name: str, count: int) -> SpecInBrief:
    (last,) = runs.recent(store, name, 1)
    return SpecInBrief(name, count, in_brief(last), bool(with_altered_reports(store, [last])))


def spec_history(store: Store, name: str, before: int | None = None) -> SpecHistory:
    """The newest runs of a spec, or those before the run with that number."""
    found = runs.recent(store, name, RUNS_AT_ONCE + 1, before) if name else []
    if not (shown := found[:RUNS_AT_ONCE]):
        raise invalid(name, "There is no run of a spec with this name.")
    older = shown[-1].number if len(found) > RUNS_AT_ONCE else None
    altered = with_altered_reports(store, shown)
    return SpecHistory(list(map(in_brief, shown)), trends(store, shown, altered), older, altered)


def recent_runs(store: Store | None, limit: int) -> list[ListedRun]:
    """The newest runs of all specs."""
    return list(map(in_brief, runs.recent(store, limit=limit))) if store else []
