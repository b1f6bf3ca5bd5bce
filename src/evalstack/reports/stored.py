"""A stored run as people read it: its report, and the cases behind it."""

from evalstack.core.records import JsonRecord
from evalstack.registry import labels
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun, StoredScore, metric_steps
from evalstack.registry.run_data import runs, scores
from evalstack.registry.seals.verification import check_run
from evalstack.reports.alterations import altered_note
from evalstack.reports.report import Report

_CHECKED_WHOLE = 20_000  # results, past which checking all of them would hold up a report


class ScoreRow(JsonRecord):
    """One score, as a list of cases shows it."""

    score_id: int
    case_id: str
    position: int
    trial: int
    metric: str
    target: str
    status: str
    value: float | None
    reason: str | None
    decided_by: str | None = None


def report_of(store: Store, run: StoredRun) -> Report:
    """The frozen report or, for a run that has none, what its scores amount to so far."""
    if frozen := Report.frozen_in(run):
        return _with_seal(store, run, _with_later_labels(store, run, frozen))
    from evalstack.reports.summary import so_far

    return so_far(store, run).model_copy(update={"pruned_at": run.pruned_at})


def _with_seal(store: Store, run: StoredRun, report: Report) -> Report:
    """Of a large run, only what a report shows is checked: itself, its versions and its worst cases."""
    is_large = sum(result.total for result in report.results) > _CHECKED_WHOLE
    shown = [row.score_id for row in worst_cases(store, report)] if is_large else None
    checked = check_run(store, run.number, only_scores=shown)
    report.seal, report.altered = checked.seal, bool(checked.faults)
    report.notes[:0] = [altered_note(checked.faults)] if checked.faults else []
    return report


def _with_later_labels(store: Store, run: StoredRun, report: Report) -> Report:
    """A queue is labelled after its run. The judge's own figures stay as they were frozen."""
    steps = runs.steps_of(store, run.number)
    results = {(result.metric, result.target): result for result in report.results if not result.partial}
    for step in metric_steps(steps):
        result = results.get((step.metric, step.target))
        if (
            result
            and step.settings.queue
            and any(row.created_at > run.started_at for row in labels.reviewed(store, run.spec, step.metric))
        ):
            from evalstack.reports.figures.correction import add_corrected
            from evalstack.reports.figures.measures import Grouping, Measured

            measured = Measured.load(store, step, Grouping.load(store, run.number, run.cases), with_details=False)
            add_corrected(result, store, run, step, steps, measured)
    return report


def score_row(row: StoredScore) -> ScoreRow:
    """A stored score as a list of cases shows it."""
    return ScoreRow(
        score_id=row.id, **{name: getattr(row, name) for name in ScoreRow.model_fields if name != "score_id"}
    )


def worst_cases(store: Store, report: Report, each: int = 3) -> list[ScoreRow]:
    """For each result, its first errors, its worst scores, and high ones that were flagged."""
    results = {(result.metric, result.target): result for result in report.results}
    ids: list[int] = []
    for step in metric_steps(runs.steps_of(store, runs.find(store, report.run).number)):
        if result := results.get((step.metric, step.target)):
            ids += scores.worst_ids(store, step, each, errors=True) if result.errors else []
            ids += scores.worst_ids(store, step, each)
            ids += scores.flagged_ids(store, step.id, each) if result.details.get("flagged") else []
    return [score_row(row) for row in scores.by_ids(store, list(dict.fromkeys(ids)))]
