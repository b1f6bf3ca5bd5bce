"""The first page: each spec with its latest run."""

from typing import Any

from fastapi import APIRouter

from evalstack.registry import browsing, runs
from evalstack.registry.store import Store
from evalstack.services.runs.list_runs import in_brief
from evalstack.web.dependencies import AnyStore
from evalstack.web.rendering import render

router = APIRouter()


@router.get("/")
def home(store: AnyStore) -> str:
    return render("results/home", **home_context(store))


def home_context(store: Store | None) -> dict[str, Any]:
    found = browsing.specs(store) if store else ()
    return {
        "specs": [
            {"name": spec.spec, "runs": spec.runs, "last": in_brief(runs.recent(store, spec.spec, 1)[0])}
            for spec in found
            if store
        ]
    }
