"""How many cases of a step go to a worker at once: by the number of workers, and by what a case has cost so far."""

import math
from typing import NamedTuple

from evalstack.core.results.progress import Tally
from evalstack.engine.compiler.plan import Step
from evalstack.engine.steps.cache import StepCache
from evalstack.engine.workers.executors import is_light
from evalstack.tasks.metric import Metric

_SHORTEST_SECONDS = 1.0  # a task itself costs tens of milliseconds of CPU
_LONGEST_SECONDS = 10.0  # progress is counted when a piece ends
_LONGEST_TO_STOP_EARLY = 1.0  # a piece that has begun is finished
_SECONDS_PER_WORKER = 0.1  # so that a cluster of any size starts no more than ten long pieces a second
_OF_A_FAIR_SHARE = 0.8  # less evens out cases of unequal cost, but takes more tasks
_FIRST_TO_STOP_EARLY = 8
_FADING = 0.5  # the first pieces also paid for imports and for loading a model


class Piece(NamedTuple):
    """The part of a chunk that one task does on a worker."""

    run: str
    cache: StepCache
    positions: range
    only_queued: bool  # the gates are decided, and only the cases for people are left to do


class PieceSizes:
    """Cuts a step's cases into pieces for workers.

    They start as large as a fair share allows and shrink toward the end, so that all workers finish together.
    """

    def __init__(self, step: Step, cases: int, *, may_stop_early: bool = False) -> None:
        assert isinstance(step.work, Metric)
        self._left, self._trials, self._may_stop_early = cases, step.trials or 1, may_stop_early and not is_light(step)
        self._first = _FIRST_TO_STOP_EARLY if self._may_stop_early else step.work.batch_size
        self._is_known_quick = is_light(step) and not step.work.watched_code()
        self._seconds = self._cases = self._computed = 0.0

    def take(self, positions: range, workers: int) -> range:
        """The start of `positions` that makes the next piece."""
        piece = positions[: max(1, self._size(workers))]
        self._left -= len(piece)
        return piece

    def note(self, tally: Tally) -> None:
        """Learn from a piece that has ended."""
        self._seconds = _FADING * self._seconds + tally.seconds
        self._cases = _FADING * self._cases + tally.done / self._trials
        self._computed = _FADING * self._computed + tally.computed / self._trials

    def _size(self, workers: int) -> int:
        if not (self._seconds and self._cases):
            return self._first if self._is_known_quick else min(self._first, math.ceil(self._left / (2 * workers)))
        share = math.ceil(_OF_A_FAIR_SHARE * self._left / workers)
        longest = max(
            _LONGEST_TO_STOP_EARLY if self._may_stop_early else _LONGEST_SECONDS, _SECONDS_PER_WORKER * workers
        )
        # Reused cases say nothing of those to come, so they never make a piece larger than its share.
        fewest = _SHORTEST_SECONDS * self._computed / self._seconds
        return int(max(fewest, min(share, longest * self._cases / self._seconds)))
