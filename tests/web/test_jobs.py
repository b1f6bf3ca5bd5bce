"""Which requests share a job, and what is left of one."""

from support.workspace import rows

from evalstack.core.disk.files import locked
from evalstack.services.workbench import work
from evalstack.services.workbench.jobs import About, Job, Jobs, Outcome


def test_a_run_under_way_stands_only_for_the_same_files_and_baseline(ws, monkeypatch):
    asked = []
    monkeypatch.setattr(Jobs, "start", lambda _, about, __: asked.append(about))
    jobs = Jobs(ws.folder, ws.store)
    for comment, criteria, baseline in [*["ab-"] * 2, "cb-", "cd-", "cde"]:
        ws.write("specs/shop.yaml", f"judge: [{{use: tone}}]  # {comment}\n")
        ws.write("registry/judges/tone.yaml", f"criteria: {criteria}\n")
        work.start_run(jobs, "specs/shop.yaml", baseline)
    assert [asked.index(about) for about in asked] == [0, 0, 2, 3, 4]


def test_erase_removes_the_results_of_ended_jobs(ws):
    ws.run(rows(2), objective=["exact_match"])
    jobs = Jobs(ws.folder, ws.store)
    ended, at_work = Job(jobs.folder / "ended"), Job(jobs.folder / "at_work")
    for job in (ended, at_work):
        job.note("about", About(kind="tune", title="Tune").model_dump_json())
    ended.note("outcome", Outcome(result={"diff": "+ examples: [{output: reply-00001}]"}).model_dump_json())
    with locked(at_work.folder / "lock"):
        ws.cli("erase", "--text", "reply-00001", "--yes")
        assert jobs.all() == [at_work]


def test_every_section_fits_a_phone(editing_page):
    editing_page.set_viewport_size({"width": 390, "height": 800})
    boxes = [part.bounding_box() for part in editing_page.locator(".top nav a, #theme").all()]
    assert len(boxes) == 6 and max(box["x"] + box["width"] for box in boxes) <= 390
    assert len({box["y"] for box in boxes[:5]}) == 1
