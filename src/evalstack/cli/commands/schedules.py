"""`serve` and `deploy`: running evaluations on a schedule."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, StoreOption, VerboseOption

commands = typer.Typer()


FlowsArgument = Annotated[
    list[Path], typer.Argument(metavar="FLOW...", help="Files of recurring flows, or a folder of them.")
]


@commands.command()
def serve(
    flows: FlowsArgument, verbose: VerboseOption = False, store: StoreOption = None, as_json: JsonOption = False
) -> None:
    """Run recurring flows here, as Prefect deployments, until interrupted."""
    from evalstack.cli.views.schedules import show_serving
    from evalstack.services.schedules import deploy as service

    with redirect_stdout(sys.stderr):
        checked = service.check_flows(flows)
    service.serve(checked, store, lambda serving: show_serving(serving, as_json), verbose=verbose)


@commands.command()
def deploy(
    flows: FlowsArgument,
    pool: Annotated[
        str, typer.Option(help="A work pool of the Prefect server that Prefect's settings name.")
    ] = "evalstack",
    workspace: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The workspace on the workers, or within --git. By default, as here."),
    ] = None,
    git: Annotated[str | None, typer.Option(metavar="URL", help="A repository that each run clones.")] = None,
    branch: Annotated[str | None, typer.Option(help="Of --git.")] = None,
    image: Annotated[str | None, typer.Option(help="For a Docker or Kubernetes pool.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Register recurring flows on a work pool. Workers take the store's credentials from their own EVALSTACK_STORE."""
    from evalstack.cli.views.schedules import show_upcoming
    from evalstack.services.schedules import deploy as service

    placement = service.Placement(pool, workspace, git, branch, image)
    with redirect_stdout(sys.stderr):
        upcoming = service.deploy(flows, store, placement)
    show_upcoming(upcoming, as_json)
