"""`check` and `try`: looking at a spec before it is run."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from evalstack.cli.exit_codes import INCOMPLETE
from evalstack.cli.options import FreshOption, JsonOption, SpecArgument, StoreOption
from evalstack.cli.terminal import print_json

commands = typer.Typer()


@commands.command()
def check(
    spec: SpecArgument,
    fresh: FreshOption = False,
    batch: Annotated[bool, typer.Option("--batch", help="Check and price it as `run --batch` would run it.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find every mistake in a spec and its data, and show the plan with its cost. Calls no model."""
    from evalstack.cli.views.plan import show_plan
    from evalstack.services.authoring.check import check_spec

    with redirect_stdout(sys.stderr):
        checked = check_spec(spec, store, fresh, batch)
    print_json(checked) if as_json else show_plan(checked)


@commands.command("try")
def try_cases(
    spec: SpecArgument,
    cases: Annotated[int, typer.Option("--cases", "-n", min=1, max=50, help="How many of the first cases.")] = 3,
    case: Annotated[list[str] | None, typer.Option(metavar="ID", help="This case instead; may be repeated.")] = None,
    metric: Annotated[str | None, typer.Option(metavar="ID", help="Only this metric, and what it needs.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a few cases at once and show the prompts and replies. Nothing is stored or reused."""
    from evalstack.cli.views.audit import show_tried
    from evalstack.services.authoring import try_cases as service

    with redirect_stdout(sys.stderr):
        tried = service.try_cases(spec, cases, case or [], metric)
    print_json({"cases": tried}) if as_json else show_tried(tried)
    if any(step["status"] == "error" for each in tried for step in each["steps"]):
        raise typer.Exit(INCOMPLETE)
