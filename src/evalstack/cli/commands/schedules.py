"""`serve` and `deploy`: running evaluations on a schedule."""

import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from evalstack.cli.options import JsonOption, StoreOption, VerboseOption
from evalstack.cli.terminal import say, tell
from evalstack.registry.store import Store

commands = typer.Typer()


FlowsArgument = Annotated[
    list[Path], typer.Argument(metavar="FLOW...", help="Files of recurring flows, or a folder of them.")
]


@commands.command()
def serve(
    flows: FlowsArgument, verbose: VerboseOption = False, store: StoreOption = None, as_json: JsonOption = False
) -> None:
    """Run recurring flows here, as Prefect deployments, until interrupted."""
    from evalstack.flows.prefect_api import PrefectApi

    checked, store_url = _checked(flows), Store.open(store).url
    with PrefectApi(verbose=verbose) as prefect, suppress(KeyboardInterrupt):
        prefect.connect()
        from evalstack.flows import deployments

        def ready() -> None:
            _show_times([deployments.upcoming(flow) for flow, _ in checked], as_json)
            where = (
                f"the Prefect API at {prefect.users_api}"
                if prefect.users_api
                else "the private server (`evalstack server status`)"
            )
            say(f"Serving on {where}. Ctrl-C pauses the schedules.", "dim", errors=True)

        deployments.serve(checked, store_url, prefect, ready)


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
    from evalstack.flows.prefect_api import PrefectApi
    from evalstack.registry.location import shared_store_url

    store_url = shared_store_url(store, "A pool's workers")
    checked, prefect = _checked(flows), PrefectApi()
    prefect.connect(private=False)
    from evalstack.flows import deployments

    deployments.deploy(checked, store_url, prefect, deployments.Placement(pool, workspace, git, branch, image))
    _show_times([deployments.upcoming(flow) for flow, _ in checked], as_json)


def _checked(paths: list[Path]) -> list[tuple[Any, str]]:
    """Each flow with its spec's name. The data is not read: it may lie only where the runs will be."""
    from evalstack.specs.loader import read_settings
    from evalstack.specs.schedules import read_flows

    with redirect_stdout(sys.stderr):
        return [(flow, read_settings(flow.spec_path).name) for flow in read_flows(paths)]


def _show_times(flows: list[dict[str, Any]], as_json: bool) -> None:
    def line(flow: dict[str, Any]) -> str:
        times = ", ".join(f"{moment:%a %Y-%m-%d %H:%M:%S}" for moment in flow["next"])
        return f"{flow['flow']} runs next at {times} {flow['next'][0]:%Z}"

    tell({"flows": flows}, "\n".join(map(line, flows)), as_json)
    sys.stdout.flush()
