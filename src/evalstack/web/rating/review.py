"""The queues, and labelling their cases."""

from typing import Annotated, Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, Cookie, Depends, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from evalstack.services.judges.queues import list_queues, results_so_far, show_queue
from evalstack.services.judges.rating import LONGEST_NAME, LONGEST_NOTE, Rating
from evalstack.services.workbench.calibrating import calibration_state, start_calibration
from evalstack.web.dependencies import NEEDS_EDIT_TOKEN, AnyStore, Count, Form, TheStore
from evalstack.web.rating.choices import choices_on
from evalstack.web.rendering import link, render
from evalstack.web.workbench.state import Bench

router = APIRouter()
_RATER_COOKIE = "evalstack_rater"
_A_YEAR = 365 * 86_400


def _rater(name: Annotated[str, Cookie(alias=_RATER_COOKIE)] = "") -> str:
    return unquote(name).strip()[:LONGEST_NAME]


Rater = Annotated[str, Depends(_rater)]


@router.get("/review")
def queues(store: AnyStore, finished: bool = False, before: Count = 0) -> Response:
    listed = list_queues(store, finished=finished, before=before or None)
    return _page("queues", listed=listed, finished=finished, is_newest=not before)


@router.get("/runs/{run}/review")
def queue(bench: Bench, store: TheStore, run: str, rater: Rater, done: int = 0) -> Response:
    rating = Rating(store, run, rater) if rater else None
    return _page(
        "queue",
        queue=rating.queue if rating else show_queue(store, run),
        rating=rating,
        done=rating.own_label(done) if rating else None,
        results=results_so_far(store, run),
        calibration=calibration_state(bench.jobs, store, run),
    )


@router.get("/runs/{run}/review/rater")
def ask_name(store: TheStore, run: str, rater: Rater, case: int = 0) -> Response:
    return _page("rater", queue=show_queue(store, run), rater=rater, case=case, longest=LONGEST_NAME)


@router.post("/runs/{run}/review/rater")
def keep_name(store: TheStore, run: str, form: Form) -> Response:
    rating, wanted = Rating(store, run, form.get("rater", "")), form.get("case", "")
    response = _go(rating.run.id, wanted if wanted.isdecimal() else rating.next_open())
    response.set_cookie(_RATER_COOKIE, quote(rating.rater), max_age=_A_YEAR, httponly=True, samesite="lax")
    return response


@router.get("/runs/{run}/review/labels")
def own_labels(store: TheStore, run: str, rater: Rater) -> Response:
    return _page("labels", rating=Rating(store, run, rater)) if rater else _go(run, "rater")


@router.get("/runs/{run}/review/{score:int}")
def case(store: TheStore, run: str, score: int, rater: Rater, done: int = 0) -> Response:
    if not rater:
        return _go(run, "rater", case=score)
    rating = Rating(store, run, rater)
    shown = rating.case(score)
    choices = choices_on(shown.item.labelling.scale)
    return _page(
        "review", rating=rating, case=shown, choices=choices, done=rating.own_label(done), longest=LONGEST_NOTE
    )


@router.post("/runs/{run}/review/{score:int}")
def label(store: TheStore, run: str, score: int, form: Form) -> Response:
    rating = Rating(store, run, form.get("rater", ""))
    rating.label(score, form.get("label") or form.get("typed", ""), form.get("note", ""))
    return _go(rating.run.id, rating.next_open(score), done=score)


@router.post("/runs/{run}/review/{score:int}/undo")
def undo(store: TheStore, run: str, score: int, form: Form) -> Response:
    rating = Rating(store, run, form.get("rater", ""))
    rating.undo(score)
    return _go(rating.run.id, score)


@router.post("/runs/{run}/calibrate", dependencies=[NEEDS_EDIT_TOKEN])
def calibrate(bench: Bench, store: TheStore, run: str, form: Form) -> Response:
    start_calibration(bench.jobs, store, run, form.get("after", ""))
    return _go(run, None)


@router.get("/runs/{run}/calibration")
def calibration_part(bench: Bench, store: TheStore, run: str) -> Response:
    return _page("_calibration", queue=show_queue(store, run), calibration=calibration_state(bench.jobs, store, run))


def _page(template: str, **context: Any) -> Response:
    """It is never cached, so that Back shows the labels as they are now."""
    return HTMLResponse(render(f"rating/{template}", **context), headers={"Cache-Control": "no-store"})


def _go(run: str, to: int | str | None, **query: int) -> Response:
    """To a page of a run's review, or to its overview."""
    return RedirectResponse(link(f"/runs/{quote(run)}/review{f'/{to}' if to else ''}", **query), 303)
