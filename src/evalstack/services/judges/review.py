"""`review export` and `review import`: a run's queue goes to people as a sheet, and their labels come back."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from evalstack.core.errors import invalid
from evalstack.core.results.labels import HUMAN
from evalstack.core.templating import templates
from evalstack.formats.exports import write_table
from evalstack.labels import review
from evalstack.labels.drift import AgreementPoint, agreement_over_time, agrees, drift_of
from evalstack.labels.reviewing import sheet_export, sheet_import
from evalstack.registry import labels
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun, metric_steps
from evalstack.registry.run_data import runs, scores
from evalstack.reports.cases.matching_cases import matching
from evalstack.reports.queue_results import QueueResult, queue_results


@dataclass(frozen=True)
class WrittenSheet:
    """A sheet for raters. No file is written where nothing is left to label."""

    file: Path | None
    items: int


@dataclass(frozen=True)
class JudgeAgreement:
    """How a judge version has agreed with people, the new labels included."""

    version: str
    agreement: list[AgreementPoint]
    drift: str | None


@dataclass(frozen=True)
class ImportedLabels:
    """What came of reading filled-in sheets."""

    added: int
    known: int  # labels that were stored already
    blank: int  # rows that were left open
    raters: list[str]
    judges: list[JudgeAgreement]
    chosen: int  # labels of cases that were chosen with `--where`, which count in no rate and no calibration
    chosen_agreed: int  # those of them with which the judge agrees
    queues: list[QueueResult]  # what the labels of each run's queue now amount to


def export_sheet(
    store_url: str | None, run: str, file: Path, *, with_labelled: bool = False, where: str | None = None
) -> WrittenSheet:
    """Write a run's queue to a new file. What is labelled already is left out, unless a second rater wants it."""
    with closing(Store.read(store_url)) as store:
        if where:
            queue = _chosen(store, runs.find(store, run), where)
        elif not (queue := review.queue_of(store, runs.find(store, run))):
            fix = "Give its spec a judge and `human: {sample: 0.02}`, or choose cases with --where."
            raise invalid(run, "This run has queued nothing for review.", fix)
        if file.exists():
            raise invalid(str(file), "This file exists, and may hold someone's labels.", "Name another with -o.")
        items = queue if with_labelled else review.unlabelled(store, queue)
        if not items:
            return WrittenSheet(None, 0)
        write_table(file, *sheet_export.sheet(store, items), for_people=True)
        return WrittenSheet(file, len(items))


def _chosen(store: Store, run: StoredRun, where: str) -> list[review.Item]:
    """Items for the judges that the expression reads or, where it reads none, for all."""
    steps, matches = runs.steps_of(store, run.number), matching(store, run, where)
    if not (judges := [step for step in metric_steps(steps) if step.settings.review]):
        raise invalid(run.id, "This run has no judge whose question people could answer.", "`cases add` keeps cases.")
    items = []
    for step in [step for step in judges if step.metric in templates.condition_names(where)] or judges:
        slots = matches.slots.get(step.target, set())
        scored = (each for each in scores.scored_at(store, step.id, matches.positions) if each[1:] in slots)
        items += [replace(item, is_chosen=True) for item in review.items_of(store, run, step, steps, list(scored))]
    if not items:
        raise invalid("--where", "It holds for no case that a judge has scored.")
    return [item.shuffled() for item in review.distinct(items)]


def _agreement_on_chosen(store: Store, items: Sequence[review.Item]) -> list[bool]:
    wanted, judges = {item.score_id for item in items}, {(item.run.spec, item.step.metric) for item in items}
    return [agrees(label) for judge in judges for label in labels.chosen(store, *judge) if label.score in wanted]


def import_sheets(
    store_url: str | None, files: Sequence[Path], *, rater: str | None = None, by_model: str | None = None
) -> ImportedLabels:
    """Store the labels of filled-in sheets: all of them or, if a cell cannot be read, none."""
    with closing(Store.read(store_url)) as store:
        imported = sheet_import.import_sheets(store, files, rater or by_model, "model" if by_model else HUMAN)
        judges = [
            JudgeAgreement(label, agreement_over_time(store, version), drift_of(store, version))
            for version, label in imported.judges.items()
        ]
        agreed = _agreement_on_chosen(store, imported.chosen)
        queues = [result for run in imported.runs for result in queue_results(store, run)] if not by_model else []
    return ImportedLabels(
        imported.added, imported.known, imported.blank, imported.raters, judges, len(agreed), sum(agreed), queues
    )
