"""`calibrate`: whether a judge agrees with people."""

from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.exit_codes import INCOMPLETE
from evalstack.cli.options import JsonOption, SpecArgument, StoreOption, VerboseOption
from evalstack.cli.terminal import print_json, say

commands = typer.Typer()


@commands.command()
def calibrate(
    spec: SpecArgument,
    probe: Annotated[
        bool, typer.Option("--probe", help="Also measure position bias, verbosity bias and self-consistency.")
    ] = False,
    disagreements: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write every disagreement to an .xlsx, .csv, .jsonl or .parquet file."),
    ] = None,
    verbose: VerboseOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Judge the labelled outputs afresh, and measure each judge's agreement with people."""
    from evalstack.cli.environment import terminal_environment
    from evalstack.services.runtime.runner import Runner

    with terminal_environment(store, verbose) as environment, Runner(environment) as runner:
        from evalstack.cli.views.calibration import show_calibrations
        from evalstack.services.judges import calibrate as service
        from evalstack.specs.loader import load

        found = service.calibrate(runner, load(spec), probe=probe, export=disagreements)
    print_json(found.model_dump(mode="json")) if as_json else show_calibrations(found)
    if disagreements and not as_json:
        say(f"Wrote the disagreements to {disagreements}.")
    if any(judge.errors and judge.labels_in_force is None for judge in found.judges):
        raise typer.Exit(INCOMPLETE)
