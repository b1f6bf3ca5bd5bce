"""The `human` section against the judges and the data."""

from collections.abc import Collection, Sequence

from evalstack.core.errors import suggest
from evalstack.datasets.dataset import Dataset
from evalstack.specs.checker import Checker, Place
from evalstack.specs.sections import Human
from evalstack.specs.wiring import WiredMetric
from evalstack.tasks.judging.labelling import Labelling


def label_columns(
    human: Human,
    place: Place,
    metrics: Sequence[WiredMetric],
    known: Collection[str],
    dataset: Dataset,
    checker: Checker,
) -> dict[str, list[str]]:
    """Check `human.labels`, and return each judge's columns of labels under the names by which cases hold them."""
    judges = {wired.id: Labelling.of_metric(wired.metric, wired.inputs) for wired in metrics}
    stored: dict[str, list[str]] = {}
    for metric, columns in human.labels.items():
        here = place / "labels" / metric
        stored[metric] = [name for column in columns if (name := dataset.columns.stored_name(column))]
        for column in (column for column in columns if not dataset.columns.stored_name(column)):
            checker.add(here, f"The data has no column `{column}`.", suggest(column, dataset.columns.found))
        if metric not in known:
            checker.add(here, f"There is no metric `{metric}` in this spec.", suggest(metric, known))
        elif labelling := judges.get(metric):
            _check_values(labelling, stored[metric], dataset, here, checker)
        elif metric in judges:
            checker.add(here, f"`{metric}` is no judge with one scale, so it takes no labels.")
    for metric, columns in human.notes.items():
        here = place / "notes" / metric
        if metric not in human.labels:
            checker.add(here, f"Notes go with labels, and `human.labels` has none for `{metric}`.")
        for column in (column for column in columns if not dataset.columns.stored_name(column)):
            checker.add(here, f"The data has no column `{column}`.", suggest(column, dataset.columns.found))
    return stored


def _check_values(labelling: Labelling, columns: list[str], dataset: Dataset, place: Place, checker: Checker) -> None:
    for case in dataset:
        try:
            labelling.from_columns(case.fields, columns)
        except ValueError as error:
            return checker.add(place, f"The label of case {case.id} is not on the judge's scale: {error}")
    return None
