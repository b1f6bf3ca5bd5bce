"""The base of the metrics that score many cases at once, by comparing their tokens."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

from evalstack.core.cases import Fields, as_text, references
from evalstack.core.errors import Skip
from evalstack.core.results.scores import Score
from evalstack.tasks.metric import Metric, outcome_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CHARACTERS_AT_ONCE = 2_000_000


class LexicalMetric(Metric):
    """A metric that compares an output's tokens with those of its references. It writes `compare`."""

    batch_size = 20_000  # a whole chunk: each save rewrites pages all over the index of keys

    def compare(self, cases: Sequence[Sequence[str]]) -> Iterable[Score]:
        """Score cases, each of which is an output followed by at least one reference."""
        raise NotImplementedError

    def score(self, case: Fields) -> Score:
        return self.score_all([case])[0]

    def score_all(self, cases: Sequence[Fields]) -> list[Score]:
        texts, skipped = [], {}
        for number, case in enumerate(cases):
            try:
                texts.append((as_text(case["output"]), *references(case)))
            except Skip as skip:
                skipped[number] = outcome_of(skip)
        scores = (score for part in _parts(texts) for score in self._compared(part))
        return [skipped.get(number) or next(scores) for number in range(len(cases))]

    def _compared(self, cases: Sequence[Sequence[str]]) -> list[Score]:
        """A text that a tokenizer fails on is an error of its own case alone."""
        try:
            return list(self.compare(cases))
        except Exception as error:
            failed = outcome_of(error)
        half = len(cases) // 2
        return self._compared(cases[:half]) + self._compared(cases[half:]) if half else [failed]


def _parts(cases: Sequence[Sequence[str]]) -> Iterator[Sequence[Sequence[str]]]:
    """Runs of cases that are small enough for memory to stay flat."""
    start = size = 0
    for end, case in enumerate(cases, 1):
        size += sum(map(len, case))
        if size >= _CHARACTERS_AT_ONCE or end == len(cases):
            yield cases[start:end]
            start, size = end, 0


def by_case(columns: Mapping[str, NDArray[Any]]) -> Iterator[dict[str, float]]:
    """The counts of each case, from an array for each name."""
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return map(dict, map(zip, repeat(list(columns)), rows))
