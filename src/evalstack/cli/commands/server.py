"""`server stop` and `server status`: the private Prefect server."""

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import print_json, say, tell

commands = typer.Typer()
server = typer.Typer(help="The private Prefect server, which runs start by themselves.", no_args_is_help=True)
commands.add_typer(server, name="server")


@server.command()
def stop(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Stop it now. Left alone, it exits after ten idle minutes."""
    from evalstack.flows.local_server import all_servers

    stopped = sum(local.stop() for local in all_servers()) > 0
    tell({"stopped": stopped}, "Stopped." if stopped else "It was not running.", as_json)


@server.command()
def status(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Say whether it is running, and how to open Prefect's UI on it."""
    from evalstack.flows.local_server import LocalServer

    address = LocalServer().address()
    if as_json:
        print_json({"running": bool(address), "url": address and address.url, "login": address and address.auth})
    elif address:
        say(f"Prefect's UI is at {address.url}; log in with {address.auth}")
    else:
        say("It is not running. The next run starts it.")
