"""What produced a score, from the database alone."""

from datetime import datetime
from typing import Any

from evalstack.core.errors import invalid
from evalstack.labels import agreement
from evalstack.registry import calls, cases, results, runs, scores, versions
from evalstack.registry.store import Store


def of_score(store: Store, score_id: str) -> dict[str, Any]:
    found = scores.by_ids(store, [int(score_id)]) if score_id.isdecimal() and len(score_id) < 19 else []
    if not found:
        fix = "Score ids are numbers, shown by `evalstack show` and `export`. For a case, use --case."
        raise invalid(score_id, f"There is no such score in {store.name}.", fix)
    return _audit(store, found[0])


def of_case(
    store: Store, case_id: str, at: datetime | None, spec: str | None, metric: str | None
) -> list[dict[str, Any]]:
    ids = scores.ids_of_case(store, case_id, at, spec)
    found = [row for row in scores.by_ids(store, ids) if metric in (None, row.metric)]
    if not found:
        what = f"No run{f' up to {at:%Y-%m-%d %H:%M %Z}' if at else ''} has such a score for this case."
        raise invalid(case_id, what, "`evalstack export latest` lists the case ids of a run.")
    return [_audit(store, row, at) for row in found]


def _audit(store: Store, score: Any, at: datetime | None = None) -> dict[str, Any]:
    run, steps = runs.by_number(store, score.run), runs.steps_of(store, score.run)
    step = next(step for step in steps if step.id == score.step)
    target = next((other for other in steps if other.target == step.target and other.metric is None), None)
    here = range(score.position, score.position + 1)
    return {
        "score_id": score.id,
        "run": run.id,
        "spec": run.spec,
        "git_commit": run.git_commit,
        **{
            name: getattr(score, name)
            for name in ("case_id", "position", "trial", "target", "metric", "status", "value")
        },
        "reason": score.reason,
        "details": score.details,
        "scale": step.settings["scale"],
        "scored_at": score.computed_at,
        "computed_in_run": runs.by_number(store, score.computed_in).id,
        "version": step.label,
        "signature": step.settings["signature"],
        "metric_version": step.version,
        "judge_version": step.judge_version,
        "prompt_version": step.prompt_version,
        "model_version": step.model_version,
        "model_served": score.model_served,
        "definition": versions.expanded(store, step.version),
        "calls": calls.by_ids(store, score.calls or []),
        **_calibrations(store, step.judge_version, at or run.finished_at),
        "case": cases.load(store, run.number, here)[0].fields,
        "produced": target and _produced(store, target, score),
    }


def _calibrations(store: Store, judge_version: str | None, at: datetime | None) -> dict[str, Any]:
    then, now = (judge_version and agreement.in_force(store, judge_version, moment) for moment in (at, None))
    return {"calibration": then, "calibrated_since": now if now != then else None}


def _produced(store: Store, target: Any, score: Any) -> dict[str, Any] | None:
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
