"""`server status` and `server stop`: the private Prefect server, which runs start by themselves."""

from dataclasses import dataclass

from evalstack.flows.local_server import LocalServer, all_servers
from evalstack.launcher import control


@dataclass(frozen=True)
class ServerStatus:
    """Whether the server is running and, if so, how to open Prefect's UI on it."""

    running: bool
    url: str | None = None
    login: str | None = None
    launchers: int = 0  # that are ready


def server_status() -> ServerStatus:
    """Look for the server, without starting it."""
    address, launchers = LocalServer().address(), control.count_ready()
    if address:
        return ServerStatus(True, address.url, address.auth, launchers)
    return ServerStatus(False, launchers=launchers)


def stop_servers() -> bool:
    """Stop each of this user's private servers and launchers, and say whether any was running."""
    were_running = [control.stop_all(), *(server.stop() for server in all_servers())]
    return any(were_running)
