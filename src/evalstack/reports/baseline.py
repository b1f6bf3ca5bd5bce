"""A baseline: a stored run, or an exported file of its figures that can live in Git."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evalstack.core.cases import as_text, as_typed
from evalstack.core.cells import structure
from evalstack.core.errors import InvalidInput, Problem, invalid
from evalstack.core.files import shown
from evalstack.datasets.readers import read_file
from evalstack.datasets.rows import Row
from evalstack.datasets.source import Source
from evalstack.registry import runs
from evalstack.registry.store import Store
from evalstack.reports.comparing import Side
from evalstack.reports.comparison import Selection
from evalstack.reports.export import as_written
from evalstack.reports.measures import Grouping, Labels, Measured
from evalstack.stats.bootstrap import CountsBuilder
from evalstack.tasks import catalog

COLUMNS = ("metric", "target", "case_id", "trial", "value", "counts", "kind", "metric_version")
_NEWEST = ("latest", "previous")
STOPPED_EARLY = "The gates were decided without this case."


@dataclass(frozen=True)
class Baseline:
    name: str
    sides: list[Side]

    @property
    def is_absent(self) -> bool:
        return self is FIRST_RUN


FIRST_RUN = Baseline("", [])  # for the run that makes the baseline, and so has nothing to be compared with


def load_baseline(store: Store, name: str, spec: str) -> Baseline:
    if name == "none":
        return FIRST_RUN
    path = Path(name).absolute()
    if path.is_file() or (path.suffix and ":" not in name):
        return Baseline(name, _from_file(path))
    run, colon, target = name.partition(":")
    if run in _NEWEST:  # of this spec, whatever else has run since
        if not (found := runs.recent(store, spec, 2)[_NEWEST.index(run) :]):
            raise invalid(name, f"`{spec}` has no such run yet.", "Make the first with `--baseline none`.")
        run = found[0].id
    selection = Selection.named(store, run + colon + target)
    selection.refuse_if_partial()
    return Baseline(selection.name, selection.sides)


def baseline_rows(selection: Selection) -> Iterator[tuple[Any, ...]]:
    """Figures and ids only, in an order that makes a diff of two files readable."""
    selection.refuse_if_partial()
    for side in selection.sides:
        measured, kind = side.measured, side.step.settings["kind"]
        has_counts = measured.kind.is_corpus
        for row in np.lexsort((measured.trials, measured.case_ranks)).tolist():
            counts = {name: n for name, n in measured.counts.row(row).items() if name[0] != "#"} if has_counts else None
            case_id = measured.grouping.cases.names[measured.case_ranks[row]]
            trial, value = int(measured.trials[row]), float(measured.raw[row])
            yield side.metric, side.target, case_id, trial, value, counts, kind, side.version


def _from_file(path: Path) -> list[Side]:
    steps: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    for row in read_file(path, Source(path=path.name, fields={name: name for name in COLUMNS})):
        if isinstance(row, Problem):
            raise InvalidInput(row)
        if (score := _score(row)) is not None:
            step = tuple(as_text(score.get(name)) for name in ("metric", "target", "metric_version", "kind"))
            steps[step].append(score)
    if not steps:
        raise invalid(shown(path), "This baseline holds no scores.")
    return [
        Side(metric, target, version, _measured(kind, rows)) for (metric, target, version, kind), rows in steps.items()
    ]


def _score(row: Row) -> dict[str, Any] | None:
    score = {name: as_written(cell) if row.is_text else cell for name, cell in row.values.items()}
    if not {"metric", "case_id", "value", "metric_version"} <= score.keys():
        raise invalid(
            row.where, "This is not an exported run.", "Write one with `evalstack export RUN --baseline -o FILE`."
        )
    if score.get("reason") == STOPPED_EARLY:
        raise invalid(row.where, "This run stopped early, and so cannot be a baseline.")
    if score.get("status", "scored") != "scored":
        return None
    value, counts = as_typed(score["value"]), structure(score.get("counts")) or {}
    if not isinstance(value, int | float) or not -1 <= value <= 1:
        raise invalid(row.where, "`value` is not a score, from 0 to 1.")
    if not isinstance(counts, dict) or not all(isinstance(n, int | float) for n in counts.values()):
        raise invalid(row.where, "`counts` is not as `export --baseline` writes it.")
    return score | {"value": value, "counts": counts}


def _measured(kind: str, rows: list[dict[str, Any]]) -> Measured:
    names, ranks = np.unique(np.array([as_text(row["case_id"]) for row in rows], dtype=object), return_inverse=True)
    counts, metric = CountsBuilder(), catalog.aggregating(kind)
    counts.extend([row["counts"] for row in rows])
    grouping = Grouping(Labels(names.tolist(), ranks), None, {})
    positions, trials = np.arange(len(rows)), np.zeros(len(rows), dtype=int)
    values = np.array([row["value"] for row in rows], dtype=float)
    return Measured(metric, metric.floor, None, grouping, positions, trials, values, counts.build())
