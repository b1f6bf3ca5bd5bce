"""Starting work, watching it and cancelling it."""

from fastapi import Response
from fastapi.responses import RedirectResponse

from evalstack.core.errors import invalid
from evalstack.services.authoring.generate import Generated
from evalstack.services.judges.tune.service import Tuning
from evalstack.services.runs.cancel import cancel
from evalstack.services.workbench import run_actions, work
from evalstack.web.dependencies import AnyStore, Form, TheStore
from evalstack.web.rendering import render
from evalstack.web.workbench.state import Bench, guarded_router, to_job

router = guarded_router()


@router.post("/run")
def run(bench: Bench, form: Form) -> Response:
    return to_job(work.start_run(bench.jobs, form.get("file", ""), form.get("baseline")))


@router.post("/runs/{run}/again")
def run_errors_again(bench: Bench, store: TheStore, run: str) -> Response:
    return to_job(work.start_run_of_errors(bench.jobs, store, run))


@router.post("/runs/{run}/cancel")
def cancel_run(bench: Bench, run: str) -> Response:
    ended = cancel(bench.jobs.store_url, run)
    if problems := [
        f"The batch {each.id} could not be cancelled. {each.problem}" for each in ended.batches if each.problem
    ]:
        raise invalid("", " ".join(problems))
    return RedirectResponse(f"/runs/{ended.run}", 303)


@router.get("/jobs/{job}")
def job_page(bench: Bench, job: str) -> str:
    return render("workbench/job", job=bench.jobs.find(job))


@router.get("/jobs/{job}/state")
def job_state(bench: Bench, store: AnyStore, job: str) -> str:
    found = bench.jobs.find(job)
    outcome, kind = found.outcome, found.about.kind
    has_result = outcome and not outcome.error
    return render(
        "workbench/job_state",
        job=found,
        outcome=outcome,
        spec=run_actions.spec_of_job(bench.files, found),
        progress=run_actions.progress_of_job(store, found),
        generated=found.result(Generated) if has_result and kind == "generate" else None,
        tuning=found.result(Tuning) if has_result and kind == "tune" else None,
    )


@router.post("/jobs/{job}/cancel")
def cancel_job(bench: Bench, job: str) -> Response:
    (found := bench.jobs.find(job)).cancel()
    return to_job(found)
