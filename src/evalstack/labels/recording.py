"""A run's scores of labelled outputs become a calibration in the store."""

from collections.abc import Mapping

from evalstack.labels import review
from evalstack.labels.calibration import Judged, allow_for_choice, calibration
from evalstack.labels.drift import drift_of
from evalstack.labels.held_out import HeldOut
from evalstack.labels.in_force import index_in_force
from evalstack.labels.outputs import LabelledOutput, case_ids
from evalstack.labels.records import Calibration, TunedOn
from evalstack.registry import labels
from evalstack.registry.connection.store import Store
from evalstack.registry.labels import JudgeUse
from evalstack.registry.records import MetricStep, StoredRun, StoredScore
from evalstack.specs.sections import Spec


def measure(step: MetricStep, held: HeldOut, scored: Mapping[LabelledOutput, StoredScore]) -> Calibration:
    """The judge's agreement with people on these outputs, with all that was left out and why."""
    judged = [Judged(score, output.labels, output.cluster, output.notes) for output, score in scored.items()]
    report = calibration(step, held.judge.labelling, judged)
    report.model_labels, report.in_examples = held.judge.by_models, case_ids(held.in_examples)
    if tuned := held.tuned:
        origin = tuned.model_dump(exclude={"learnt_on", "tested_on"})
        chosen_on = sum(output in scored for output in held.marked(tuned.tested_on))
        allow_for_choice(report, TunedOn(**origin, learnt_cases=case_ids(held.learnt), chosen_on=chosen_on))
    return report


def record(
    store: Store,
    run: StoredRun,
    step: MetricStep,
    spec: Spec,
    held: HeldOut,
    scored: Mapping[LabelledOutput, StoredScore],
    report: Calibration,
) -> None:
    """Store the labels from columns, and the calibration unless it has too many errors. It is told how it stands."""
    new = [
        review.Item(run, step, score.id, (0, 0), held.judge.labelling, output.case).label(label, rater, origin="column")
        for output, score in scored.items()
        for rater, label in output.from_columns.items()
    ]
    labels.add(store, run.spec, new)
    if report.n and report.errors <= spec.max_error_rate * len(scored):
        use = JudgeUse(run.spec, step.metric)
        earlier = [(stored.n, stored.use) for stored in labels.calibrations_of(store, report.judge_version)]
        made = [*earlier, (report.n, use)]
        chosen = index_in_force(made, use, spec.min_labels(step.metric))
        report.in_force = chosen == len(earlier)
        report.labels_in_force = made[chosen][0]
        labels.add_calibration(store, report.judge_version, run.number, report.for_store())
    report.drift = drift_of(store, report.judge_version)
