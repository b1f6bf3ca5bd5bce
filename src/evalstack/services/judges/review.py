"""`review export` and `review import`: a run's queue goes to people as a sheet, and their labels come back."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from evalstack.core.errors import invalid
from evalstack.core.labels import HUMAN
from evalstack.formats.exports import write_table
from evalstack.labels import review, sheet_import
from evalstack.labels.drift import AgreementPoint, agreement_over_time, drift_of
from evalstack.registry import runs
from evalstack.registry.store import Store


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


def export_sheet(store_url: str | None, run: str, file: Path, *, with_labelled: bool = False) -> WrittenSheet:
    """Write a run's queue to a new file. What is labelled already is left out, unless a second rater wants it."""
    with closing(Store.read(store_url)) as store:
        if not (queue := review.queue_of(store, runs.find(store, run))):
            fix = "Give its spec a judge and `human: {sample: 0.02}`."
            raise invalid(run, "This run has queued nothing for review.", fix)
        if file.exists():
            raise invalid(str(file), "This file exists, and may hold someone's labels.", "Name another with -o.")
        items = queue if with_labelled else review.unlabelled(store, queue)
        if not items:
            return WrittenSheet(None, 0)
        write_table(file, *review.sheet(items), for_people=True)
        return WrittenSheet(file, len(items))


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
    return ImportedLabels(imported.added, imported.known, imported.blank, imported.raters, judges)
