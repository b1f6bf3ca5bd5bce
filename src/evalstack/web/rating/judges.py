"""The judges, each one's versions and calibration, and how any two versions differ."""

from fastapi import APIRouter

from evalstack.core.errors import invalid
from evalstack.services.judges.versions import difference_in, history_of, versions_in
from evalstack.web.dependencies import AnyStore, TheStore
from evalstack.web.rendering import render

router = APIRouter()


@router.get("/judges")
def judges(store: AnyStore) -> str:
    return render("rating/judges", judges=versions_in(store) if store else [], name=None)


@router.get("/judge")
def judge(store: TheStore, name: str, spec: str = "") -> str:
    """Without a spec, and with several that have such a judge, they are listed to choose from."""
    if not spec:
        if not (named := versions_in(store, name)):
            raise invalid(name, "There is no such judge.")
        if len({version["spec"] for version in named}) > 1:
            return render("rating/judges", judges=named, name=name)
        spec = named[0]["spec"]
    return render("rating/judge", name=name, spec=spec, versions=history_of(store, spec, name))


@router.get("/judges/compare")
def compare(store: TheStore, a: str = "", b: str = "") -> str:
    difference = difference_in(store, a, b) if a and b else None
    return render("rating/difference", judges=versions_in(store), difference=difference)
