"""One step's work on one chunk, against the store. It needs no file and no Prefect, and so runs in any process."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from evalstack.core.cases import Case
from evalstack.core.errors import Halt
from evalstack.core.scores import Output, Score
from evalstack.flows.plan import Step
from evalstack.flows.read_log import ReadLog
from evalstack.flows.triage import Earlier, Job, triage
from evalstack.registry import calls, cases, results
from evalstack.registry.results import Slot
from evalstack.registry.store import Store, batches
from evalstack.tasks.metric import Metric


@dataclass
class Tally:
    done: int = 0
    computed: int = 0
    reused: int = 0
    errors: int = 0
    cost_usd: float = 0

    def add(self, other: "Tally") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


@dataclass(frozen=True)
class Ledger:
    run: int
    step: Step
    step_ids: Mapping[str, int]
    read_log: ReadLog
    reuses: bool
    only_runs: Collection[int] | None = None

    @property
    def id(self) -> int:
        return self.step_ids[self.step.name]

    def open_jobs(self, store: Store, chunk: range, chunk_cases: Iterable[Case]) -> tuple[list[Job], Tally]:
        """Store all that needs no work, and return what is left. On a retry, that is only what is missing."""
        step, table = self.step, results.table_for(self.step.version)
        earlier = Earlier(
            {metric: results.scores_in(store, self.step_ids[name], chunk) for metric, name in step.scores.items()},
            {target: results.outputs_in(store, self.step_ids[name], chunk) for target, name in step.outputs.items()},
        )
        sorted_ = triage(step, chunk_cases, earlier, results.filled(store, table, self.id, chunk))
        found = results.cached(store, table, (job.key for job in sorted_.jobs), self.only_runs) if self.reuses else {}
        found = self.read_log.still_valid(store, found)
        reused = [(job.slot, found[job.key]) for job in sorted_.jobs if job.key in found]
        results.reuse(store, table, self.id, reused)
        tally = self.save(store, [(slot, None, score) for slot, score in sorted_.settled])
        tally.add(Tally(done=len(reused), reused=len(reused), computed=-tally.computed))
        return [job for job in sorted_.jobs if job.key not in found], tally

    def save(self, store: Store, finished: Sequence[tuple[Slot, bytes | None, Score | Output]]) -> Tally:
        if any(key for _, key, _ in finished):
            self.read_log.save(store)
        results.add(store, self.run, self.id, finished)
        errors = sum(result.status == "error" for _, _, result in finished)
        paid = {call.id: call.cost_usd for _, _, result in finished for call in result.calls if not call.is_reused}
        cost = sum(filter(None, paid.values()))
        return Tally(done=len(finished), computed=len(finished), errors=errors, cost_usd=cost)

    def compute(
        self,
        store: Store,
        chunk: range,
        chunk_cases: Iterable[Case],
        report: Callable[[Tally], object],
        is_spared: Callable[[Job], bool] = lambda job: False,
    ) -> None:
        """`report` hears of each batch once it is stored, and may raise to stop the rest."""
        jobs, tally = self.open_jobs(store, chunk, chunk_cases)
        report(tally)
        for batch in batches((job for job in jobs if not is_spared(job)), jobs[0].work.batch_size if jobs else 1):
            scores = score_jobs(batch)
            for call in (call for score in scores.values() for call in score.calls):
                calls.SqlCallLog(store, self.run).record(call, None)
            report(self.save(store, [(job.slot, job.key, scores[job.key]) for job in batch]))


def score_jobs(jobs: Iterable[Job]) -> dict[bytes, Score]:
    """By key, so that equal cases are scored once."""
    by_variant: dict[int, dict[bytes, Job]] = defaultdict(dict)
    for job in jobs:
        by_variant[id(job.work)][job.key] = job
    scores = {}
    for distinct in by_variant.values():
        metric: Metric = next(iter(distinct.values())).work
        for key, score in zip(distinct, metric.score_all([job.case for job in distinct.values()]), strict=True):
            scores[key] = checked(score, metric)
    return scores


def checked(score: Score, metric: Metric) -> Score:
    if score.status != "scored" or (score.value is not None and metric.floor <= score.value <= 1):
        return score
    if score.value is not None and math.isclose(score.value, 1):
        score.value = 1.0
        return score
    return Score.error(f"The metric gave {score.value}, which is not a value from {metric.floor:g} to 1.")


def compute_elsewhere(store_url: str, ledger: Ledger, chunk: range) -> Tally:
    """In a worker, which reads the cases from the store."""
    total, metric = Tally(), ledger.step.work
    if isinstance(metric, Metric) and metric.model_version() != metric.lineage.model:
        raise Halt(
            f"A worker has another revision of the model of `{metric.label}`. Name one with the model's `revision`."
        )
    ledger.compute(_store(store_url), chunk, _cases(store_url, ledger.run, chunk), total.add)
    return total


@cache
def _store(url: str) -> Store:
    return Store(url)


@lru_cache(maxsize=1)
def _cases(store_url: str, run: int, chunk: range) -> list[Case]:
    return cases.load(_store(store_url), run, chunk)
