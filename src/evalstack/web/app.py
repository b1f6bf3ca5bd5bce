"""The app: its guard, its pages, and the page that explains an error."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from evalstack.core.errors import EvalstackError, InvalidInput
from evalstack.services.browsing.open_store import open_if_any
from evalstack.web.dependencies import Refused
from evalstack.web.guard import Guard
from evalstack.web.rating import judges, review
from evalstack.web.rendering import STATIC, render
from evalstack.web.results import audit, cases, compare, home, images, run, spec
from evalstack.web.workbench import editor, jobs, new_spec, overview, run_parts, schedules, trying, tuning
from evalstack.web.workbench.state import Workbench, serving_flows

_RESULTS = (home, spec, run, cases, audit, images, compare)

_RATING = (judges, review)

_WORKBENCH = (overview, editor, new_spec, trying, jobs, schedules, run_parts, tuning)


def create_app(store_url: str, guard: Guard) -> FastAPI:
    # No OpenAPI, since its documentation pages would load scripts from the network.
    """The app on one store, in the present workspace."""
    app = FastAPI(openapi_url=None, default_response_class=HTMLResponse, lifespan=serving_flows)
    app.state.workbench = Workbench.here(store_url)
    app.state.store_url, app.state.store = store_url, open_if_any(store_url)
    app.middleware("http")(guard)
    app.mount("/static", StaticFiles(directory=STATIC))
    for page in (*_RESULTS, *_RATING, *_WORKBENCH):
        app.include_router(page.router)
    for kind in (EvalstackError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explained)
    return app


def _explained(request: Request, error: Exception) -> Response:
    if isinstance(error, Refused):
        return HTMLResponse(render("problem", message=error.detail), error.status_code)
    is_ours = isinstance(error, EvalstackError)
    status = getattr(error, "status_code", 503 if is_ours and not isinstance(error, InvalidInput) else 404)
    message = str(error) if is_ours else "There is no page at this address."
    return HTMLResponse(render("problem", message=message), 400 if request.method == "POST" else status)
