"""The cases to look at first, where a gate has failed or a run has errors."""

from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredStep
from evalstack.registry.run_data import browsing, runs, scores
from evalstack.reports.report import GateOutcome, Report
from evalstack.reports.stored import ScoreRow, score_row, worst_cases

_SHOWN = 5


def behind_gate(store: Store, report: Report, gate: GateOutcome) -> list[ScoreRow]:
    """The lowest scores; for `max` the highest, and for `max_drop` those that got worse. Then cases without a score."""
    run = runs.find(store, report.run).number
    step = next((s for s in runs.steps_of(store, run) if (s.metric, s.target) == (gate.metric, gate.target)), None)
    rule = gate.rule.split()[0]
    if step is None or rule == "min_kappa":
        return []

    def first(show: str, order: str = "") -> list[ScoreRow]:
        found = list(browsing.slots(store, browsing.Filter(step, show, order), limit=_SHOWN))
        rows = scores.at(store, [step.id], [position for position, _ in found])
        by_slot = {(row.position, row.trial): score_row(row) for row in rows}
        return [by_slot[slot] for slot in found]

    if rule == "max" or (rule == "min_trials" and step.settings.lower_is_better):
        worst = [row for row in first("", "highest") if row.value]
    elif rule == "max_drop":
        worst = _fallen(store, report, step)
    else:
        worst = first("imperfect", "lowest")
    return [*worst, *first("errors"), *first("skipped")][:_SHOWN]


def _fallen(store: Store, report: Report, step: StoredStep) -> list[ScoreRow]:
    """Of each case that got worse, its worst trial."""
    sign = step.settings.direction.sign
    compared = (each for each in report.against_baseline if (each.metric, each.target) == (step.metric, step.target))
    worse = (case for each in compared for case in each.moved if sign * (case.b - case.a) < 0)
    ids = [scores.id_of(store, step, case.case_id) for case in worse]
    trials = (scores.at(store, [step.id], [row.position]) for row in scores.by_ids(store, list(filter(None, ids))))
    return [score_row(min(rows, key=lambda row: (row.value is None, sign * (row.value or 0)))) for rows in trials]


def with_errors(store: Store, report: Report) -> list[ScoreRow]:
    """The first errors of each result."""
    return [row for row in worst_cases(store, report) if row.status == "error"]
