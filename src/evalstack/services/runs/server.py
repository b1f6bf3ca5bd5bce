"""`server status` and `server stop`: the private Prefect server, which runs start by themselves."""

from dataclasses import dataclass

from evalstack.flows.local_server import LocalServer, all_servers


@dataclass(frozen=True)
class ServerStatus:
    """Whether the server is running and, if so, how to open Prefect's UI on it."""

    running: bool
    url: str | None = None
    login: str | None = None


def server_status() -> ServerStatus:
    """Look for the server, without starting it."""
    address = LocalServer().address()
    return ServerStatus(True, address.url, address.auth) if address else ServerStatus(False)


def stop_servers() -> bool:
    """Stop each of this user's private servers, and say whether any was running."""
    were_running = [server.stop() for server in all_servers()]
    return any(were_running)
