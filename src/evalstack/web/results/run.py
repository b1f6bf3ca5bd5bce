"""A run's page."""

from typing import Any

from fastapi import APIRouter

from evalstack.formats import run_text
from evalstack.registry import runs
from evalstack.registry.store import Store
from evalstack.reports import stored
from evalstack.web.dependencies import TheStore
from evalstack.web.rendering import render

router = APIRouter()


@router.get("/runs/{run}")
def run_page(store: TheStore, run: str) -> str:
    return render("results/run", **run_context(store, run))


def run_context(store: Store, name: str) -> dict[str, Any]:
    found = runs.find(store, name)
    report, steps = stored.report_of(store, found), runs.steps_of(store, found.number)
    return {
        "run": found,
        "report": report,
        "results": sorted(report.results, key=lambda result: run_text.LAYER_ORDER.index(result.layer)),
        "steps": steps,
        "step_ids": {(step.metric, step.target): step.id for step in steps},
        "worst": stored.worst_cases(store, report, max(1, min(3, 12 // len(report.results)))),
        "previous": next((earlier.id for earlier in runs.recent(store, found.spec, 1, found.number)), None),
        "has_queue": any(step.settings.queue for step in steps),
    }
