"""The queues, and labelling their cases."""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import orjson
from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from evalstack.core.errors import EvalstackError
from evalstack.labels import review
from evalstack.labels.drift import agreement_over_time
from evalstack.registry import runs
from evalstack.registry.records import (
    StoredStep,
)
from evalstack.registry.store import Store
from evalstack.services.runs.list_runs import ListedRun, in_brief
from evalstack.web.dependencies import NEEDS_EDIT_TOKEN, AnyStore, Count, Form, TheStore
from evalstack.web.rendering import link, render

router = APIRouter()
_RUNS_OFFERED = 40


@router.get("/review")
def queues(store: AnyStore) -> str:
    return render("rating/queues", runs=runs_with_queues_context(store) if store else [])


@router.get("/runs/{run}/review")
def review_page(store: TheStore, run: str, rater: str = "", skip: Count = 0) -> str:
    return render("rating/review", **next_to_review_context(store, run, rater.strip(), skip))


@router.post("/runs/{run}/review")
def add_label(store: TheStore, run: str, form: Form) -> Response:
    review.add_label(store, form.get("item", ""), form.get("label", ""), form.get("rater", ""), form.get("note", ""))
    return RedirectResponse(
        link(f"/runs/{runs.find(store, run).id}/review", rater=form.get("rater"), skip=form.get("skip")), 303
    )


@router.post("/runs/{run}/calibrate", dependencies=[NEEDS_EDIT_TOKEN])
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


def runs_with_queues_context(store: Store) -> list[ListedRun]:
    recent = runs.recent(store, limit=_RUNS_OFFERED)
    return [in_brief(found) for found in recent if _has_queue(runs.steps_of(store, found.number))]


def _has_queue(steps: Sequence[StoredStep]) -> bool:
    return any(step.settings.queue for step in steps)


def next_to_review_context(store: Store, name: str, rater: str, skip: int) -> dict[str, Any]:
    """Once nothing waits, the judges' agreement with people is shown instead."""
    found = runs.find(store, name)
    queue = _finished_queue(store, found.number, found.pruned_at) if found.report else review.queue_of(store, found)
    waiting = review.unlabelled(store, queue, rater or None)
    item = waiting[skip] if skip < len(waiting) else None
    judges = {} if item else {each.step.label: each.step for each in queue}
    return {
        "run": found,
        "rater": rater,
        "skip": skip,
        "total": len(queue),
        "waiting": len(waiting),
        "item": item,
        "agreement": {
            label: (step.metric, agreement_over_time(store, step.judge_version))
            for label, step in judges.items()
            if step.judge_version
        },
    }


@lru_cache(maxsize=4)
def _finished_queue(store: Store, number: int, pruned_at: object) -> list[review.Item]:
    return review.queue_of(store, runs.by_number(store, number))
