"""The largest kinds of failure behind a run's failed gates, found quickly and without any model."""

from evalstack.core.errors import InvalidInput
from evalstack.registry.connection.store import Store
from evalstack.registry.records import metric_steps
from evalstack.registry.run_data import runs
from evalstack.reports.failures import saved as saved_kinds
from evalstack.reports.failures.grouping import CATCH_ALLS
from evalstack.reports.failures.kinds import current_kinds, quick_kinds
from evalstack.reports.failures.records import Kinds
from evalstack.reports.report import Report

_LARGEST = 3


def behind_failed_gates(store: Store, report: Report) -> list[Kinds]:
    """For each metric and target with a failed gate: the kinds that `failures` found, or else a rough grouping."""
    failed = {(gate.metric, gate.target) for gate in report.gates if not gate.passed and "kappa" not in gate.rule}
    if not failed or (run := runs.find(store, report.run)).pruned_at:
        return []
    found = []
    for step in metric_steps(runs.steps_of(store, run.number)):
        if (step.metric, step.target) in failed:
            try:
                saved, notes = saved_kinds.load(saved_kinds.path_of(run, step.metric)), []
            except InvalidInput as error:  # a slip in that file must not keep a run's verdict from being shown
                saved, notes = saved_kinds.SavedKinds(), [str(error)]
            kinds = current_kinds(store, step, saved) or quick_kinds(store, [(run, step)], saved)[0]
            if largest := [kind for kind in kinds.kinds if kind.name not in CATCH_ALLS][:_LARGEST]:
                found.append(kinds.model_copy(update={"kinds": largest, "notes": notes}))
    return found
