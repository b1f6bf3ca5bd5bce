"""`server stop` and `server status`: the private Prefect server."""

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import tell

commands = typer.Typer()
server = typer.Typer(help="The private Prefect server, which runs start by themselves.", no_args_is_help=True)
commands.add_typer(server, name="server")


@server.command()
def stop(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Stop it and the launchers now. Left alone, they exit after ten idle minutes."""
    from evalstack.services.runs.server import stop_servers

    stopped = stop_servers()
    tell({"stopped": stopped}, "Stopped." if stopped else "It was not running.", as_json)


@server.command()
def status(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Say whether it is running, and how to open Prefect's UI on it."""
    from evalstack.services.runs.server import server_status

    found = server_status()
    if found.running:
        tell(found, f"Prefect's UI is at {found.url}; log in with {found.login}", as_json)
    else:
        tell(found, "It is not running. The next run starts it.", as_json)
