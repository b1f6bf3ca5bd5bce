"""One step's work on one chunk: find what is left to do, do it, and keep the results."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from evalstack.core.cases import Case, Fields
from evalstack.core.errors import Halt, describe
from evalstack.core.images import BadImage, ImageSource, names_in
from evalstack.core.messages.image_parts import with_image_data
from evalstack.core.results.progress import Tally
from evalstack.core.results.scores import Output, Score
from evalstack.engine.compiler.plan import Step
from evalstack.engine.steps.run_results import Finished, RunResults
from evalstack.engine.steps.select_jobs import Earlier, Job, select_jobs
from evalstack.models.gateway import Session
from evalstack.registry.connection.store import StoreError, batches
from evalstack.tasks.metric import Metric, outcome_of
from evalstack.tasks.targets.base import LiveTarget


@dataclass(frozen=True)
class OpenWork:
    """What a step has left to do on a chunk, once all that needs no work has its result."""

    jobs: list[Job]
    waiting: list[Case]  # an earlier step has no result for them
    tally: Tally  # of what was reused, skipped or passed on as an error


@dataclass(frozen=True)
class StepRunner:
    """Does one step's work on chunks of cases. It needs no file and no Prefect, and so works in any process."""

    step: Step
    results: RunResults

    def open_work(self, positions: range, cases: Iterable[Case]) -> OpenWork:
        """Keep all that needs no work, and return the rest. On a retry, that is only what is missing."""
        step, results = self.step, self.results
        earlier = Earlier(
            {metric: results.scores(name, positions) for metric, name in step.scores.items()},
            {target: results.outputs(name, positions) for target, name in step.outputs.items()},
        )
        selection = select_jobs(step, cases, earlier, results.filled(step, positions))
        jobs = results.reuse(step, selection.jobs)
        settled = self.save([(slot, None, result) for slot, result in selection.settled])
        reused = len(selection.jobs) - len(jobs)
        return OpenWork(
            jobs, selection.waiting, Tally(done=reused + settled.done, reused=reused, errors=settled.errors)
        )

    def save(self, finished: Sequence[Finished]) -> Tally:
        """Keep finished results, and count them and their cost."""
        self.results.add(self.step, finished)
        errors = sum(result.status == "error" for _, _, result in finished)
        paid = {call.id: call.cost_usd for _, _, result in finished for call in result.calls if not call.is_reused}
        cost = sum(filter(None, paid.values()))
        return Tally(done=len(finished), computed=len(finished), errors=errors, cost_usd=cost)

    def compute(
        self,
        positions: range,
        cases: Iterable[Case],
        report: Callable[[Tally], object],
        is_spared: Callable[[Job], bool] = lambda job: False,
    ) -> None:
        """Do a step that calls no remote model. `report` hears of each batch once it is kept, and may raise."""
        work = self.open_work(positions, cases)
        report(work.tally)
        size = work.jobs[0].metric.batch_size if work.jobs else 1
        for batch in batches((job for job in work.jobs if not is_spared(job)), size):
            report(self.compute_jobs(batch))

    def compute_jobs(self, jobs: Sequence[Job]) -> Tally:
        """Score a batch of jobs that call no remote model, and keep the scores."""
        scores = _scores_by_key(jobs, self.results.call_log)
        local_calls = {id(call): call for score in scores.values() for call in score.calls}
        self.results.call_log.record([(call, None) for call in local_calls.values()])
        return self.save([(job.slot, job.key, scores[job.key]) for job in jobs])


async def result_of(job: Job, session: Session) -> Score | Output:
    """Do a job that waits for a model or a target. Its own failure is its case's error; that of the run is raised."""
    result: Score | Output
    try:
        if isinstance(job.work, Metric):
            result = _within_range(await job.work.assess(job.case, session), job.work)
        else:
            is_own_system = isinstance(job.work, LiveTarget)
            case = with_image_data(job.case, session.gateway.log) if is_own_system else job.case
            result = Output(await job.work.produce(case, session))
    except (Halt, StoreError):
        raise
    except Exception as error:
        result = outcome_of(error) if isinstance(job.work, Metric) else Output(error=describe(error))
    result.calls = session.calls
    return result


def _scores_by_key(jobs: Iterable[Job], images: ImageSource) -> dict[bytes, Score]:
    """Equal cases are scored once, and cases that share their options together."""
    by_variant: dict[int, dict[bytes, Job]] = defaultdict(dict)
    for job in jobs:
        by_variant[id(job.work)][job.key] = job
    scores = {}
    for distinct in by_variant.values():
        metric = next(iter(distinct.values())).metric
        for key, score in zip(distinct, _scores(metric, [job.case for job in distinct.values()], images), strict=True):
            scores[key] = _within_range(score, metric)
    return scores


def _scores(metric: Metric, cases: list[Fields], images: ImageSource) -> Iterator[Score]:
    """The user's own code gets the images themselves, for one case at a time."""
    if not (metric.watched_code() and any(names_in([case.get("images"), case.get("messages")]) for case in cases)):
        yield from metric.score_all(cases)
        return
    for case in cases:
        try:
            yield from metric.score_all([with_image_data(case, images)])
        except BadImage as error:
            yield outcome_of(error)


def _within_range(score: Score, metric: Metric) -> Score:
    if score.status != "scored" or (score.value is not None and metric.floor <= score.value <= 1):
        return score
    if score.value is not None and math.isclose(score.value, 1):
        score.value = 1.0
        return score
    return Score.error(f"The metric gave {score.value}, which is not a value from {metric.floor:g} to 1.")
