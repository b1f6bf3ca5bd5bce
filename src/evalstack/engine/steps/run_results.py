"""Where a walk keeps its results: in the store for a run, and in memory for `try` and `check`."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, TypeAlias

from evalstack.core.images import names_in
from evalstack.core.results.calls import CallLog, MemoryCallLog
from evalstack.core.results.scores import Output, Score
from evalstack.engine.compiler.plan import Step
from evalstack.engine.steps.cache import StepCache
from evalstack.engine.steps.reuse import Reuse
from evalstack.engine.steps.select_jobs import Job
from evalstack.engine.walk import Chunk
from evalstack.registry import images
from evalstack.registry.connection.store import Store
from evalstack.registry.model_calls.calls import SqlCallLog
from evalstack.registry.run_data import cases, results, runs
from evalstack.registry.run_data.results import Slot
from evalstack.tasks.metric import Metric

Finished: TypeAlias = tuple[Slot, bytes | None, Score | Output]  # with its cache key, where it may be reused


class RunResults(Protocol):
    """The scores and outputs of one walk. Steps that are only read go by their names."""

    @property
    def call_log(self) -> CallLog: ...

    def add_cases(self, chunk: Chunk) -> None: ...

    def scores(self, step: str, positions: range) -> Mapping[Slot, Score]: ...

    def outputs(self, step: str, positions: range) -> Mapping[Slot, Output]: ...

    def filled(self, step: Step, positions: range) -> Collection[Slot]:
        """The slots that have a result already."""

    def reuse(self, step: Step, jobs: Sequence[Job]) -> list[Job]:
        """Give each job that has a cached result that result, and return the others."""

    def add(self, step: Step, finished: Sequence[Finished]) -> None: ...


@dataclass(frozen=True)
class StoredResults:
    """The results of a run in the store."""

    store: Store
    run: int
    step_ids: Mapping[str, int]
    caches: Mapping[str, StepCache]
    call_log: SqlCallLog

    @classmethod
    def find(
        cls, store: Store, run_id: str, caches: Sequence[StepCache], calls_of: Collection[int] | None = None
    ) -> Self:
        """The results of the run with this id, in any process. With `calls_of`, only those runs' calls are reused."""
        run = runs.find(store, run_id).number
        step_ids = {step.settings.name: step.id for step in runs.steps_of(store, run)}
        by_name = {cache.step.name: cache for cache in caches}
        return cls(store, run, step_ids, by_name, SqlCallLog(store, run, calls_of))

    def add_cases(self, chunk: Chunk) -> None:
        dataset, records = chunk.dataset, list(chunk.dataset.records(chunk.positions))
        cases.add(self.store, self.run, chunk.positions, records)
        if dataset.images.fields:
            images.add(self.store, {name for record in records for name in names_in(record.fields)}, dataset.images)

    def scores(self, step: str, positions: range) -> Mapping[Slot, Score]:
        return results.scores_in(self.store, self.step_ids[step], positions)

    def outputs(self, step: str, positions: range) -> Mapping[Slot, Output]:
        return results.outputs_in(self.store, self.step_ids[step], positions)

    def filled(self, step: Step, positions: range) -> Collection[Slot]:
        return results.filled(self.store, results.table_for(step.version), self.step_ids[step.name], positions)

    def reuse(self, step: Step, jobs: Sequence[Job]) -> list[Job]:
        found = self.caches[step.name].find(self.store, (job.key for job in jobs))
        reused = [(job.slot, found[job.key]) for job in jobs if job.key in found]
        results.reuse(self.store, results.table_for(step.version), self.run, self.step_ids[step.name], reused)
        return [job for job in jobs if job.key not in found]

    def add(self, step: Step, finished: Sequence[Finished]) -> None:
        if any(key for _, key, _ in finished):
            self.caches[step.name].read_log.save(self.store)
        results.add(self.store, self.run, self.step_ids[step.name], finished)


class MemoryResults:
    """The results of a walk that stores nothing. Given a store, it reuses what a run would."""

    def __init__(self, store: Store | None = None, steps: Sequence[Step] = (), reuse: Reuse | None = None) -> None:
        self.store, self.call_log = store, MemoryCallLog()
        self._caches = {step.name: StepCache.of(store, step, reuse or Reuse()) for step in steps} if store else {}
        self._scores: dict[str, dict[Slot, Score]] = defaultdict(dict)
        self._outputs: dict[str, dict[Slot, Output]] = defaultdict(dict)

    def add_cases(self, chunk: Chunk) -> None:
        """The dataset holds them, and their images."""
        self.call_log.images = chunk.dataset.images

    def scores(self, step: str, positions: range) -> Mapping[Slot, Score]:
        return self._scores[step]

    def outputs(self, step: str, positions: range) -> Mapping[Slot, Output]:
        return self._outputs[step]

    def filled(self, step: Step, positions: range) -> Collection[Slot]:
        return ()  # nothing is tried a second time

    def reuse(self, step: Step, jobs: Sequence[Job]) -> list[Job]:
        if self.store is None:
            return list(jobs)
        rows = self._caches[step.name].find(self.store, (job.key for job in jobs))
        found: dict[bytes, Score | Output]
        if isinstance(step.work, Metric):
            found = {key: Score(row.value, status=row.status, skip_cause=row.skip_cause) for key, row in rows.items()}
        else:
            fields = results.output_fields(self.store, (row.id for row in rows.values()))
            found = {key: Output(fields[row.id]) for key, row in rows.items()}
        self.add(step, [(job.slot, job.key, found[job.key]) for job in jobs if job.key in found])
        return [job for job in jobs if job.key not in found]

    def add(self, step: Step, finished: Sequence[Finished]) -> None:
        for slot, _, result in finished:
            if isinstance(result, Score):
                self._scores[step.name][slot] = result
            else:
                self._outputs[step.name][slot] = result

    def at(self, step: Step, slot: Slot) -> Score | Output:
        return self._scores[step.name].get(slot) or self._outputs[step.name][slot]

    def forget(self) -> None:
        self._scores.clear()
        self._outputs.clear()
