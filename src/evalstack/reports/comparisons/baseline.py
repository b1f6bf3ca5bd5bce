"""A baseline: a stored run, or an exported file of its figures that can live in Git."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import numpy as np

from evalstack.core.cases import as_text, as_typed, is_blank
from evalstack.core.disk.files import shown
from evalstack.core.disk.formulas import unescape_formula
from evalstack.core.errors import InvalidInput, Problem, invalid
from evalstack.core.json_values.cells import structure
from evalstack.core.results.scores import PASSED
from evalstack.datasets.readers.files import read_file
from evalstack.datasets.rows import Row
from evalstack.datasets.source import Source
from evalstack.registry import versions
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredStep, target_steps
from evalstack.registry.run_data import baselines
from evalstack.reports.comparisons.comparison import Selection
from evalstack.reports.comparisons.pairing import Side
from evalstack.reports.figures.coverage import Unscored
from evalstack.reports.figures.measures import Grouping, Measured, RankedNames
from evalstack.reports.report import Compared
from evalstack.specs.loader import Stack
from evalstack.stats.bootstrap import CountsBuilder
from evalstack.stats.screen_error import ScreenedRows
from evalstack.tasks import catalog

COLUMNS = (
    *("metric", "target", "case_id", "trial", "value", "counts", "kind", "metric_version", "status", "rows"),
    "screen",  # what a screen said of the case, from which its error is known
    "simulator",  # the version of the simulated user, in a metric's first row
    "spec",  # its name, likewise. Ids such as 1, 2 and 3 would pair with those of any spec
)
_NEWEST = ("latest", "previous")
_EXPORT = "Write one with `evalstack export RUN --baseline -o FILE`."
OTHER_SIMULATOR = (
    "The simulated user is not the baseline's, so a move may be its doing and not the target's. "
    "Make a new baseline with `--baseline none`, and its file with `export --baseline`."
)
STOPPED_EARLY = "The gates were decided without this case."


class _Said(TypedDict):
    role: str
    verdict: float
    pass_at: float | None


_Figures: TypeAlias = tuple[str, int | None, float | None, dict[str, float] | None, str, _Said | None]


@dataclass(frozen=True)
class Baseline:
    """The scores that a run's `max_drop` gates compare it with."""

    name: str
    sides: list[Side]
    simulators: Mapping[str, str] = field(default_factory=dict)  # by target, the version of its simulated user

    @property
    def is_absent(self) -> bool:
        return self is FIRST_RUN

    def unless_simulator_changed(self, compared: Compared, simulators: Mapping[str, str]) -> Compared:
        """As with another judge, a move says nothing of the target once another user is simulated."""
        if self.simulators.get(compared.target_a) == simulators.get(compared.target):
            return compared
        kept = compared.model_dump(
            include={"metric", "target", "target_a", "a", "b", "pairs", "unpaired", "lower_is_better"}
        )
        return Compared(**kept, verdict="incomparable", summary=OTHER_SIMULATOR)

    def with_rescored(self, by_target: Mapping[str, Selection]) -> "Baseline":
        """The baseline with new scores of its outputs. A case on which its target had failed stays lost."""
        case_ids = {name for side in self.sides[:1] for name in side.measured.grouping.cases.names}
        rescored = []
        for target, run in by_target.items():
            for side in run.sides:
                lost = side.unscored.lost + Counter(case_ids.difference(side.measured.grouping.cases.names))
                rescored.append(replace(side, target=target, unscored=replace(side.unscored, lost=lost)))
        return replace(self, sides=[*rescored, *self.sides])


FIRST_RUN = Baseline("", [])  # for the run that makes the baseline, and so has nothing to be compared with


def load_baseline(store: Store, name: str, stack: Stack) -> Baseline:
    """The baseline that `--baseline` names: a file, a run, `latest`, `previous` or `none`."""
    if name == "none":
        return FIRST_RUN
    path = Path(name).absolute()
    if path.is_file() or (path.suffix and ":" not in name):
        return _from_file(store, name, path, stack.spec.name)
    run, colon, target = name.partition(":")
    if run in _NEWEST:  # one that failed would let the same run pass when it is tried again
        spec = stack.spec
        guarded = {gate.metric for gate in spec.gates if gate.max_drop is not None}
        if not (found := baselines.passed(store, spec.name, guarded, _NEWEST.index(run) + 1)[_NEWEST.index(run) :]):
            what = f"As a baseline this is a run of `{spec.name}` that passed, and there is no such run yet."
            raise invalid(name, what, "Name a run by its id, or make the first with `--baseline none`.")
        run = found[0]
        if not target:
            _refuse_if_target_is_missing(name, Selection.named(store, run), stack)
    selection = Selection.named(store, run + colon + target)
    selection.refuse_as_baseline()
    return Baseline(selection.name, selection.sides, simulators_of(store, selection.steps))


def _refuse_if_target_is_missing(name: str, newest: Selection, stack: Stack) -> None:
    """A baseline's only target pairs with every target, which would hide the drop of one that has its own past."""
    if len(newest.targets) != 1:
        return
    [only] = newest.targets
    for target in stack.target_names:
        if target != only and (earlier := baselines.passed_with_both(newest.store, newest.run, only, target)):
            what = f"This run has only the target `{only}`, though the earlier run {earlier} has `{target}` beside it."
            fix = f"Use `--baseline {earlier}`, or `--baseline {name}:{only}` to compare every target with `{only}`."
            raise invalid(name, what, fix)


def simulators_of(store: Store, steps: Sequence[StoredStep]) -> dict[str, str]:
    """By target, the version of the simulated user, where it has one."""
    contents = {target: versions.content(store, step.version) or {} for target, step in target_steps(steps).items()}
    return {target: content["simulator"] for target, content in contents.items() if "simulator" in content}


def baseline_rows(selection: Selection) -> Iterator[tuple[Any, ...]]:
    """The rows of a baseline file, which hold figures and ids only.

    The first row of each metric says how many it has, so that a loss of rows shows.
    """
    selection.refuse_as_baseline()  # before a file is begun
    simulators = simulators_of(selection.store, selection.steps)
    spec = selection.run.spec
    return (row for side in selection.sides for row in _rows_of(side, simulators.get(side.target), spec))


def _rows_of(side: Side, simulator: str | None, spec: str | None) -> Iterator[tuple[Any, ...]]:
    size: int | None = len(side.measured.raw) + side.unscored.lost.total() + side.unscored.passed.total()
    for *figures, status, screen in _figures_of(side):
        kind = side.step.settings.kind
        yield side.metric, side.target, *figures, kind, side.version, status, size, screen, simulator, spec
        size = simulator = spec = None


def _figures_of(side: Side) -> Iterator[_Figures]:
    """In an order that makes a diff of two files readable."""
    measured = side.measured
    has_counts = measured.kind.is_corpus
    for row in np.lexsort((measured.trials, measured.case_ranks)).tolist():
        counts = {name: n for name, n in measured.counts.row(row).items() if name[0] != "#"} if has_counts else None
        case_id = measured.grouping.cases.names[measured.case_ranks[row]]
        yield case_id, int(measured.trials[row]), float(measured.raw[row]), counts, "scored", _said(measured, row)
    for status, trials in ((PASSED, side.unscored.passed), ("lost", side.unscored.lost)):
        for case_id in sorted(trials.elements()):
            yield case_id, None, None, None, status, None


def _said(measured: Measured, row: int) -> _Said | None:
    if not (screened := measured.screened) or not (role := screened.role(row)):
        return None
    return _Said(role=role, verdict=float(screened.verdicts[row]), pass_at=screened.pass_at)


def _from_file(store: Store, name: str, path: Path, spec: str) -> Baseline:
    steps: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    for row in read_file(path, Source(path=path.name, fields={name: name for name in COLUMNS})):
        if isinstance(row, Problem):
            raise InvalidInput(row)
        score = _score(row)
        if "rows" in score and (other := as_text(score.get("spec"))) not in ("", spec):
            fix = f"Export a run of `{spec}`. If the two have the same cases, empty the column `spec`."
            raise invalid(row.where, f"This is a baseline of `{other}`, not of `{spec}`.", fix)
        steps[tuple(as_text(score.get(column)) for column in ("metric", "target", "metric_version", "kind"))].append(
            score
        )
    if not steps:
        raise invalid(shown(path), "This baseline holds no scores.")
    for run in baselines.known(store, {as_text(rows[0].get("run_id")) for rows in steps.values()}):
        Selection.named(store, run).refuse_as_baseline()  # a plain export does not say whether its run finished
    if any("rows" in rows[0] for rows in steps.values()):
        for (metric, *_), rows in steps.items():
            _refuse_if_edited(path, metric, rows)
    simulators = {
        step[1]: as_text(row["simulator"]) for step, rows in steps.items() for row in rows if row.get("simulator")
    }
    return Baseline(name, [_side(step, rows) for step, rows in steps.items()], simulators=simulators)


def _refuse_if_edited(path: Path, metric: str, rows: list[dict[str, Any]]) -> None:
    written = next((as_typed(row["rows"]) for row in rows if not is_blank(row.get("rows"))), None)
    if len(rows) != written:
        raise invalid(
            shown(path), f"Rows of `{metric}` were removed or added since this baseline was written.", _EXPORT
        )


def _side(step: tuple[str, ...], rows: list[dict[str, Any]]) -> Side:
    metric, target, version, kind = step
    unscored = Unscored()
    for row in rows:
        if row["status"] != "scored":
            (unscored.passed if row["status"] == PASSED else unscored.lost)[as_text(row["case_id"])] += 1
    scored = [row for row in rows if row["status"] == "scored"]
    return Side(metric, target, version, _measured(kind, scored), unscored)


def _score(row: Row) -> dict[str, Any]:
    score = {name: unescape_formula(cell) if row.is_text else cell for name, cell in row.values.items()}
    is_scored = score.setdefault("status", "scored") == "scored"
    if not {"metric", "case_id", "metric_version"} <= score.keys() or (is_scored and "value" not in score):
        raise invalid(row.where, "This is not an exported run.", _EXPORT)
    if score.get("reason") == STOPPED_EARLY:
        raise invalid(row.where, "This run stopped early, and so cannot be a baseline.")
    if score.get("decided_by") == "screen":
        raise invalid(row.where, "This run was screened, and a plain export does not hold the screen's error.", _EXPORT)
    if not is_scored:
        return score
    value, counts = as_typed(score["value"]), structure(score.get("counts")) or {}
    if not isinstance(value, int | float) or not -1 <= value <= 1:
        raise invalid(row.where, "`value` is not a score, from 0 to 1.")
    if not isinstance(counts, dict) or not all(isinstance(n, int | float) for n in counts.values()):
        raise invalid(row.where, "`counts` is not as `export --baseline` writes it.")
    said = structure(score.get("screen")) or None
    if said and not (isinstance(said, dict) and said.keys() == _Said.__required_keys__ and said["verdict"] in (0, 1)):
        raise invalid(row.where, "`screen` is not as `export --baseline` writes it.")
    return score | {"value": value, "counts": counts, "screen": said}


def _measured(kind: str, rows: list[dict[str, Any]]) -> Measured:
    names, ranks = np.unique(np.array([as_text(row["case_id"]) for row in rows], dtype=object), return_inverse=True)
    counts, metric = CountsBuilder(), catalog.aggregating(kind)
    counts.extend([row["counts"] for row in rows])
    grouping = Grouping(RankedNames(names.tolist(), ranks), None, {})
    positions, trials = np.arange(len(rows)), np.zeros(len(rows), dtype=int)
    values = np.array([row["value"] for row in rows], dtype=float)
    said = [row["screen"] and (row["screen"]["role"], row["screen"]["verdict"]) for row in rows]
    screened = ScreenedRows.of(said, next((row["screen"]["pass_at"] for row in rows if row["screen"]), None))
    return Measured(metric, metric.floor, None, grouping, positions, trials, values, counts.build(), screened=screened)
