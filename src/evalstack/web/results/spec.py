"""A spec's page: its trends and its runs."""

from fastapi import APIRouter

from evalstack.services.browsing.specs import spec_history
from evalstack.web.dependencies import Count, TheStore
from evalstack.web.rendering import render

router = APIRouter()


@router.get("/spec")
def spec(store: TheStore, name: str, before: Count = 0) -> str:
    return render("results/spec", name=name, history=spec_history(store, name, before or None), is_newest=not before)
