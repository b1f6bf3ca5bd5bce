"""`review export` and `review import`: getting people's labels."""

from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, RunArgument, StoreOption
from evalstack.cli.terminal import print_json, say
from evalstack.core.errors import invalid
from evalstack.core.wording import count
from evalstack.registry import runs
from evalstack.registry.store import Store

commands = typer.Typer()
review = typer.Typer(help="Give a run's queue to people as a sheet, and take their labels back.", no_args_is_help=True)
commands.add_typer(review, name="review")


@review.command("export")
def export_sheet(
    run: RunArgument = "latest",
    output: Annotated[
        Path, typer.Option("--output", "-o", help="An .xlsx or .csv file that does not exist yet.")
    ] = Path("review.xlsx"),
    everything: Annotated[
        bool, typer.Option("--all", help="Also what is labelled already, for a second rater.")
    ] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the queue as a sheet, with the judge's rubric and without its scores."""
    from evalstack.formats.exports import write_table
    from evalstack.labels.review import queue_of, sheet, unlabelled
    from evalstack.registry.store import Store

    opened = Store.read(store)
    if not (items := queue_of(opened, runs.find(opened, run))):
        raise invalid(
            run, "This run has queued nothing for review.", "Give its spec a judge and `human: {sample: 0.02}`."
        )
    if output.exists():
        raise invalid(str(output), "This file exists, and may hold someone's labels.", "Name another with -o.")
    items = items if everything else unlabelled(opened, items)
    if items:
        write_table(output, *sheet(items), for_people=True)
    if as_json:
        return print_json({"file": output if items else None, "items": len(items)})
    filled = f"Fill in `label`, then run `evalstack review import {output}`."
    return say(
        f"Wrote {count(len(items), 'item')} to {output}. {filled}" if items else "All of this queue is labelled."
    )


@review.command("import")
def import_sheets(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Sheets from `review export`, filled in.")],
    rater: Annotated[
        str | None, typer.Option(help="Who labelled, where a sheet does not say. By default, its name.")
    ] = None,
    by_model: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A model made these labels: they never count as human.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Store the labels of filled-in sheets: all of them or, if a cell cannot be read, none."""
    from evalstack.cli.views.review import show_import
    from evalstack.labels import agreement
    from evalstack.labels import review as reviewing

    opened = Store.read(store)
    imported = reviewing.import_sheets(opened, files, rater or by_model, "model" if by_model else "human")
    imported["judges"] = [
        {
            "version": label,
            "agreement": agreement.agreement_over_time(opened, version),
            "drift": agreement.drift(opened, version),
        }
        for version, label in imported["judges"].items()
    ]
    print_json(imported) if as_json else show_import(imported)
