"""The addresses of the app. Every view has one."""

import os
import subprocess
import sys
from typing import Annotated
from urllib.parse import parse_qsl

import orjson
from fastapi import APIRouter, Depends, FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from evalstack.core.errors import EvalstackError, InvalidInput
from evalstack.core.images import ImageName
from evalstack.labels import review
from evalstack.registry import runs
from evalstack.registry.images import StoredImages
from evalstack.registry.store import Store
from evalstack.reports import audit, history
from evalstack.web import case_views, views
from evalstack.web.guard import Guard
from evalstack.web.rendering import STATIC, link, render

pages = APIRouter(default_response_class=HTMLResponse)
_LARGEST = 2**31 - 1


def create_app(store_url: str, guard: Guard) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its documentation pages would load scripts from the network
    app.state.store_url, app.state.store = store_url, Store.existing(store_url)
    app.middleware("http")(guard)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.include_router(pages)
    for kind in (EvalstackError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explained)
    return app


def _explained(request: Request, error: Exception) -> Response:
    is_ours = isinstance(error, EvalstackError)
    status = getattr(error, "status_code", 503 if is_ours and not isinstance(error, InvalidInput) else 404)
    message = str(error) if is_ours else "There is no page at this address."
    return HTMLResponse(render("problem", message=message), 400 if request.method == "POST" else status)


def _store_if_any(request: Request) -> Store | None:
    """The first run may come after the app has started."""
    state = request.app.state
    state.store = store = state.store or Store.existing(state.store_url)
    return store


def _store(request: Request) -> Store:
    if "\0" in request.scope["path"]:  # PostgreSQL takes none in a query
        raise HTTPException(404)
    return _store_if_any(request) or Store.read(request.app.state.store_url)


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


AnyStore = Annotated[Store | None, Depends(_store_if_any)]
TheStore = Annotated[Store, Depends(_store)]
Count = Annotated[int, Query(ge=0, le=_LARGEST)]


@pages.get("/")
def home(store: AnyStore) -> str:
    return render("home", **views.home(store))


@pages.get("/spec")
def spec(store: TheStore, name: str, before: Count = 0) -> str:
    return render("spec", **views.spec(store, name, before or None))


@pages.get("/runs/{run}")
def run_page(store: TheStore, run: str) -> str:
    return render("run", **views.run(store, run))


@pages.get("/runs/{run}/cases")
def case_list(store: TheStore, run: str, request: Request, page: Count = 1) -> str:
    query = {name: request.query_params.get(name, "") for name in ("q", "step", "show", "order", "slice")}
    return render("cases", **case_views.case_list(store, run, query, max(page, 1)))


@pages.get("/runs/{run}/cases/{position}")
def case_page(store: TheStore, run: str, position: Annotated[int, Path(ge=0, le=_LARGEST)], trial: Count = 0) -> str:
    return render("case", **case_views.case(store, run, position, trial))


@pages.get("/scores/{score_id}")
def score_page(store: TheStore, score_id: str) -> str:
    return render("audit", audit=audit.of_score(store, score_id))


@pages.get("/images/{name}")
def image(store: TheStore, name: str) -> Response:
    if not (parsed := ImageName.parse(name)) or (content := StoredImages(store).content_of(name)) is None:
        raise HTTPException(404)
    return Response(content, media_type=parsed.media_type)


@pages.get("/judges")
def judges(store: AnyStore) -> str:
    return render("judges", judges=history.judge_versions(store) if store else [])


@pages.get("/judge")
def judge(store: TheStore, name: str) -> str:
    return render("judge", **views.judge(store, name))


@pages.get("/compare")
def compare(store: AnyStore, a: str = "", b: str = "") -> str:
    return render("compare", **views.comparison(store, a, b))


@pages.get("/review")
def queues(store: AnyStore) -> str:
    return render("queues", runs=views.runs_with_queues(store) if store else [])


@pages.get("/runs/{run}/review")
def review_page(store: TheStore, run: str, rater: str = "", skip: Count = 0) -> str:
    return render("review", **views.next_to_review(store, run, rater.strip(), skip))


@pages.post("/runs/{run}/review")
def add_label(store: TheStore, run: str, form: Annotated[dict[str, str], Depends(_form)]) -> Response:
    review.add_label(store, form.get("item", ""), form.get("label", ""), form.get("rater", ""), form.get("note", ""))
    return RedirectResponse(
        link(f"/runs/{runs.find(store, run).id}/review", rater=form.get("rater"), skip=form.get("skip")), 303
    )


@pages.post("/runs/{run}/calibrate")
def calibrate(store: TheStore, run: str) -> Response:
    """In a process of its own: it reads the spec's `.env` and runs its Python, which the app should not."""
    found = runs.find(store, run)
    command = [sys.executable, "-P", "-m", "evalstack", "calibrate", "--json", "--", found.spec_path]
    ended = subprocess.run(command, env=os.environ | {"EVALSTACK_STORE": store.url}, capture_output=True, check=False)
    if not (calibrated := orjson.loads(ended.stdout or "{}").get("judges")) or ended.returncode:
        raise EvalstackError(
            ended.stderr.decode(errors="replace")[-2000:] or "The judge failed on some labelled cases. Try again."
        )
    return RedirectResponse(link("/judge", name=calibrated[0]["metric"]), 303)
