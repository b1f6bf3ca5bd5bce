"""A score's page: how it came about."""

from fastapi import APIRouter

from evalstack.reports import audit
from evalstack.web.dependencies import TheStore
from evalstack.web.rendering import render

router = APIRouter()


@router.get("/scores/{score_id}")
def score_page(store: TheStore, score_id: str) -> str:
    return render("results/audit", audit=audit.of_score(store, score_id))
