"""A new spec: uploading, confirming the columns, and answering the five questions."""

from collections.abc import Mapping

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from evalstack.core import limits
from evalstack.services.workbench import new_spec, work
from evalstack.web.dependencies import Form, body_within
from evalstack.web.rendering import link, render
from evalstack.web.workbench.state import Bench, guarded_router, to_job, whole_number

router = guarded_router()


@router.get("/new")
def upload_page() -> str:
    return render("workbench/upload", limit=limits.UPLOAD_BYTES)


@router.put("/uploads")
async def upload(bench: Bench, request: Request, name: str, folder: str = "", several: bool = False) -> Response:
    """The body is one file. The reply names it or, for a document, the `folder` that takes the next one too."""
    with bench.files.uploading(name, folder, is_one_of_several=several) as (file, source):
        async for piece in body_within(request, limits.UPLOAD_BYTES):
            file.write(piece)
    return JSONResponse(source)


@router.get("/new/questions")
def questions(bench: Bench, request: Request, source: str) -> str:
    return render(
        "workbench/questions",
        upload=new_spec.look_at(bench.files, source, _columns(request.query_params)),
        fields=new_spec.FIELDS,
        questions=new_spec.QUESTIONS,
        judge=request.query_params.get("judge") or new_spec.default_judge() or "",
    )


@router.post("/new")
def create(bench: Bench, form: Form) -> Response:
    choices = new_spec.Choices(
        fields=_columns(form),
        answered_yes=[key for key in new_spec.QUESTIONS if f"yes-{key}" in form],
        judge=form.get("judge", "").strip() or None,
        system=form.get("system", "").strip(),
        writer=form.get("writer", "").strip(),
        cases=whole_number(form, "cases"),
    )
    spec, generation = new_spec.write_spec(bench.files, form.get("source", ""), choices)
    if generation:
        return to_job(work.start_generating(bench.jobs, generation, spec))
    return RedirectResponse(link("/workbench/edit", file=spec), 303)


def _columns(given: Mapping[str, str]) -> dict[str, str]:
    return {field: column for field in new_spec.FIELDS if (column := given.get(f"column-{field}"))}
