"""Trying an edited rubric or prompt from a case."""

from functools import partial

from evalstack.services.workbench import try_edit
from evalstack.web.dependencies import Count, Form, TheStore
from evalstack.web.rendering import render
from evalstack.web.workbench.state import Bench, guarded_router, whole_number

router = guarded_router()


@router.get("/try")
def try_page(
    bench: Bench, store: TheStore, run: str, position: Count, trial: Count = 0, step: Count = 0, file: str = ""
) -> str:
    offer = try_edit.offer(bench.files, store, run, position, step)
    opened = bench.files.open(file or offer.likeliest_file)
    return render("workbench/try", offer=offer, file=opened, position=position, trial=trial, most=try_edit.MOST_OTHERS)


@router.post("/try")
def try_it(bench: Bench, form: Form) -> str:
    step, position, trial, others = (whole_number(form, name) for name in ("step", "position", "trial", "others"))
    file = bench.files.open(form.get("file", "")).source
    request = try_edit.TryRequest(form.get("run", ""), step, position, trial, others, file, form.get("text", ""))
    tried = bench.jobs.answer(partial(try_edit.try_edit, request), try_edit.Tried)
    return render("workbench/tried", tried=tried, run=request.run)
