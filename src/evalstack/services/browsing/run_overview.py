"""A run's report, with all that its page shows beside it."""

from contextlib import closing, suppress
from dataclasses import dataclass

from evalstack.core.errors import InvalidInput
from evalstack.formats.run_text import LAYER_ORDER
from evalstack.registry.connection.store import Store, batches
from evalstack.registry.records import StoredRun, StoredStep
from evalstack.registry.run_data import runs
from evalstack.reports.report import Report, Result
from evalstack.reports.stored import ScoreRow, report_of
from evalstack.services.browsing.case_rows import Answer, CaseRow, ShownScore, case_rows
from evalstack.services.runs.show import worst_of_report


@dataclass(frozen=True)
class WorstCase:
    """A case on one target, with those of its scores that are among the worst."""

    row: CaseRow
    target: str
    scores: list[ShownScore]

    @property
    def answer(self) -> Answer:
        return self.row.answers[self.target]


@dataclass(frozen=True)
class RunOverview:
    """A run, its report and its worst cases."""

    run: StoredRun
    report: Report
    steps: list[StoredStep]
    worst: list[WorstCase]
    previous: str | None  # the id of the spec's run before
    baseline_run: str | None  # the baseline's id, where it is a run in this store and not a file

    @property
    def results(self) -> list[Result]:
        return sorted(self.report.results, key=lambda result: LAYER_ORDER.index(result.layer))

    @property
    def step_ids(self) -> dict[tuple[str | None, str], int]:
        return {(step.metric, step.target): step.id for step in self.steps}

    @property
    def has_queue(self) -> bool:
        return any(step.settings.queue for step in self.steps)


def run_overview(store: Store, name: str, worst_of_each: int | None = None) -> RunOverview:
    """The overview of a run, named by its id, the start of it, `latest` or `previous`."""
    run = runs.find(store, name)
    report, steps = report_of(store, run), runs.steps_of(store, run.number)
    worst = _with_their_cases(store, run, steps, worst_of_report(store, report, worst_of_each))
    previous = next((earlier.id for earlier in runs.recent(store, run.spec, 1, run.number)), None)
    return RunOverview(run, report, steps, worst, previous, _stored_baseline(store, report))


def load_overview(store_url: str | None, name: str, worst_of_each: int | None) -> RunOverview:
    """The same, for a command that has no store open."""
    with closing(Store.read(store_url)) as store:
        return run_overview(store, name, worst_of_each)


def _stored_baseline(store: Store, report: Report) -> str | None:
    with suppress(InvalidInput):
        return runs.find(store, report.baseline.partition(":")[0]).id if report.baseline else None
    return None


def _with_their_cases(store: Store, run: StoredRun, steps: list[StoredStep], worst: list[ScoreRow]) -> list[WorstCase]:
    slots, ids = dict.fromkeys((row.position, row.trial) for row in worst), {row.score_id for row in worst}
    rows = (row for part in batches(slots) for row in case_rows(store, run, steps, part))
    return [
        WorstCase(row, target, chosen)
        for row in rows
        for target, answer in row.answers.items()
        if (chosen := [score for score in answer.scores if score.stored.id in ids])
    ]
