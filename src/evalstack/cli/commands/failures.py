"""`failures` and `cases add`: from failing cases to kinds, and to regression cases."""

from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.options import BudgetCallsOption, BudgetUsdOption, JsonOption, StoreOption, VerboseOption
from evalstack.cli.terminal import print_json

commands = typer.Typer()
cases = typer.Typer(help="Keep a run's failures as regression cases.", no_args_is_help=True)
commands.add_typer(cases, name="cases")

_Run = Annotated[str, typer.Argument(metavar="RUN", help="An id, `latest` or `previous`; or RUN:TARGET.")]
_Where = Annotated[
    str | None, typer.Option(metavar="EXPRESSION", help="Only cases for which this holds. It is read as a `when`.")
]


@commands.command()
def failures(
    run: _Run = "latest",
    metric: Annotated[str | None, typer.Option(help="By default, the only one, or the one whose gate failed.")] = None,
    where: _Where = None,
    model: Annotated[str | None, typer.Option(help="A model that names the kinds. By default none is called.")] = None,
    embeddings: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The local model that groups reasons, or `none` for words.")
    ] = None,
    save: Annotated[bool, typer.Option("--save", help="Add the kinds to registry/kinds/, for later runs.")] = False,
    budget_usd: BudgetUsdOption = None,
    budget_calls: BudgetCallsOption = None,
    verbose: VerboseOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Group a metric's failing cases into kinds."""
    from evalstack.cli.environment import terminal_environment
    from evalstack.cli.views.failures import show_kinds
    from evalstack.models.budget import Budget
    from evalstack.services.failures.find_kinds import KindsRequest, find_kinds

    request = KindsRequest(run, metric, where, model, embeddings, Budget(usd=budget_usd, calls=budget_calls), save)
    with terminal_environment(store, verbose) as environment:
        found = find_kinds(environment, request)
    print_json(found.model_dump(mode="json")) if as_json else show_kinds(found)


@cases.command("add")
def add_cases(
    to: Annotated[Path, typer.Option(metavar="FILE", help="A .jsonl or .csv file. It is made if need be.")],
    run: _Run = "latest",
    where: _Where = None,
    kind: Annotated[list[str] | None, typer.Option(help="A kind's name or number, as `failures` showed it.")] = None,
    metric: Annotated[str | None, typer.Option(help="Whose kind is meant, where several were grouped.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add cases to a file, without their answers. One that is there already is not added again."""
    from evalstack.cli.views.failures import show_added
    from evalstack.services.failures import add_cases as service

    added = service.add_cases(store, run, to, where=where, kinds=kind or (), metric=metric)
    print_json(added) if as_json else show_added(added)
