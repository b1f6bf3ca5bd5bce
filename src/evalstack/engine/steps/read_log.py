"""Reuse of a user's metric or tools: what the code reads is stored before its results, and checked before reuse."""

from dataclasses import dataclass, field

from evalstack.core.results.reads import Read
from evalstack.engine.compiler.plan import Step
from evalstack.engine.steps.reuse import Reuse
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import reads
from evalstack.registry.types import AnyRow
from evalstack.tasks.metric import Metric
from evalstack.tasks.watching.watched_code import WatchedCode


@dataclass
class ReadLog:
    """Stores what one step's own code has read, and tells which cached results still hold.

    For a step that runs none of the user's code, it stores nothing and lets every result pass.
    """

    step: Step
    reuse: Reuse
    run: int | None = None  # None where nothing will be computed
    _saved: set[Read] | None = None
    _is_unchanged: dict[int, bool] = field(default_factory=dict)  # by the id of a stored row

    def save(self, store: Store) -> None:
        """A metric that reads nothing also gets a row, which says that it was watched."""
        if (code := self._code) is None or self.run is None:
            return
        current = code.reads()
        if (new := current - (self._saved or set())) or self._saved is None:
            reads.add(store, self.run, self.step.version.hash, code.place, new)
            self._saved = current

    def still_valid(self, store: Store, found: dict[bytes, AnyRow]) -> dict[bytes, AnyRow]:
        """Those of the cached scores that the code would give again."""
        if (code := self._code) is None:
            return found
        valid = {run for run in {row.computed_in for row in found.values()} if self._holds(store, run, code)}
        return {key: row for key, row in found.items() if row.computed_in in valid}

    @property
    def _code(self) -> WatchedCode | None:
        return self.step.work.watched_code()

    def _holds(self, store: Store, run: int, code: WatchedCode) -> bool:
        stored = reads.of(store, run, self.step.version.hash)
        is_live = not all(read.is_checkable for row in stored for read in row.reads)
        if not stored or (is_live and not self._trusts_live(run)):
            return False
        for row in stored:
            if row.id not in self._is_unchanged:
                has_files = any(read.is_checkable and read.kind != "variable" for read in row.reads)
                is_moved = has_files and row.place != code.place
                self._is_unchanged[row.id] = not is_moved and not any(read.has_changed() for read in row.reads)
        return all(self._is_unchanged[row.id] for row in stored)

    def _trusts_live(self, run: int) -> bool:
        """The rule of function targets: within a run or its resumption, or under a `version` outside a schedule."""
        has_version = isinstance(self.step.work, Metric) and self.step.work.has_named_version
        return run == self.run or run in self.reuse.resumed or (has_version and not self.reuse.fresh_targets)
