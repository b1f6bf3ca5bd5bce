"""`ui`: serving the web app."""

import sys
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import tell

commands = typer.Typer()


@commands.command()
def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8765,
    host: Annotated[str, typer.Option(help="Any but loopback needs the variable EVALSTACK_UI_TOKEN.")] = "127.0.0.1",
    names: Annotated[
        list[str] | None, typer.Option("--name", help="A further host name by which it is reached.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve the web app, to write and run specs, read runs, compare and review."""
    from evalstack.web.server import serve

    def announce(url: str, edit_url: str) -> None:
        text = f"evalstack is at {edit_url}\nWhoever has that address can edit and run specs. Ctrl-C stops the app."
        tell({"url": url, "edit_url": edit_url}, text, as_json)
        sys.stdout.flush()

    serve(store, host, port, names or (), announce)
