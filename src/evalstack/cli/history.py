"""Commands that read the store."""

import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.output import JsonOption, RunArgument, StoreOption, print_json, print_table, say, tell, text
from evalstack.core.errors import invalid, suggest

commands = typer.Typer()

SpecName = Annotated[str | None, typer.Option("--spec", metavar="NAME", help="Only runs of the spec with this name.")]


@commands.command("runs")
def list_runs(
    spec: SpecName = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many, newest first.")] = 20,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List runs."""
    from evalstack.formats import wording
    from evalstack.registry import runs
    from evalstack.registry.store import Store

    opened = Store.existing(store)
    listed = [runs.overview(run) for run in runs.recent(opened, spec, limit)] if opened else []
    if as_json:
        return print_json({"runs": listed})
    if not listed:
        return say("No runs yet. `evalstack run SPEC` makes one.")
    rows = [
        (
            run["run"],
            run["spec"],
            wording.moment(run["started_at"]),
            text(run["status"], wording.STATUS_COLOURS[run["status"]]),
            f"{run['cases']:,}",
            ", ".join(f"{result['metric']} {wording.number(result['value'])}" for result in run["results"][:4]),
        )
        for run in listed
    ]
    return print_table("Run", "Spec", "Started", "Status", ">Cases", "Results", rows=rows)


@commands.command()
def show(
    run: RunArgument = "latest",
    worst: Annotated[int | None, typer.Option(min=1, max=1000, help="How many of each metric's worst cases.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as one page, to send to someone.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a run's report again."""
    from evalstack.cli.report_view import show_report
    from evalstack.registry import runs
    from evalstack.registry.store import Store
    from evalstack.reports.stored import report_of

    opened = Store.read(store)
    if html is None:
        return show_report(opened, report_of(opened, runs.find(opened, run)), as_json, store, worst)
    from evalstack.core.files import replacing
    from evalstack.web import rendering, views

    with replacing(html) as file:
        file.write(rendering.standalone("run", **views.run(opened, run)).encode())
    return tell({"file": html}, f"Wrote {html}. It quotes the worst cases.", as_json)


@commands.command()
def export(
    run: RunArgument = "latest",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file. By default, standard output.")] = None,
    form: Annotated[
        str | None, typer.Option("--format", help="csv, jsonl, parquet or xlsx. By default, the file's ending.")
    ] = None,
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Only figures and ids, for `run --baseline`: fit for Git.")
    ] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run's scores, with their lineage, one to a row."""
    from evalstack.formats.tables import Rows, write_table, writer_for
    from evalstack.registry import runs, scores
    from evalstack.registry.store import Store

    opened = Store.read(store)
    found = runs.find(opened, run)
    columns: tuple[str, ...] = scores.LINEAGE_COLUMNS
    rows: Rows = scores.lineage(opened, found.id)
    if baseline:
        from evalstack.reports.comparisons.baseline import COLUMNS, baseline_rows
        from evalstack.reports.comparisons.comparison import Selection

        columns, rows = COLUMNS, baseline_rows(Selection(opened, found))
    if output:
        write_table(output, columns, rows, form)
        tell({"run": found.id, "file": output}, f"Wrote the scores of run {found.id} to {output}.", as_json)
    elif as_json:
        print_json({"run": found.id, "scores": [dict(zip(columns, row, strict=True)) for row in rows]})
    else:
        writer_for(form or "csv", "--format")(sys.stdout.buffer, columns, rows)


@commands.command()
def audit(
    score_id: Annotated[str | None, typer.Argument(metavar="[SCORE_ID]", help="From a report or an export.")] = None,
    case: Annotated[str | None, typer.Option(metavar="ID", help="Audit a case's latest scores instead.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="DATE", help="With --case: as they stood then, in local time.")
    ] = None,
    metric: Annotated[str | None, typer.Option(metavar="ID", help="With --case: only this metric.")] = None,
    spec: SpecName = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what produced a score: judge version, prompt, model, messages and raw reply."""
    from evalstack.cli.audit_view import show_audit
    from evalstack.registry.store import Store
    from evalstack.reports.audit import of_case, of_score

    if score_id is not None and case is None and at is None:
        audited = of_score(Store.read(store), score_id)
        return print_json(audited) if as_json else show_audit(audited)
    if case is None or score_id is not None:
        raise invalid("audit", "Give either a score id, or --case with or without --at.")
    found = of_case(Store.read(store), case, _end_of(at) if at else None, spec, metric)
    if as_json:
        return print_json({"case_id": case, "scores": found})
    for audited in found:
        show_audit(audited)
    return None


def _end_of(date: str) -> datetime:
    """A day stands for its last moment."""
    try:
        moment = datetime.fromisoformat(date)
        return (moment + timedelta(days=1, microseconds=-1) if len(date) <= 10 else moment).astimezone()
    except (ValueError, OverflowError):
        raise invalid("--at", f"`{date}` is not a date.", "Write it as 2026-05-31 or 2026-05-31T14:00.") from None


@commands.command()
def judges(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[ID | VERSION VERSION]", help="Such as tone, or tone@1 tone@2.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List judge versions with their use, or show how two differ."""
    from evalstack.cli.audit_view import show_changes, show_judges
    from evalstack.registry import versions
    from evalstack.registry.store import Store
    from evalstack.reports import history

    if len(names or ()) > 2:
        raise invalid("judges", "Name one judge, or two versions.")
    if names and len(names) == 2:
        opened = Store.read(store)
        before, after = (versions.find(opened, name) for name in names)
        changes = history.differences(opened, before, after)
        return print_json({"before": before, "after": after, "changes": changes}) if as_json else show_changes(changes)
    listed = history.judge_versions(existing) if (existing := Store.existing(store)) else []
    chosen = [judge for judge in listed if not names or names[0] in (judge["metric"], judge["version"])]
    if names and not chosen:
        raise invalid(names[0], "There is no such judge.", suggest(names[0], (judge["metric"] for judge in listed)))
    return print_json({"judges": chosen}) if as_json else show_judges(chosen)
