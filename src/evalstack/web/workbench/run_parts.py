"""The workbench's parts of a run's and a case's page: progress, kinds of failure and regression cases."""

from fastapi import APIRouter, Response

from evalstack.services.browsing.stored_items import named_run
from evalstack.services.workbench import run_actions, work
from evalstack.web.dependencies import Form, TheStore
from evalstack.web.rendering import render
from evalstack.web.workbench.state import Bench, guarded_router, to_job, whole_number

router, _editing = APIRouter(), guarded_router()


@router.get("/runs/{run}/state")
def state(bench: Bench, store: TheStore, run: str, shown: str = "") -> str:
    """`shown` is the status on the page, which is loaded anew once that is out of date."""
    return render("workbench/run_state", state=run_actions.state_of(bench.files, named_run(store, run)), shown=shown)


@router.get("/runs/{run}/kinds")
def kinds(store: TheStore, run: str) -> str:
    found = named_run(store, run)
    return render("workbench/kinds", run=found, failures=run_actions.failures_of(store, found))


@_editing.post("/runs/{run}/group")
def group(bench: Bench, store: TheStore, run: str, form: Form) -> Response:
    return to_job(
        work.start_grouping(bench.jobs, named_run(store, run).id, form.get("target", ""), form.get("metric", ""))
    )


@_editing.post("/runs/{run}/keep")
def keep_case(bench: Bench, store: TheStore, run: str, form: Form) -> str:
    name = form.get("file", "").strip() or run_actions.REGRESSIONS
    added = run_actions.keep(bench.files, store, named_run(store, run), whole_number(form, "position"), name)
    return render("workbench/kept", added=added, file=name)


@_editing.post("/runs/{run}/keep-kind")
def keep_kind(bench: Bench, store: TheStore, run: str, form: Form) -> str:
    selection, name = f"{run}:{form.get('target', '')}", run_actions.REGRESSIONS
    added = run_actions.keep_kind(bench.files, store, selection, form.get("metric", ""), form.get("kind", ""), name)
    return render("workbench/kept", added=added, file=name)


router.include_router(_editing)
