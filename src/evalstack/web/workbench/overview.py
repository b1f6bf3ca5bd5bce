"""The workbench's first page: the workspace's files, and the work that was lately started."""

import re

from fastapi import Response
from fastapi.responses import RedirectResponse

from evalstack.core.errors import invalid
from evalstack.services.workbench import run_actions
from evalstack.web.dependencies import Form, TheStore
from evalstack.web.rendering import link, render
from evalstack.web.workbench.state import Bench, guarded_router

router = guarded_router()
_JOBS_SHOWN = 8


@router.get("")
def overview(bench: Bench) -> str:
    files = bench.files
    own = {kind: files.names(kind) for kind in ("specs", "judges", "prompts", "models")}
    ready = [name for name in files.shared("judges").values() if name not in own["judges"]]
    return render("workbench/overview", root=files.root, own=own, ready=ready, jobs=bench.jobs.all()[:_JOBS_SHOWN])


@router.post("/files")
def new_file(form: Form) -> Response:
    """Only the editor's Save writes it."""
    if not re.fullmatch(r"[\w-]+", name := form.get("name", "").strip()):
        raise invalid("", "A name has letters, digits, `_` and `-`.")
    return RedirectResponse(link("/workbench/edit", file=form.get("pattern", "").replace("*", name)), 303)


@router.get("/spec")
def spec_actions(bench: Bench, store: TheStore, name: str) -> str:
    return render("workbench/spec_actions", file=run_actions.file_of_spec(bench.files, store, name))
