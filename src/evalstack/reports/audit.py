"""What produced a score, from the database alone."""

from dataclasses import asdict
from datetime import datetime
from typing import Any, TypedDict

from evalstack.core.cases import Fields
from evalstack.core.errors import EvalstackError, invalid
from evalstack.labels.in_force import in_force_as_data
from evalstack.registry import versions
from evalstack.registry.connection.store import Store
from evalstack.registry.labels import JudgeUse
from evalstack.registry.model_calls import calls
from evalstack.registry.records import StoredScore, StoredStep, target_steps
from evalstack.registry.run_data import cases, results, runs, scores
from evalstack.registry.seals.checker import Fault
from evalstack.registry.seals.verification import Checked, check_score
from evalstack.reports.figures.screens import AuditedScreen, audited_screen


class Produced(TypedDict):
    """The target's output that a score is of, and what produced that."""

    version: str
    target_version: str
    definition: dict[str, Any]
    fields: dict[str, Any] | None
    error: str | None
    model_served: str | None
    produced_at: datetime
    calls: list[dict[str, Any]]


class Audit(TypedDict):
    """A score with all that produced it."""

    score_id: int
    run: str
    spec: str
    git_commit: str | None
    case_id: str
    position: int
    trial: int
    target: str
    metric: str
    status: str
    value: float | None
    decided_by: str | None  # `metric`, `judge` or `screen`
    screen: AuditedScreen | None
    reason: str | None
    details: dict[str, Any] | None
    scale: tuple[float, float] | None
    scored_at: datetime
    computed_in_run: str
    version: str
    signature: str
    metric_version: str
    judge_version: str | None
    prompt_version: str | None
    model_version: str | None
    model_served: str | None
    definition: dict[str, Any]
    calls: list[dict[str, Any]]
    calibration: dict[str, Any] | str | None  # the one in force then
    calibrated_since: dict[str, Any] | str | None  # the one in force now, where that is another
    case: Fields
    produced: Produced | None
    pruned_at: datetime | None  # of its run: the case, the reason and the calls may then be without text
    lower_is_better: bool
    pass_at: float | None
    altered: bool  # it, or a record that it rests on, does not match its hashes
    faults: list[dict[str, Any]]
    seal: str | None  # of its run
    receipts: list[dict[str, Any]]  # under which some of its text was removed


class AlteredPastReading(EvalstackError):
    """So much of a score was altered or removed that there is nothing to show but its faults."""

    def __init__(self, score_id: int, faults: list[Fault]) -> None:
        super().__init__(f"Score {score_id} is not genuine, and cannot be shown: {'; '.join(map(str, faults))}.")
        self.score_id, self.faults = score_id, faults


def of_score(store: Store, score_id: str) -> Audit:
    """The audit of the score with this id. Raises InvalidInput where there is none."""
    checked = check_score(store, int(score_id)) if score_id.isdecimal() and len(score_id) < 19 else None
    if checked is None:
        fix = "Score ids are numbers, shown by `evalstack show` and `export`. For a case, use --case."
        raise invalid(score_id, f"There is no such score in {store.name}.", fix)
    return _readable(store, int(score_id), checked)


def _readable(store: Store, score_id: int, checked: Checked, at: datetime | None = None) -> Audit:
    try:
        return _audit(store, scores.by_ids(store, [score_id])[0], checked, at)
    except (LookupError, ValueError, TypeError, AttributeError, StopIteration):
        if checked.faults:
            raise AlteredPastReading(score_id, checked.faults) from None
        raise


def of_case(store: Store, case_id: str, at: datetime | None, spec: str | None, metric: str | None) -> list[Audit]:
    """The audits of a case's scores in the last run that had it, up to the moment `at`."""
    ids = scores.ids_of_case(store, case_id, at, spec)
    found = [row for row in scores.by_ids(store, ids) if metric in (None, row.metric)]
    if not found:
        what = f"No run{f' up to {at:%Y-%m-%d %H:%M %Z}' if at else ''} has such a score for this case."
        raise invalid(case_id, what, "`evalstack export latest` lists the case ids of a run.")
    return [_readable(store, row.id, checked, at) for row in found if (checked := check_score(store, row.id))]


def _audit(store: Store, score: StoredScore, checked: Checked, at: datetime | None) -> Audit:
    run, steps = runs.by_number(store, score.run), runs.steps_of(store, score.run)
    step = next(step for step in steps if step.id == score.step)
    target = target_steps(steps).get(step.target)
    here = range(score.position, score.position + 1)
    use = JudgeUse(run.spec, score.metric)
    calibration = step.judge_version and in_force_as_data(store, step.judge_version, use, at or run.finished_at)
    latest = step.judge_version and in_force_as_data(store, step.judge_version, use)
    return {
        "score_id": score.id,
        "run": run.id,
        "spec": run.spec,
        "git_commit": run.git_commit,
        "case_id": score.case_id,
        "position": score.position,
        "trial": score.trial,
        "target": score.target,
        "metric": score.metric,
        "status": score.status,
        "value": score.value,
        "decided_by": score.decided_by,
        "screen": audited_screen(store, score) if step.settings.screen else None,
        "reason": score.reason,
        "details": score.details,
        "scale": step.settings.scale,
        "scored_at": score.computed_at,
        "computed_in_run": runs.by_number(store, score.computed_in).id,
        "version": step.label,
        "signature": step.settings.signature,
        "metric_version": step.version,
        "judge_version": step.judge_version,
        "prompt_version": step.prompt_version,
        "model_version": step.model_version,
        "model_served": score.model_served,
        "definition": versions.expanded(store, step.version),
        "calls": calls.by_ids(store, score.calls or []),
        "calibration": calibration,
        "calibrated_since": latest if latest != calibration else None,
        "case": cases.load(store, run.number, here)[0].fields,
        "produced": _produced(store, target, score) if target else None,
        "pruned_at": run.pruned_at,
        "lower_is_better": step.settings.lower_is_better,
        "pass_at": step.settings.pass_at,
        "altered": bool(checked.faults),
        "faults": list(map(asdict, checked.faults)),
        "seal": checked.seal,
        "receipts": list(map(asdict, checked.receipts)),
    }


def _produced(store: Store, target: StoredStep, score: StoredScore) -> Produced | None:
    if (output := results.output_at(store, target.id, (score.position, score.trial))) is None:
        return None
    return {
        "version": target.label,
        "target_version": target.version,
        "definition": versions.expanded(store, target.version),
        "fields": output.fields,
        "error": output.reason,
        "model_served": output.model_served,
        "produced_at": output.computed_at,
        "calls": calls.by_ids(store, output.calls or []),
    }
