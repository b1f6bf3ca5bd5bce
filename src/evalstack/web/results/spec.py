"""A spec's page: its trends and its runs."""

from typing import Any

from fastapi import APIRouter

from evalstack.core.errors import invalid
from evalstack.registry import runs
from evalstack.registry.store import Store
from evalstack.reports.trends import trends
from evalstack.services.runs.list_runs import in_brief
from evalstack.web.dependencies import Count, TheStore
from evalstack.web.rendering import render

router = APIRouter()
_RUNS = 60


@router.get("/spec")
def spec(store: TheStore, name: str, before: Count = 0) -> str:
    return render("results/spec", **spec_context(store, name, before or None))


def spec_context(store: Store, name: str, before: int | None) -> dict[str, Any]:
    if not (found := runs.recent(store, name, _RUNS, before)):
        raise invalid(name, "There is no run of a spec with this name.")
    older = found[-1].number if len(found) == _RUNS else None
    return {"name": name, "runs": list(map(in_brief, found)), "trends": trends(store, found), "older": older}
