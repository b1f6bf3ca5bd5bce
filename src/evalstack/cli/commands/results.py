"""`runs`, `show` and `export`: reading stored runs."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, RunArgument, SpecName, StoreOption
from evalstack.cli.terminal import print_json, say, tell
from evalstack.core.disk.files import superseding

commands = typer.Typer()


@commands.command("runs")
def list_runs(
    spec: SpecName = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many, newest first.")] = 20,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List runs, with their results or their progress."""
    from evalstack.cli.views.runs import show_runs
    from evalstack.services.runs import list_runs as service

    listed = service.list_runs(store, spec, limit)
    print_json({"runs": listed}) if as_json else show_runs(listed)


@commands.command()
def show(
    run: RunArgument = "latest",
    worst: Annotated[int | None, typer.Option(min=1, max=1000, help="How many of each metric's worst cases.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as one page, to send to someone.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a run's report again."""
    if html is None:
        from evalstack.cli.views.report import show_report
        from evalstack.services.runs.show import show_run

        show_report(show_run(store, run, worst), as_json, store)
    else:
        from evalstack.web.standalone import run_page

        with superseding(html) as file:
            file.write(run_page(store, run, worst).encode())
        tell({"file": html}, f"Wrote {html}. It quotes the worst cases.", as_json)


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
    with_cases: Annotated[
        bool, typer.Option("--with-cases", help="Also each case's input, output and reference.")
    ] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run's scores, with their lineage, one to a row."""
    from evalstack.formats.exports import write_table, writer_for
    from evalstack.services.runs.export import score_table

    with score_table(store, run, as_baseline=baseline, with_cases=with_cases) as table:
        if output:
            write_table(output, table.columns, table.rows, form)
            facts = {"run": table.run, "altered": table.warning is not None, "file": output}
            tell(facts, f"Wrote the scores of run {table.run} to {output}.", as_json)
        elif as_json:
            scores = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
            print_json({"run": table.run, "altered": table.warning is not None, "scores": scores})
        else:
            with suppress(BrokenPipeError):  # its reader, such as `head`, has seen enough
                writer_for(form or "csv", "--format")(sys.stdout.buffer, table.columns, table.rows)
        if table.warning:
            say(table.warning, "bold red", errors=True)
