"""The editor: checking a text as it is typed, saving it, and running the spec."""

from functools import partial

from fastapi import Response
from fastapi.responses import HTMLResponse, JSONResponse

from evalstack.services.workbench import drafts, run_actions, work
from evalstack.services.workbench.files import ChangedOnDisk
from evalstack.web.dependencies import AnyStore, Form
from evalstack.web.rendering import render
from evalstack.web.workbench.state import Bench, guarded_router, to_job

router = guarded_router()


@router.get("/edit")
def editor(bench: Bench, store: AnyStore, file: str) -> str:
    opened = bench.files.open(file)
    is_spec = opened.kind == "specs"
    return render(
        "workbench/editor",
        file=opened,
        related=drafts.files_of(bench.files, file)[1:] if is_spec else [],
        baselines=run_actions.runs_of_file(store, opened.source) if store and is_spec else [],
    )


@router.post("/text")
def text_of_file(bench: Bench, form: Form) -> Response:
    opened = bench.files.open(form.get("file", ""))
    return JSONResponse({"text": opened.text, "version": opened.version})


@router.post("/check")
def check_while_typing(bench: Bench, form: Form) -> str:
    checked = drafts.check_while_typing(bench.files, _draft(form), bench.jobs.store_url)
    return render("workbench/checked", checked=checked)


@router.post("/check-fully")
def check_fully(bench: Bench, form: Form) -> str:
    check = partial(drafts.check_fully, bench.files, _draft(form))
    return render("workbench/checked", checked=bench.jobs.answer(check, drafts.CheckedDraft))


@router.post("/save")
def save(bench: Bench, form: Form) -> Response:
    text = form.get("text", "")
    try:
        saved = bench.files.save(form.get("file", ""), text, form.get("version", ""))
    except ChangedOnDisk as refusal:
        return HTMLResponse(render("workbench/conflict", refusal=refusal, diff=refusal.found.changes_to(text)), 409)
    if "run" in form and saved.kind == "specs":
        return to_job(work.start_run(bench.jobs, saved.name, form.get("baseline")))
    return HTMLResponse(render("workbench/saved", file=saved))


def _draft(form: dict[str, str]) -> drafts.Draft:
    return drafts.Draft(form.get("file", ""), form.get("text", ""), form.get("spec"))
