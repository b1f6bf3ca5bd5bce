"""Commands that tell whether a change is real, and whether a judge can be trusted."""

from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.output import INCOMPLETE, JsonOption, RunArgument, StoreOption, print_json, say
from evalstack.cli.running import SpecArgument, VerboseOption
from evalstack.cli.session import running
from evalstack.core.errors import invalid

commands = typer.Typer()
review = typer.Typer(help="Give a run's queue to people as a sheet, and take their labels back.", no_args_is_help=True)
commands.add_typer(review, name="review")


@commands.command()
def compare(
    first: Annotated[str, typer.Argument(metavar="RUN_A", help="A run, or RUN:TARGET. Alone, a run with two targets.")],
    second: Annotated[str | None, typer.Argument(metavar="[RUN_B]", help="Differences are B minus A.")] = None,
    rescore: Annotated[
        bool, typer.Option("--rescore", help="Where the judge changed, judge A's outputs with B's.")
    ] = False,
    spec: Annotated[Path | None, typer.Option(help="With --rescore: B's spec, if it has moved.")] = None,
    verbose: VerboseOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare two runs case by case, and show what changed between them."""
    from evalstack.cli.trust_view import show_comparison
    from evalstack.registry.store import Store
    from evalstack.reports.comparisons.comparison import compare_runs, selections

    before, after = selections(Store.read(store), first, second)
    if rescore:
        with running(store, verbose) as runner:
            from evalstack.services.rescoring import compare_rescored

            comparison = compare_rescored(runner, before, after, spec)
    else:
        comparison = compare_runs(before, after)
    print_json(comparison.model_dump(mode="json")) if as_json else show_comparison(comparison)


@commands.command()
def calibrate(
    spec: SpecArgument,
    probe: Annotated[
        bool, typer.Option("--probe", help="Also measure position bias, verbosity bias and self-consistency.")
    ] = False,
    verbose: VerboseOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Judge the labelled outputs afresh, and measure each judge's agreement with people."""
    with running(store, verbose) as runner:
        from evalstack.cli.trust_view import show_calibrations
        from evalstack.services import calibrating
        from evalstack.specs.loader import load

        found = calibrating.calibrate(runner, load(spec), probe=probe)
    print_json(found.model_dump(mode="json")) if as_json else show_calibrations(found)
    if any(judge.errors and judge.labels_in_force is None for judge in found.judges):
        raise typer.Exit(INCOMPLETE)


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
    from evalstack.formats.tables import write_table
    from evalstack.formats.wording import count
    from evalstack.labels.review import queue_of, sheet, unlabelled
    from evalstack.registry import runs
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
    from evalstack.cli.trust_view import show_import
    from evalstack.labels import agreement
    from evalstack.labels import review as reviewing
    from evalstack.registry.store import Store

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
