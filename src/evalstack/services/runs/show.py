"""`show`: a stored run's report, with the cases that are most worth reading."""

from contextlib import closing
from dataclasses import dataclass

from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import runs, scores
from evalstack.reports.failures.records import Kinds
from evalstack.reports.report import Report
from evalstack.reports.stored import ScoreRow, report_of, worst_cases
from evalstack.services.failures.largest_kinds import behind_failed_gates

_WORST_IN_ALL = 12
_WORST_OF_EACH = 3


@dataclass(frozen=True)
class ShownRun:
    """A report, with the scores at which a reader should look first."""

    report: Report
    worst: list[ScoreRow]
    score_to_audit: int | None
    kinds: list[Kinds]  # the largest behind each failed gate


def load_report(store_url: str | None, name: str) -> Report:
    """The report of a stored run, named by its id, the start of it, `latest` or `previous`."""
    with closing(Store.read(store_url)) as store:
        return report_of(store, runs.find(store, name))


def show_run(store_url: str | None, name: str, worst_of_each: int | None = None) -> ShownRun:
    """The report of a stored run, with each metric's worst cases."""
    with closing(Store.read(store_url)) as store:
        return with_worst_cases(store, report_of(store, runs.find(store, name)), worst_of_each)


def with_worst_cases(store: Store, report: Report, worst_of_each: int | None = None) -> ShownRun:
    """Add each metric's worst cases to a report."""
    worst = worst_of_report(store, report, worst_of_each)
    return ShownRun(report, worst, _score_to_audit(store, report, worst), behind_failed_gates(store, report))


def worst_of_report(store: Store, report: Report, worst_of_each: int | None = None) -> list[ScoreRow]:
    """Each metric's worst cases. By default they are few enough to fit on a screen together."""
    if worst_of_each is None:
        even_share = _WORST_IN_ALL // max(len(report.results), 1)
        worst_of_each = max(1, min(_WORST_OF_EACH, even_share))
    return worst_cases(store, report, worst_of_each)


def _score_to_audit(store: Store, report: Report, worst: list[ScoreRow]) -> int | None:
    """A judge's score, if there is one, because it has the most to show."""
    judged = {result.metric for result in report.results if result.judge_version}
    if chosen := next((row for row in worst if row.metric in judged or not judged), None):
        return chosen.score_id
    steps = [step for step in runs.steps_of(store, runs.find(store, report.run).number) if step.metric]
    if not steps:  # it only served a command such as `generate`
        return None
    return scores.first_id(store, next((step for step in steps if step.metric in judged), steps[0]).id)
