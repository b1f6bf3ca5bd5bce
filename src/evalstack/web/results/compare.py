"""Two runs side by side."""

from functools import lru_cache
from typing import Any

from fastapi import APIRouter

from evalstack.registry import runs
from evalstack.registry.store import Store
from evalstack.reports.comparisons.comparison import Selection, compare_runs, selections
from evalstack.reports.report import Comparison
from evalstack.services.runs.list_runs import in_brief
from evalstack.web.dependencies import AnyStore
from evalstack.web.rendering import render

router = APIRouter()
_RUNS_OFFERED = 40


@router.get("/compare")
def compare(store: AnyStore, a: str = "", b: str = "") -> str:
    return render("results/compare", **comparison_context(store, a, b))


def comparison_context(store: Store | None, a: str, b: str) -> dict[str, Any]:
    offered = runs.recent(store, limit=_RUNS_OFFERED) if store else ()
    found = None
    if store and a:
        before, after = selections(store, a, b or None)
        are_finished = before.run.report and after.run.report
        found = _finished_comparison(store, before.name, after.name) if are_finished else compare_runs(before, after)
    return {"runs": list(map(in_brief, offered)), "a": a, "b": b, "comparison": found}


@lru_cache(maxsize=64)
def _finished_comparison(store: Store, before: str, after: str) -> Comparison:
    return compare_runs(Selection.named(store, before), Selection.named(store, after))
