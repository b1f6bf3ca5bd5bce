"""From a step's stored scores to figures with intervals."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count, repeat
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from evalstack.core.results.direction import Direction, reaches
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredStep
from evalstack.registry.run_data import cases, scores, screens
from evalstack.stats.bootstrap import ROWS, Counts, CountsBuilder, percentile_interval
from evalstack.stats.intervals import Floats, Indices, Interval, bounded_interval, compact, means_by
from evalstack.stats.screen_error import ScreenedRows, ScreenError
from evalstack.stats.trials import pass_rates
from evalstack.tasks import catalog
from evalstack.tasks.metric import Metric


@dataclass(frozen=True)
class RankedNames:
    """A name for each position, as its rank among the sorted names, so that the order of rows changes no figure."""

    names: list[str]
    ranks: Indices

    def ranks_in(self, other: "RankedNames") -> Indices:
        """For each of `names`, its rank among the other's, or -1."""
        if self.names == other.names:
            return np.arange(len(self.names))
        return np.fromiter(map(other._rank_by_name.get, self.names, repeat(-1)), np.int64, len(self.names))

    @cached_property
    def _rank_by_name(self) -> dict[str, int]:
        return dict(zip(self.names, count()))


class _RankedNamesBuilder:
    def __init__(self, size: int) -> None:
        self.index: dict[str, int] = defaultdict(count().__next__)
        self.codes = np.zeros(size, dtype=np.int64)

    def add(self, positions: Sequence[int], names: Iterable[str]) -> None:
        self.codes[list(positions)] = list(map(self.index.__getitem__, names))

    def build(self) -> RankedNames:
        names = sorted(self.index)
        rank = np.zeros(max(len(names), 1), dtype=np.int64)
        rank[list(map(self.index.__getitem__, names))] = np.arange(len(names))
        return RankedNames(names, rank[self.codes])


@dataclass(frozen=True)
class Grouping:
    """How the cases of a run belong together."""

    cases: RankedNames
    clusters: RankedNames | None
    slices: Mapping[str, RankedNames]

    @classmethod
    def load(cls, store: Store, run: int, size: int) -> Self:
        """Read the ids, clusters and slices of a run's cases."""
        ids, clusters = _RankedNamesBuilder(size), _RankedNamesBuilder(size)
        slices: dict[str, _RankedNamesBuilder] = defaultdict(lambda: _RankedNamesBuilder(size))
        for page in cases.grouping_pages(store, run):
            ids.add(page.positions, page.ids)
            for position, cluster in zip(page.positions, page.clusters, strict=True):
                if cluster is not None:
                    clusters.codes[position] = clusters.index[cluster] + 1  # 0 stands for no cluster
            for position, values in compress(zip(page.positions, page.slices, strict=True), page.slices):
                for column, value in orjson.loads(values or "{}").items():
                    slices[column].codes[position] = slices[column].index[value]
        by_id = ids.build()
        by_cluster = _clusters(clusters, by_id) if clusters.index else None
        return cls(by_id, by_cluster, {column: labels.build() for column, labels in slices.items()})


def _clusters(builder: _RankedNamesBuilder, ids: RankedNames) -> RankedNames:
    """A case without a cluster is one to itself. A NUL keeps its id apart from a cluster's name."""
    alone = np.flatnonzero(builder.codes == 0)
    builder.codes -= 1
    builder.add(alone.tolist(), (f"\0{ids.names[rank]}" for rank in ids.ranks[alone].tolist()))
    return builder.build()


@dataclass(frozen=True)
class Measured:
    """The values of a step's scored rows, or of some of them, and the figures that follow from them."""

    kind: type[Metric]
    floor: float
    pass_at: float | None
    grouping: Grouping
    positions: Indices
    trials: Indices
    raw: Floats
    counts: Counts
    lower_is_better: bool = False
    screened: ScreenedRows | None = None  # where a screen's verdicts are among the values

    @classmethod
    def load(cls, store: Store, step: StoredStep, grouping: Grouping, *, with_details: bool = True) -> Self:
        """Read a step's values. Without details, counts are read only where the headline rests on them."""
        kind = catalog.aggregating(step.settings.kind)
        positions, trials, values, counts = array("q"), array("q"), array("d"), CountsBuilder()
        for page in scores.values(store, step.id, with_counts=with_details or kind.is_corpus):
            positions.fromlist(list(page.positions))  # `extend` would grow the array for each item
            trials.fromlist(list(page.trials))
            values.fromlist(list(page.values))
            counts.extend(page.counts)
        arrays = np.asarray(positions), np.asarray(trials), np.asarray(values)
        return cls.of_step(store, step, grouping, *arrays, counts.build())

    @classmethod
    def of_step(
        cls,
        store: Store,
        step: StoredStep,
        grouping: Grouping,
        positions: Indices,
        trials: Indices,
        raw: Floats,
        counts: Counts,
    ) -> Self:
        """A step's values, which are read already, with what its screen said of them."""
        kind, settings = catalog.aggregating(step.settings.kind), step.settings
        sure = screens.said(store, step.id) if settings.screen else {}
        said = [sure.get(slot) for slot in zip(positions.tolist(), trials.tolist(), strict=True)] if sure else []
        arrays, screened = (positions, trials, raw, counts), ScreenedRows.of(said, settings.pass_at)
        return cls(kind, settings.floor, settings.pass_at, grouping, *arrays, settings.lower_is_better, screened)

    @classmethod
    def of_values(
        cls,
        grouping: Grouping,
        positions: Indices,
        trials: Indices,
        raw: Floats,
        screened: ScreenedRows | None,
        floor: float,
    ) -> Self:
        """The values that a screened step would have, before they are stored."""
        return cls(
            Metric,
            floor,
            screened.pass_at if screened else None,
            grouping,
            positions,
            trials,
            raw,
            Counts.none(len(raw)),
            screened=screened,
        )

    def take(self, rows: Indices) -> Self:
        """Only these rows."""
        arrays = self.positions[rows], self.trials[rows], self.raw[rows], self.counts.take(rows)
        screened = self.screened and self.screened.take(rows)
        return type(self)(self.kind, self.floor, self.pass_at, self.grouping, *arrays, self.lower_is_better, screened)

    def by_slice(self) -> Iterator[tuple[str, str, Self]]:
        """Each slice as its column, its label and its rows."""
        for column, labels in self.grouping.slices.items():
            ranks = labels.ranks[self.positions]
            ends = np.cumsum(np.bincount(ranks, minlength=len(labels.names)))
            for label, rows in zip(labels.names, np.split(np.argsort(ranks, kind="stable"), ends[:-1]), strict=True):
                yield column, label, self.take(rows)

    @cached_property
    def values(self) -> Floats:
        """The values that figures rest on: with `pass_at`, 1 for a pass and 0 for a fail."""
        return self.raw if self.pass_at is None else reaches(self.raw, self.pass_at).astype(float)

    @property
    def failed(self) -> NDArray[np.bool_]:
        """For each row, whether it fails."""
        return np.asarray(Direction(self.lower_is_better, self.pass_at).fails(self.raw))

    @property
    def lowest(self) -> float:
        return self.floor if self.pass_at is None else 0

    @cached_property
    def case_ranks(self) -> Indices:
        return self.grouping.cases.ranks[self.positions]

    @cached_property
    def case_numbers(self) -> Indices:
        """For each row, the place of its case in `per_case`."""
        return compact(self.case_ranks)

    @property
    def cases(self) -> int:
        return int(self.case_numbers.max()) + 1 if len(self.positions) else 0

    @property
    def units(self) -> Indices:
        """For each row, the independent unit that it belongs to."""
        return self.grouping.clusters.ranks[self.positions] if self.grouping.clusters else self.case_ranks

    @cached_property
    def _case_means(self) -> Floats:
        return means_by(self.values, self.case_ranks)

    def per_case(self) -> tuple[Floats, Indices | None]:
        """Each case's mean over its trials, with its cluster, in the order of the ids."""
        means = self._case_means
        if not self.grouping.clusters:
            return means, None
        clusters = np.zeros(len(means), dtype=np.int64)
        clusters[self.case_numbers] = self.units
        return means, clusters

    @cached_property
    def tasks(self) -> Indices:
        """For each row, the task that it is a trial of: its case or, where each trial is a case, its cluster."""
        if self.grouping.clusters and self.trials.any() and self.cases == len(self.trials):
            once_each = len(np.unique(np.stack([self.units, self.trials]), axis=1).T) == len(self.trials)
            return self.units if once_each else self.case_ranks
        return self.case_ranks

    def trial_shares(self) -> dict[float, int]:
        """How many tasks pass each share of their trials."""
        if self.screened:
            return {}
        return Counter(means_by((~self.failed).astype(float), self.tasks).round(6).tolist())

    def over_trials(self) -> dict[str, tuple[float, Interval | None]]:
        """The pass rates over repeated trials, where there are repeats and every value is 0 or 1."""
        is_repeated = self.trials.any() and len(np.unique(self.tasks)) < len(self.tasks)
        if not is_repeated or self.screened or not np.isin(self.values, (0, 1)).all():
            return {}
        clusters = self.per_case()[1] if self.tasks is self.case_ranks else None
        rates = pass_rates((~self.failed).astype(float), self.tasks)
        return {name: (float(chances.mean()), bounded_interval(chances, clusters)) for name, chances in rates.items()}

    @cached_property
    def figures(self) -> dict[str, float]:
        """What the metric computes from its summed counts, such as corpus BLEU."""
        totals, names = self.counts.totals(), self.kind.figured(self.counts.names)
        if not names or not totals[ROWS] or self.screened:  # only the judged have counts, and they are no fair sample
            return {}
        figures = self.kind.figures({name: totals[name] for name in (ROWS, *names)})
        return {name: float(value) for name, value in figures.items()}

    @property
    def is_corpus(self) -> bool:
        return self.pass_at is None and self.kind.is_corpus and bool(self.figures)

    def draws(self, units: Indices | None = None) -> dict[str, Floats]:
        """Each of `figures` in every bootstrap resample of the independent units."""
        names = self.kind.figured(self.counts.names)
        totals = self.counts.resampled(self.units if units is None else units, names) if self.figures else None
        return self.kind.figures(totals) if totals else {}

    @cached_property
    def figure_intervals(self) -> dict[str, Interval]:
        return {name: interval for name, draws in self.draws().items() if (interval := percentile_interval(draws))}

    @cached_property
    def screen_error(self) -> ScreenError:
        """Nothing, where no screen settled any of these rows."""
        if not self.screened or not len(self.positions):
            return ScreenError()
        trials = np.bincount(self.case_numbers)[self.case_numbers]
        return self.screened.error(self.values, 1 / (trials * self.cases))

    def mean(self) -> float:
        """Under a screen, the estimate of the judge's own."""
        return self.figures["value"] if self.is_corpus else float(self.per_case()[0].mean()) + self.screen_error.shift

    def headline(self) -> tuple[float | None, Interval | None]:
        """The reported value and its 95% interval."""
        if not len(self.positions):
            return None, None
        if self.is_corpus:
            return self.mean(), self.figure_intervals.get("value")
        mean, error = self.mean(), self.screen_error
        return mean, error.widened(mean - error.shift, bounded_interval(*self.per_case(), self.lowest))

    def details(self) -> dict[str, Any]:
        """The metric's further figures and tables. A screen's verdicts tell nothing of them."""
        if not len(self.positions) or self.screened:
            return {}
        figures = {name: value for name, value in self.figures.items() if name != "value"}
        mean = {} if self.pass_at is None else {"mean": float(means_by(self.raw, self.case_ranks).mean())}
        return mean | figures | self.kind.tables(self.counts.totals())
