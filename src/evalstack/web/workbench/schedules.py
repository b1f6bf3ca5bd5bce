"""Schedules: each flow with its next time and last results, and the form that writes one."""

from fastapi import Response
from fastapi.responses import RedirectResponse

from evalstack.services.workbench import schedules
from evalstack.web.dependencies import AnyStore, Form
from evalstack.web.rendering import render
from evalstack.web.workbench.state import Bench, guarded_router

router = guarded_router()
_PAGE = "/workbench/schedules"


@router.get("/schedules")
def schedules_page(bench: Bench, spec: str = "") -> str:
    return render("workbench/schedules", specs=bench.files.names("specs"), chosen=spec)


@router.get("/schedules/flows")
def flows(bench: Bench, store: AnyStore) -> str:
    listed = schedules.list_flows(bench.files, store)
    return render("workbench/flows", flows=[(flow, bench.scheduler.serving(flow.name)) for flow in listed])


@router.post("/schedules")
def add_flow(bench: Bench, form: Form) -> Response:
    spec, when, timezone, notify = (form.get(name, "").strip() for name in ("spec", "when", "timezone", "notify"))
    name = schedules.write_flow(bench.files, schedules.NewFlow(spec, when, timezone, notify))
    bench.scheduler.switch(name, on="on" in form)
    return RedirectResponse(_PAGE, 303)


@router.post("/schedules/switch")
def switch(bench: Bench, form: Form) -> Response:
    bench.scheduler.switch(form.get("flow", ""), on="on" in form)
    return RedirectResponse(_PAGE, 303)
