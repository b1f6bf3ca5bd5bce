"""`ui`: serving the web app."""

import os
import socket
import sys
from contextlib import suppress
from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import tell
from evalstack.core.errors import invalid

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
    """Serve the web app, to read runs, audit scores, compare and review."""
    import uvicorn

    from evalstack.registry.location import store_url
    from evalstack.web.app import create_app
    from evalstack.web.guard import Guard

    app = create_app(store_url(store), Guard(host, os.environ.get("EVALSTACK_UI_TOKEN") or None, names or ()))
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise invalid(
            f"{host}:{port}", f"The app cannot listen here: {error.strerror}.", "Choose another --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    tell({"url": url}, f"evalstack is at {url}. Ctrl-C stops it.", as_json)
    sys.stdout.flush()
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=1)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
