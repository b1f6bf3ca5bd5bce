"""Two runs side by side."""

from fastapi import APIRouter

from evalstack.services.browsing.side_by_side import side_by_side
from evalstack.web.dependencies import AnyStore
from evalstack.web.rendering import render

router = APIRouter()


@router.get("/compare")
def compare(store: AnyStore, a: str = "", b: str = "", kinds: bool = False) -> str:
    return render("results/compare", shown=side_by_side(store, a, b, with_kinds=kinds), with_kinds=kinds)
