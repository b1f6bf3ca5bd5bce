"""The lookup of one step's earlier results by their keys."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from evalstack.engine.compiler.plan import Step
from evalstack.engine.steps.read_log import ReadLog
from evalstack.engine.steps.reuse import Reuse
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import results
from evalstack.registry.types import AnyRow


@dataclass(frozen=True)
class StepCache:
    """What one step may reuse. It holds no connection, and so can be sent to a worker."""

    step: Step
    only_runs: frozenset[int] | None  # None for all
    is_empty: bool  # as the run began, so that a first run makes no lookups
    read_log: ReadLog

    @classmethod
    def of(cls, store: Store, step: Step, reuse: Reuse, run: int | None = None) -> Self:
        """The cache of a step. `run` is the number of the run that will add to it, if one will."""
        only_runs = reuse.runs_for(step)
        is_empty = only_runs == frozenset() or not results.any_cached(store, step.version)
        return cls(step, only_runs, is_empty, ReadLog(step, reuse, run))

    def find(self, store: Store, keys: Iterable[bytes]) -> dict[bytes, AnyRow]:
        """The stored result for each key that has one which may be reused."""
        if self.is_empty:
            return {}
        found = results.cached(store, results.table_for(self.step.version), keys, self.only_runs)
        return self.read_log.still_valid(store, found)
