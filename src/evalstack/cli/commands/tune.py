"""`tune`: a better or a cheaper judge, proven on people's labels."""

from contextlib import ExitStack
from typing import Annotated

import typer

from evalstack.cli.exit_codes import INCOMPLETE
from evalstack.cli.options import (
    BudgetCallsOption,
    BudgetUsdOption,
    JsonOption,
    SpecArgument,
    StoreOption,
    VerboseOption,
)
from evalstack.cli.terminal import print_json
from evalstack.core.errors import invalid

commands = typer.Typer()


@commands.command()
def tune(
    spec: SpecArgument,
    metric: Annotated[str | None, typer.Option(help="The judge's id. By default, the one that has labels.")] = None,
    models: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Try only these models, for the cheapest that is as good.")
    ] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Save the recommended judge to registry/judges, with its calibration.")
    ] = False,
    writer: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The model that writes guidelines. By default, the judge's.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=0, max=10, help="How often the guidelines may be rewritten.")] = 3,
    budget_usd: BudgetUsdOption = None,
    budget_calls: BudgetCallsOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Forecast the calls and the cost, and call nothing.")
    ] = False,
    verbose: VerboseOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Look for a better or a cheaper judge, and test it against the present one on people's labels."""
    from evalstack.cli.environment import terminal_environment
    from evalstack.services.runtime.runner import Runner

    names = [name.strip() for given in models or () for name in given.split(",") if name.strip()]
    if models and not names:
        raise invalid("--models", "No model is named.", "Give their names with commas between them.")
    with terminal_environment(store, verbose) as environment, ExitStack() as held:
        runner = None if dry_run else held.enter_context(Runner(environment))
        from evalstack.cli.views.tuning import show_forecast, show_tuning
        from evalstack.services.judges.tune import service

        request = service.TuneRequest(spec, metric, names, write, writer, rounds, budget_usd, budget_calls)
        found = service.tune(runner, request) if runner else service.forecast(environment, request)
    if as_json:
        print_json(found.model_dump(mode="json"))
    elif isinstance(found, service.Tuning):
        show_tuning(found, write)
    else:
        show_forecast(found)
    if isinstance(found, service.Tuning) and not found.candidates[0].is_complete:
        raise typer.Exit(INCOMPLETE)
