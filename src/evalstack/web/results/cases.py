"""The list of a run's cases, and the page of one."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path

from evalstack.services.browsing.case_list import CaseQuery, list_cases
from evalstack.services.browsing.one_case import show_case
from evalstack.web.dependencies import LARGEST, Count, TheStore
from evalstack.web.rendering import render

router = APIRouter()
TheQuery = Annotated[CaseQuery, Depends()]


@router.get("/runs/{run}/cases")
def case_list(store: TheStore, run: str, query: TheQuery, page: Count = 1) -> str:
    listed = list_cases(store, run, query, max(page, 1))
    return render("results/cases", listed=listed, run=listed.run, query=query)


@router.get("/runs/{run}/cases/{position}")
def case_page(
    store: TheStore, run: str, position: Annotated[int, Path(ge=0, le=LARGEST)], query: TheQuery, trial: Count = 0
) -> str:
    shown = show_case(store, run, (position, trial), query)
    row = shown.row
    return render(
        "results/case", shown=shown, run=shown.run, query=query, case=row.case, position=position, trial=row.trial
    )
