"""When the reading of replies has changed, a judge's calibrations are recomputed from their stored replies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalstack.core.cases import Fields
from evalstack.core.errors import CaseError, Skip
from evalstack.core.process.event_loop import run_to_end
from evalstack.core.results.calls import Call
from evalstack.core.results.scores import Score
from evalstack.labels.alterations import faults_behind
from evalstack.labels.records import Calibration
from evalstack.labels.review import answered_by
from evalstack.models.replay import ReplaySession
from evalstack.registry import labels, versions
from evalstack.registry.connection.store import Store
from evalstack.registry.labels import StoredCalibration
from evalstack.registry.model_calls import calls
from evalstack.registry.records import (
    MetricStep,
    StoredRun,
    StoredScore,
    metric_steps,
)
from evalstack.registry.run_data import cases, runs, scores
from evalstack.registry.seals.labelling import label_faults
from evalstack.registry.seals.verification import check_run
from evalstack.tasks.judging.judge import READING, Judge
from evalstack.tasks.judging.labelling import Labelling
from evalstack.tasks.metric import Metric, outcome_of
from evalstack.tasks.text.extraction import extracted


def update_calibrations(store: Store, metrics: Iterable[Metric]) -> None:
    """Add a recomputed calibration for each one of these judges that an earlier reading made. No model is called."""
    for judge in metrics:
        if isinstance(judge, Judge) and not judge.is_local and (version := judge.lineage.judge):
            for stored in labels.calibrations_of(store, version.hash):
                if Calibration.model_validate(stored.report).reading < READING and _is_genuine(store, stored):
                    report = run_to_end(_recomputed(store, judge, stored))
                    labels.add_calibration(store, version.hash, stored.run, report.for_store())


def _is_genuine(store: Store, stored: StoredCalibration) -> bool:
    """Or else what was altered would come out of the recomputation under a new seal."""
    return not (faults_behind(store, stored) or label_faults(store) or check_run(store, stored.run).faults)


async def _recomputed(store: Store, judge: Judge, stored: StoredCalibration) -> Calibration:
    """A reply that is now unreadable, or that was pruned, counts as an error."""
    from evalstack.labels.calibration import Judged, allow_for_choice, calibration

    before, run = Calibration.model_validate(stored.report), runs.by_number(store, stored.run)
    step = next(step for step in metric_steps(runs.steps_of(store, run.number)) if step.metric == before.metric)
    labelling = Labelling.of(step.settings)
    assert labelling
    extract = (versions.content(store, step.version) or {}).get("extract")
    clusters = {row.position: row.cluster for row in cases.groupings(store, run.number)}
    judged = []
    for row, case, given in _labelled(store, run, step, labelling, stored):
        view = {name: value for name, value in labelling.view(case).items() if name in labelling.inputs}
        if extract and "output" in view:
            view["output"] = extracted(extract, view["output"])
        if row.status != "error":
            score = await _read_again(judge, view, ReplaySession(_calls_behind(store, row)))
            read = {name: getattr(score, name) for name in ("status", "value", "details", "reason")}
            row = replace(row, **read)
        judged.append(Judged(row, given, clusters[row.position]))
    after = calibration(step, labelling, judged)
    after.errors = max(after.errors, before.n + before.errors + before.skipped - after.n - after.skipped)
    after.probes, after.model_labels, after.in_force = before.probes, before.model_labels, before.in_force
    after.in_examples = before.in_examples
    if before.tuned:
        allow_for_choice(after, before.tuned)
    after.notes.append("It was recomputed from the stored replies, which this release reads more strictly.")
    return after


def _labelled(
    store: Store, run: StoredRun, step: MetricStep, labelling: Labelling, stored: StoredCalibration
) -> Iterator[tuple[StoredScore, Fields, dict[str, float]]]:
    """Each labelled output's first score in the run, with its case and its labels as they were then."""
    by_subject: dict[bytes, dict[str, float]] = defaultdict(dict)
    known = labels.given_until(store, run.spec, step.metric, stored.created_at)
    for asked, label in answered_by(store, known, labelling.other_fields):
        if labelling.is_own_scale(label.scale):
            by_subject[asked.subject][label.rater] = label.value
    rows = {row.position: row for row in scores.of_step(store, step.id) if row.skip_cause in (None, "data")}
    for case in cases.load(store, run.number, sorted(rows)):
        if given := by_subject.pop(labelling.subject(case.fields), None):
            yield rows[case.position], case.fields, given


def _calls_behind(store: Store, score: StoredScore) -> list[Call]:
    found = calls.by_ids(store, score.calls or [])
    return [Call(call["model_version"], call["request"], call["reply"], call["error"]) for call in found]


async def _read_again(judge: Judge, case: Fields, session: ReplaySession) -> Score:
    try:
        return await judge.for_case(case).assess(case, session)
    except (CaseError, Skip) as error:
        return outcome_of(error)
