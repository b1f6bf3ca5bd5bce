"""What the labels of a run's queue say of its judges so far. It rests on stored scores, and so calls no model."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalstack.core.wording import count
from evalstack.labels import review
from evalstack.labels.calibration import Judged, calibration
from evalstack.labels.records import Calibration
from evalstack.labels.reviewing.progress import GivenLabels
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun
from evalstack.registry.run_data import cases, runs, scores
from evalstack.reports.report import Result
from evalstack.reports.stored import report_of
from evalstack.stats.correction import FEWEST_RANDOM_LABELS


@dataclass(frozen=True)
class QueueResult:
    """One judge on one target, against the labels of its queued outputs."""

    result: Result  # the run's, with its corrected value if it has one
    size: int  # of the queue, in distinct outputs
    agreement: Calibration  # it is not stored, and counts for no gate
    why_uncorrected: str | None


def queue_results(store: Store, run: StoredRun) -> list[QueueResult]:
    """What a run's queue says of each judge on each target that has queued outputs."""
    queues = [review.distinct(items) for items in review.queues_by_step(store, run, runs.steps_of(store, run.number))]
    if not any(queues):
        return []
    results = {(result.metric, result.target): result for result in report_of(store, run).results}
    clusters = {row.position: row.cluster for row in cases.groupings(store, run.number) if row.cluster}
    known, found = GivenLabels(store), []
    for items in filter(None, queues):
        step = items[0].step
        given = {item.score_id: labels for item in items if (labels := known.of(run.spec, item.asked))}
        judged = [
            Judged(score, {who: label.value for who, label in given[score.id].items()}, clusters.get(score.position))
            for score in scores.by_ids(store, list(given))
        ]
        agreement = calibration(step, items[0].labelling, judged)
        agreement.disagreements = []  # they would show raters the judge's scores
        result = results[step.metric, step.target]
        is_own = any(label.run_id == run.id for labels in given.values() for label in labels.values())
        found.append(QueueResult(result, len(items), agreement, _why_uncorrected(result, items, len(given), is_own)))
    return found


def _why_uncorrected(result: Result, items: Sequence[review.Item], labelled: int, is_own: bool) -> str | None:
    if result.corrected or result.not_corrected:
        return result.not_corrected
    if result.partial:
        return "the run stopped early, and so has no rate to correct"
    needs = f"that takes {FEWEST_RANDOM_LABELS} labelled outputs"
    if len(items) < FEWEST_RANDOM_LABELS:
        return f"{needs}, and this queue holds {len(items):,}. Raise `human.sample` in the spec"
    if labelled < FEWEST_RANDOM_LABELS:
        return f"{needs}, and {count(labelled, 'output')} of this queue {'is' if labelled == 1 else 'are'} labelled"
    if not is_own:
        return "these labels come from other runs, and so favour outputs that did not change. Label the rest"
    return "the labels cover only parts of their clusters or trials. Label the rest of the queue"
