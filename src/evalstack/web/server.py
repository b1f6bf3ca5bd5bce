"""Serving the app on a port."""

import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

import uvicorn

from evalstack.core.errors import invalid
from evalstack.services.browsing.open_store import address_of
from evalstack.web.app import create_app
from evalstack.web.guard import Guard


def serve(store: str | None, host: str, port: int, names: Sequence[str], on_ready: Callable[[str, str], None]) -> None:
    """Serve the app until interrupted. `on_ready` is given its address, and that with the edit token."""
    guard = Guard(host, os.environ.get("EVALSTACK_UI_TOKEN") or None, names)
    app = create_app(address_of(store), guard)
    listener = _listen(host, port)
    host_in_url = f"[{host}]" if listener.family == socket.AF_INET6 else host
    url = f"http://{host_in_url}:{listener.getsockname()[1]}"
    on_ready(url, f"{url}/?token={guard.edit_token}")
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=1)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        what = f"The app cannot listen here: {error.strerror}."
        raise invalid(f"{host}:{port}", what, "Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
