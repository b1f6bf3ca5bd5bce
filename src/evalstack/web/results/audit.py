"""A score's page: how it came about."""

from fastapi import APIRouter

from evalstack.services.browsing.stored_items import audited_score
from evalstack.web.dependencies import TheStore
from evalstack.web.rendering import render

router = APIRouter()


@router.get("/scores/{score_id}")
def score_page(store: TheStore, score_id: str) -> str:
    audit, details = audited_score(store, score_id)
    return render("results/audit", audit=audit, details=details)
