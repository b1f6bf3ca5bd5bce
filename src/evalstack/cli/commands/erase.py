"""The command that removes one person from the store."""

import sys
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import print_json
from evalstack.core.errors import invalid

commands = typer.Typer()


@commands.command()
def erase(
    where: Annotated[
        str | None, typer.Option(metavar="EXPRESSION", help="A condition, as in `when`, that holds for her cases.")
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(help="Her address or name, in any letter case. It may be repeated.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove, for good, one person's text from every run. It shows what would go, and asks first.

    Figures and other people's records stay, and the seals still verify."""
    from evalstack.cli.views.erasure import show_outcome, show_plan
    from evalstack.services.store import erase as service

    def agree(planned: service.Erasure) -> bool:
        if yes:
            return True
        show_plan(planned, errors=True)
        if not sys.stdin.isatty():
            raise invalid("erase", "There is no terminal on which to ask, so nothing was erased.", "Add --yes.")
        return typer.confirm("Erase it for good?", err=True)

    erasure = service.erase(store, where, text or [], None if dry_run else agree)
    if as_json:
        print_json(erasure.model_dump(mode="json"))
    else:
        (show_plan if dry_run else show_outcome)(erasure)
