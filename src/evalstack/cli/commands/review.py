"""`review export` and `review import`: getting people's labels."""

from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, RunArgument, StoreOption
from evalstack.cli.terminal import print_json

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
    where: Annotated[
        str | None,
        typer.Option(metavar="EXPRESSION", help="These cases in place of the queue. Their labels correct no rate."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the queue as a sheet, with the judge's rubric and without its scores."""
    from evalstack.cli.views.review import show_sheet
    from evalstack.services.judges import review as service

    sheet = service.export_sheet(store, run, output, with_labelled=everything, where=where)
    print_json(sheet) if as_json else show_sheet(sheet)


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
    from evalstack.services.judges import review as service

    imported = service.import_sheets(store, files, rater=rater, by_model=by_model)
    print_json(imported) if as_json else show_import(imported)
