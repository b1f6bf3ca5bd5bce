"""`compare`: two runs, or two targets of one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from evalstack.core.errors import invalid, listed, suggest
from evalstack.registry.connection.store import Store
from evalstack.registry.records import WITH_VERDICT, MetricStep, StoredRun, StoredStep, metric_steps
from evalstack.registry.run_data import runs, scores
from evalstack.registry.seals.checker import Fault
from evalstack.registry.seals.verification import check_figures, check_run
from evalstack.reports.alterations import altered_note, refuse_altered
from evalstack.reports.comparisons import pairing
from evalstack.reports.comparisons.case_keys import CaseKeys
from evalstack.reports.comparisons.changes import data_change, plan_changes, version_changes
from evalstack.reports.comparisons.packs import Pack
from evalstack.reports.comparisons.pairing import Side
from evalstack.reports.failures.growth import kind_changes
from evalstack.reports.figures.coverage import Unscored
from evalstack.reports.figures.measures import Grouping, Measured
from evalstack.reports.figures.origin import origin_notes
from evalstack.reports.report import Change, Compared, Comparison, Report, Split


@dataclass(frozen=True)
class Selection:
    """A run, or one of its targets."""

    store: Store
    run: StoredRun
    target: str | None = None

    @classmethod
    def named(cls, store: Store, name: str) -> Self:
        """The selection that a user names as `RUN` or `RUN:TARGET`."""
        run_name, _, target = name.partition(":")
        whole = cls(store, runs.find(store, run_name))
        if target and target not in whole.targets:
            raise invalid(name, f"The run has no target `{target}`.", suggest(target, whole.targets))
        return replace(whole, target=target or None)

    @property
    def name(self) -> str:
        return f"{self.run.id}:{self.target}" if self.target else self.run.id

    @cached_property
    def steps(self) -> list[StoredStep]:
        return [step for step in runs.steps_of(self.store, self.run.number) if self.target in (None, step.target)]

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(step.target for step in self.steps if step.metric))

    @cached_property
    def pack(self) -> Pack | None:
        """Where there is one, it is read in place of the rows."""
        return Pack.of(self.store, self.run)

    @cached_property
    def faults(self) -> list[Fault]:
        """Of what a comparison reads. A pack has been checked already, and holds the figures as they were sealed."""
        number = self.run.number
        return (
            check_run(self.store, number, only_scores=[]) if self.pack else check_figures(self.store, number)
        ).faults

    @cached_property
    def grouping(self) -> Grouping:
        return self.pack.grouping() if self.pack else Grouping.load(self.store, self.run.number, self.run.cases)

    def case_keys(self) -> CaseKeys:
        grouping = self.grouping
        return self.pack.case_keys(grouping) if self.pack else CaseKeys.load(self.store, self.run.number, grouping)

    @cached_property
    def sides(self) -> list[Side]:
        return [self.side(step) for step in metric_steps(self.steps)]

    def side(self, step: MetricStep) -> Side:
        if self.pack:
            measured, unscored = self.pack.measured(self.store, step, self.grouping), self.pack.unscored(step)
        else:
            measured = Measured.load(self.store, step, self.grouping, with_details=False)
            is_whole = len(measured.raw) == scores.count_all(self.store, step.id)
            unscored = Unscored() if is_whole else Unscored.load(self.store, step.id, self.grouping)
        return Side(step.metric, step.target, step.version, measured, unscored, step)

    def refuse_if_partial(self) -> None:
        report = Report.frozen_in(self.run)
        if report and any(result.partial for result in report.results):
            what = "This run stopped early, and the mean at which a run stops is biased."
            raise invalid(self.run.id, what, "Run it again without --stop-early: what it scored is cached.")

    def refuse_as_baseline(self) -> None:
        """Raise InvalidInput unless the run is genuine and finished: it would lack the very cases that may fall."""
        self.refuse_if_partial()
        if (status := runs.status_of(self.run)) not in WITH_VERDICT:
            what = f"This run cannot be a baseline: its status is `{status}`."
            raise invalid(
                self.run.id, what, "Name one that passed or failed. Running its spec again finishes the rest."
            )
        is_screened = any(step.settings.screen for step in self.steps)  # then its outputs may yet be judged
        faults = check_run(self.store, self.run.number).faults if is_screened else self.faults
        refuse_altered(self.run, faults, "a baseline")


def selections(store: Store, first: str, second: str | None) -> tuple[Selection, Selection]:
    """The two sides of a comparison. One name alone stands for the two targets of that run."""
    before = Selection.named(store, first)
    if second is not None:
        return before, Selection.named(store, second)
    if len(before.targets) != 2:
        fix = f"Name two runs, or two targets as RUN:TARGET. It has: {listed(before.targets)}."
        raise invalid(first, "One run alone compares its targets, and this has not exactly two.", fix)
    return replace(before, target=before.targets[0]), replace(before, target=before.targets[1])


def pairs_of(before: Selection, after: Selection) -> list[tuple[Side, Side]]:
    """The metrics that both sides have, paired. Raises InvalidInput where there are none."""
    for selection in (before, after):
        selection.refuse_if_partial()
    if not (pairs := list(pairing.matched(before.sides, after.sides))):
        raise invalid(
            f"{before.name} {after.name}", "These share no metric on a common target.", "Name targets as RUN:TARGET."
        )
    return pairs


def compare_runs(
    before: Selection, after: Selection, rescored: Mapping[str, Selection] | None = None, *, with_kinds: bool = True
) -> Comparison:
    """Compare two selections. `rescored` has, by target, the earlier outputs scored with the later metrics.

    Kinds of failure take longest to find, since they rest on the reasons' text.
    """
    pairs = pairs_of(before, after)
    again = {(target, side.version): side for target, run in (rescored or {}).items() for side in run.sides}
    stand_ins = [again.get((a.target, b.version), a) if a.version != b.version else a for a, b in pairs]
    results = pairing.compare([(stand_in, later) for stand_in, (_, later) in zip(stand_ins, pairs, strict=True)])
    for result, stand_in, (earlier, later) in zip(results, stand_ins, pairs, strict=True):
        result.target_a = earlier.target
        if stand_in is not earlier and result.difference is not None:
            result.split = _split(earlier, stand_in, later)
        _link_scores(before.store, result, stand_in, later)
    compared = {side.metric for pair in pairs for side in pair}
    alone = {side.metric for side in (*before.sides, *after.sides)} - compared
    steps = [(earlier.step, later.step) for earlier, later in pairs]
    changes = [
        *_data_changes(before, after),
        *plan_changes(before.steps, after.steps, steps),
        *version_changes(before.store, before.steps, after.steps, steps),
    ]
    to_sort = steps if with_kinds else []
    kinds = [each for a, b in to_sort for each in kind_changes(before.store, (before.run, a), (after.run, b))]
    return Comparison(
        a=before.name,
        b=after.name,
        results=results,
        changes=changes,
        not_in_both=sorted(alone),
        kinds=kinds,
        notes=_notes(before, after),
        altered=bool(before.faults or after.faults),
    )


def moved_cases(before: Selection, after: Selection, step: MetricStep, *, rose: bool) -> dict[int, float]:
    """The cases that rose, or else fell, on one step of `after`, with the largest moves first.

    Each is given by its position in `after`, with its value in `before`.
    """
    pairs = pairing.matched(metric_steps(before.steps), metric_steps(after.steps))
    partner = next((earlier for earlier, later in pairs if later.id == step.id), None)
    if partner is None or partner.version != step.version:
        raise invalid(before.name, f"This run has no scores of {step.label} to compare with.")
    earlier, later = pairing.common(before.side(partner).measured, after.side(step).measured)
    if not later.cases:
        return {}
    moves = pairing.Moves.of(earlier, later)
    places = {case: place for place, case in enumerate((moves.rises if rose else moves.falls).tolist())}
    rows = zip(later.case_numbers.tolist(), later.positions.tolist(), strict=True)
    moved = sorted((places[case], position, case) for case, position in rows if case in places)
    return {position: float(moves.earlier[case]) for _, position, case in moved}


def _data_changes(before: Selection, after: Selection) -> list[Change]:
    if before.run.dataset_hash == after.run.dataset_hash:
        return []
    has_text = not (before.run.pruned_at or after.run.pruned_at)
    return [data_change(before.store, before.case_keys(), after.case_keys(), has_text=has_text)]


def _notes(before: Selection, after: Selection) -> list[str]:
    """One that holds for both sides is given once."""
    first, second = ([*_alteration(each), *_notes_on(each.run)] for each in (before, after))
    return first if first == second else [*(f"A: {note}" for note in first), *(f"B: {note}" for note in second)]


def _alteration(selection: Selection) -> list[str]:
    return [altered_note(selection.faults)] if selection.faults else []


def _notes_on(run: StoredRun) -> list[str]:
    if (status := runs.status_of(run)) in (*WITH_VERDICT, "no_data"):
        return origin_notes(run)
    unfinished = f"The run's status is `{status}`. Its cases without a score are left out, and may be the hardest."
    return [unfinished, *origin_notes(run)]


def _split(earlier: Side, rescored: Side, later: Side) -> Split | None:
    old, again, new = pairing.common(earlier.measured, rescored.measured, later.measured)
    if not new.cases:
        return None
    judge, system = pairing.difference(old, again), pairing.difference(again, new)
    return Split(total=judge.value + system.value, system=system.value, judge=judge.value, judge_ci=judge.interval)


def _link_scores(store: Store, result: Compared, earlier: Side, later: Side) -> None:
    for moved in result.moved:
        moved.score_a, moved.score_b = (scores.id_of(store, side.step, moved.case_id) for side in (earlier, later))
