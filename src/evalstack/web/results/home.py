"""The first page: each spec with its latest run."""

from fastapi import APIRouter

from evalstack.services.browsing.specs import all_specs
from evalstack.web.dependencies import AnyStore
from evalstack.web.rendering import render

router = APIRouter()


@router.get("/")
def home(store: AnyStore) -> str:
    return render("results/home", specs=all_specs(store))
