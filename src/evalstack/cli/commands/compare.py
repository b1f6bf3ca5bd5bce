"""`compare`: whether a change is real."""

from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, StoreOption, VerboseOption
from evalstack.cli.session import running
from evalstack.cli.terminal import print_json
from evalstack.registry.store import Store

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
    from evalstack.cli.views.comparison import show_comparison
    from evalstack.reports.comparisons.comparison import compare_runs, selections

    before, after = selections(Store.read(store), first, second)
    if rescore:
        with running(store, verbose) as runner:
            from evalstack.services.rescoring import compare_rescored

            comparison = compare_rescored(runner, before, after, spec)
    else:
        comparison = compare_runs(before, after)
    print_json(comparison.model_dump(mode="json")) if as_json else show_comparison(comparison)
