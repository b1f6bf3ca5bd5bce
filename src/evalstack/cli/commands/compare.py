"""`compare`: whether a change is real."""

from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, StoreOption, VerboseOption
from evalstack.cli.terminal import print_json

commands = typer.Typer()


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
    from evalstack.cli.environment import terminal_environment
    from evalstack.cli.views.comparison import show_comparison
    from evalstack.services.runs import compare as service

    with terminal_environment(store, verbose) as environment:
        comparison = service.compare(environment, first, second, rescore=rescore, spec=spec)
    print_json(comparison.model_dump(mode="json")) if as_json else show_comparison(comparison)
