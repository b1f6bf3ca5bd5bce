"""Two sets of scores, paired by case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self, TypeVar

import numpy as np

from evalstack.core.results.scores import TOLERANCE
from evalstack.core.wording import count
from evalstack.registry.records import MetricStep
from evalstack.reports.figures import coverage
from evalstack.reports.figures.coverage import Unscored
from evalstack.reports.figures.measures import Measured
from evalstack.reports.report import Compared, Coverage, Moved
from evalstack.stats import paired
from evalstack.stats.intervals import Floats, Indices
from evalstack.stats.significance import ALPHA

_MOVED_SHOWN = 5


@dataclass(frozen=True)
class Side:
    """One metric on one target, from a run or a baseline file."""

    metric: str
    target: str
    version: str
    measured: Measured
    unscored: Unscored
    source: MetricStep | None = field(default=None, compare=False)  # None for a baseline file

    @property
    def step(self) -> MetricStep:
        """The step that scored it, for code that knows it to be from a run."""
        if self.source is None:
            raise ValueError(f"The scores of {self.metric} are from a file, not from a run.")
        return self.source


Scoring = TypeVar("Scoring", Side, MetricStep)


def matched(before: Sequence[Scoring], after: Sequence[Scoring]) -> Iterator[tuple[Scoring, Scoring]]:
    """Pair each later side with the earlier one that it is compared with.

    They pair by target, unless the earlier run has only one; then by metric id or, for a renamed metric, by version.
    """
    one_target = len({side.target for side in before}) == 1
    names = {side.metric for side in after}
    for later in after:
        candidates = [side for side in before if one_target or side.target == later.target]
        by_name = (side for side in candidates if side.metric == later.metric)
        renamed = (side for side in candidates if side.version == later.version and side.metric not in names)
        if earlier := next(by_name, None) or next(renamed, None):
            yield earlier, later


def common(*measured: Measured) -> list[Measured]:
    """The rows of the cases that all have scored, read with the last one's `pass_at`."""
    ids = measured[-1].grouping.cases
    numbers = [each.grouping.cases.ranks_in(ids)[each.case_ranks] for each in measured]
    shared = reduce(lambda kept, own: kept[np.isin(kept, own)], numbers)
    alike = (replace(each, pass_at=measured[-1].pass_at) for each in measured)
    kept = (np.isin(own, shared) for own in numbers)
    return [each if rows.all() else each.take(np.flatnonzero(rows)) for each, rows in zip(alike, kept, strict=True)]


def difference(before: Measured, after: Measured) -> paired.Difference:
    """The later minus the earlier, of two that have the same cases. The later one's clusters hold for both."""
    (earlier, _), (later, clusters) = before.per_case(), after.per_case()
    if not (before.is_corpus and after.is_corpus):
        found = paired.of_means(later - earlier, clusters, 1 - after.lowest)
        return paired.with_screens(found, after.screen_error - before.screen_error)
    units: Indices = np.arange(len(later)) if clusters is None else clusters
    first, second = (side.draws(units[side.case_numbers]).get("value") for side in (before, after))
    return paired.of_draws(after.mean() - before.mean(), None if first is None or second is None else second - first)


@dataclass(frozen=True)
class Moves:
    """The cases whose value differs between two sides, the largest moves first."""

    ids: Sequence[str]
    ranks: Indices  # for each case, its place in `ids`
    earlier: Floats
    later: Floats
    falls: Indices
    rises: Indices

    @classmethod
    def of(cls, before: Measured, after: Measured) -> Self:
        """Of two that have the same cases."""
        earlier, later = before.per_case()[0], after.per_case()[0]
        moved = later - earlier
        falls, rises = np.flatnonzero(moved < -TOLERANCE), np.flatnonzero(moved > TOLERANCE)
        falls, rises = (at[np.argsort(moved[at], kind="stable")] for at in (falls, rises))
        ranks = np.flatnonzero(np.bincount(after.case_ranks))
        return cls(after.grouping.cases.names, ranks, earlier, later, falls, rises[::-1])

    def at(self, place: int) -> Moved:
        return Moved(case_id=self.ids[self.ranks[place]], a=self.earlier[place], b=self.later[place])

    def largest(self, lower_is_better: bool) -> list[Moved]:
        """The cases that got worst, then those that got best."""
        sides = (self.rises, self.falls) if lower_is_better else (self.falls, self.rises)
        return [self.at(place) for side in sides for place in side[:_MOVED_SHOWN]]


def compare(pairs: Sequence[tuple[Side, Side]]) -> list[Compared]:
    """B minus A for each pair, with verdicts corrected across them."""
    results = [_compared(before, after) for before, after in pairs]
    tested = [result for result in results if result.p_value is not None]
    for result, adjusted in zip(tested, paired.holm([result.p_value or 0 for result in tested]), strict=True):
        result.p_adjusted = adjusted
        if adjusted <= ALPHA:
            result.verdict, result.pairs_needed = (
                "better" if result.sign * (result.difference or 0) > 0 else "worse",
                None,
            )
        result.summary = _in_words(result) + (" This allows for a screen's error." if result.screen_reach else "")
    for result in results:
        result.summary += _threshold_note(result)
    return results


def _threshold_note(result: Compared) -> str:
    if result.pass_at == result.pass_at_a:
        return ""
    was, now = ("a mean" if at is None else f"a rate at `pass_at` {at:g}" for at in (result.pass_at_a, result.pass_at))
    return f" Both are read as B is, as {now}; A's own report gives {was}."


def _compared(before: Side, after: Side) -> Compared:
    earlier, later = common(before.measured, after.measured)
    pairs = later.cases
    result = Compared(
        metric=after.metric,
        target=after.target,
        target_a=before.target,
        a=earlier.mean() if pairs else None,
        b=later.mean() if pairs else None,
        pairs=pairs,
        unpaired=before.measured.cases + after.measured.cases - 2 * pairs,
        lower_is_better=later.lower_is_better,
        pass_at=after.measured.pass_at,
        pass_at_a=before.measured.pass_at,
    )
    if before.version == after.version:
        is_whole = pairs == before.measured.cases and before.unscored == after.unscored == Unscored()
        result.coverage = (
            Coverage(meant=pairs, lost=0)
            if is_whole
            else coverage.of_pairs(before.measured, before.unscored, after.measured, after.unscored)
        )
    if obstacle := _obstacle(before, after, later):
        result.verdict, result.summary = "incomparable", obstacle
        return result
    found = difference(earlier, later)
    result.difference, result.ci = found.value, found.interval
    result.p_value, result.p_worse = found.p_value, found.p_higher if later.lower_is_better else found.p_lower
    result.verdict, result.detectable, result.pairs_needed = "unclear", found.detectable, found.pairs_needed(pairs)
    result.smallest_p = _smallest_p(later, found)
    result.screen_reach = (later.screen_error - earlier.screen_error).reach
    moves = Moves.of(earlier, later)
    result.moved, result.fell, result.rose = moves.largest(later.lower_is_better), len(moves.falls), len(moves.rises)
    return result


def _smallest_p(shared: Measured, found: paired.Difference) -> float:
    if shared.is_corpus:
        return 1 if found.standard_error is None else 0  # too few units to resample
    return 0.5 ** int(np.count_nonzero(np.bincount(shared.units)))  # every one of them falls


def _obstacle(before: Side, after: Side, shared: Measured) -> str | None:
    if before.version != after.version:
        return "The two were scored by different versions, so a difference may be the judge's or the metric's own."
    if (screened := before.measured.screened) and screened.pass_at != shared.pass_at:
        return "The earlier run was screened at another `pass_at`, so the cases that it settled have no grade."
    if not shared.cases:
        return "No case was scored in both. Cases pair by id."
    if shared.is_corpus and not before.measured.counts.names:
        return "This corpus figure needs counts that the file lacks. Write it with `export --baseline`."
    return None


def _in_words(result: Compared) -> str:
    if result.verdict != "unclear" and result.difference is not None:
        return f"B is {result.verdict} by {abs(result.difference):.3f}, which noise is unlikely to explain."
    if not result.moved:
        return "No case moved."
    if result.smallest_p > ALPHA:
        return "There are too few cases or clusters to tell this from noise."
    smallest = (
        f" These {count(result.pairs, 'pair')} can show a change of about {result.detectable:.3f}."
        if result.detectable
        else ""
    )
    needed = max(result.pairs_needed or 0, 2 * result.pairs)
    settle = f" About {needed:,} would settle one of this size." if result.pairs_needed else ""
    return f"Noise could explain this, which does not make them equal.{smallest}{settle}"
