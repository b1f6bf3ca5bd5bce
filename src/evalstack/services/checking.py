"""The plan of a spec as plain data, with what it would cost."""

from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from evalstack.authoring.advice import advise
from evalstack.engine.compiler.plan import Step, compile_plan
from evalstack.engine.forecast import Forecast, forecast, refuse_surprises
from evalstack.engine.reuse import Reuse
from evalstack.engine.windows import position_by_hand
from evalstack.registry import labels, versions
from evalstack.registry.store import Store
from evalstack.specs.loader import load

_SUMMED = ("calls", "input_tokens", "output_tokens", "cost_usd")


def check_spec(path: Path, store_url: str | None, fresh: bool = False) -> dict[str, Any]:
    stack = load(path, partial(position_by_hand, store_url))
    with closing(stack.dataset):
        plan, store, reuse = compile_plan(stack), Store.existing(store_url), Reuse(fresh)
        refuse_surprises(plan, store, reuse)
        forecasts = forecast(plan, store, reuse)
        advice = advise(stack, lambda judge_version: bool(store and labels.calibrations_of(store, judge_version)))
    steps = [_described(step, forecasts[step.name], store) for step in plan.steps]
    return {
        "spec": stack.spec.name,
        "cases": len(stack.dataset),
        "columns": {field: column for field, column in stack.dataset.columns.mapping.items() if field != column},
        "chunks": len(plan.chunks),
        "steps": steps,
        "advice": list(map(asdict, advice)),
        "estimate": {name: sum(step[name] for step in steps) for name in _SUMMED},
        "unpriced": sorted({model for each in forecasts.values() for model in each.unpriced}),
        "budget": stack.spec.budget.model_dump(exclude_none=True),
    }


def _described(step: Step, forecast: Forecast, store: Store | None) -> dict[str, Any]:
    stored = step.stored()
    return {
        "step": step.name,
        "metric": stored.metric,
        "target": step.target,
        "layer": step.layer,
        "signature": stored.settings.get("signature"),
        "version": versions.label(store, step.version_name, step.work.lineage),
        "hash": step.version.hash,
        "after": step.after,
        **{name: getattr(forecast, name) for name in ("cached", "skipped", "to_compute", "is_upper_bound", "cost_usd")},
        **{name: round(getattr(forecast, name)) for name in ("calls", "input_tokens", "output_tokens")},
    }
