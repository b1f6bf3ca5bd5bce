"""`runs`, `show` and `export`: reading stored runs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, RunArgument, SpecName, StoreOption
from evalstack.cli.terminal import print_json, print_table, say, tell, text
from evalstack.core import wording
from evalstack.core.files import replacing
from evalstack.formats import run_text
from evalstack.registry import runs, scores
from evalstack.registry.store import Store

commands = typer.Typer()


@commands.command("runs")
def list_runs(
    spec: SpecName = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many, newest first.")] = 20,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List runs."""
    from evalstack.registry import runs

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
            text(run["status"], run_text.STATUS_COLOURS[run["status"]]),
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
    from evalstack.cli.views.report import show_report
    from evalstack.reports.stored import report_of

    opened = Store.read(store)
    if html is None:
        return show_report(opened, report_of(opened, runs.find(opened, run)), as_json, store, worst)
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
    from evalstack.formats.exports import Rows, write_table, writer_for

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
