"""A run's page."""

from typing import Annotated

from fastapi import APIRouter, Query

from evalstack.services.browsing.run_overview import run_overview
from evalstack.web.dependencies import TheStore
from evalstack.web.rendering import render

router = APIRouter()


@router.get("/runs/{run}")
def run_page(store: TheStore, run: str, worst: Annotated[int | None, Query(ge=1, le=1000)] = None) -> str:
    shown = run_overview(store, run, worst)
    return render("results/run", shown=shown, run=shown.run, report=shown.report)
