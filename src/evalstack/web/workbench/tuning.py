"""Editing and tuning a judge, from its page."""

from fastapi import Response

from evalstack.services.judges.tune.service import TuneRequest
from evalstack.services.workbench import drafts, run_actions, work
from evalstack.web.dependencies import Form, TheStore
from evalstack.web.rendering import render
from evalstack.web.workbench.state import Bench, guarded_router, to_job, whole_number

router = guarded_router()


@router.get("/tune")
def offer(bench: Bench, store: TheStore, metric: str, spec: str = "") -> str:
    specs = run_actions.specs_with_metric(bench.files, store, metric, spec)
    file = drafts.file_of_metric(drafts.files_of(bench.files, specs[0]), metric) if specs else None
    return render("workbench/tune", metric=metric, specs=specs, file=file)


@router.post("/tune/forecast")
def forecast(bench: Bench, form: Form) -> str:
    return render("workbench/tune_forecast", forecast=work.forecast_tuning(bench.jobs, _request(bench, form)))


@router.post("/tune")
def tune(bench: Bench, form: Form) -> Response:
    return to_job(work.start_tuning(bench.jobs, _request(bench, form), form.get("spec", "")))


def _request(bench: Bench, form: dict[str, str]) -> TuneRequest:
    models = form.get("models", "").replace(",", " ").split()
    spec, calls = bench.files.path(form.get("spec", "")), whole_number(form, "calls") or None
    return TuneRequest(spec, form.get("metric"), models, "write" in form, budget_calls=calls)
