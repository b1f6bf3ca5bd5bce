"""The private Prefect server itself. It runs in its own folder, and exits once nobody has used it for a while."""

import os
import socket
import sys
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

from evalstack.core.disk.files import locked
from evalstack.core.process.startup import heavy_import, own_this_process

# By itself, Prefect keeps every flow run for ever.
_FORGETTING = {
    "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
    "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": "P7D",
}
# What Prefect would do at each start, and a private server has no use for.
_LEFT_OUT = {
    # Each of these two imports every installed integration.
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",  # automations, which build the whole app a second time
}
_MIGRATED = "prefect.db-migrated"  # it is deleted with the database, whose folder belongs to one release of Prefect
_QUICK_RETRIES, _QUICK_WITHIN_SECONDS = 3, 10


class QuickRetries:
    """Tells a client to try again soon after a 503, where it would wait two seconds.

    Prefect answers so when two of its writes to SQLite collide, above all as its services start. If that goes on, the
    client is left to back off, so that it does not use up its attempts.
    """

    def __init__(self, app: Any) -> None:
        self._app = app
        self._refused_at: deque[float] = deque(maxlen=_QUICK_RETRIES)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_with_advice(message: dict[str, Any]) -> None:
            if message.get("status") == 503 and self._is_occasional():
                message["headers"] = [*message.get("headers", ()), (b"retry-after", b"0.15")]
            await send(message)

        await self._app(scope, receive, send_with_advice)

    def _is_occasional(self) -> bool:
        now = time.monotonic()
        recent = sum(now - earlier < _QUICK_WITHIN_SECONDS for earlier in self._refused_at)
        self._refused_at.append(now)
        return recent < _QUICK_RETRIES


def _exit_when_idle(server: Any, folder: Path, idle_seconds: float) -> None:
    while not server.started:
        time.sleep(0.05)
    try:
        (folder / _MIGRATED).touch()
        (folder / "ready").touch()
        own, used_at = (folder / "alive.lock").stat().st_ino, time.time()
        while (folder / "alive.lock").stat().st_ino == own:
            time.sleep(min(1.0, idle_seconds))
            with locked(folder / "start.lock", wait=False) as start:
                with locked(folder / "clients.lock", wait=False) as unused:
                    used_at = max(used_at, (folder / "clients.lock").stat().st_mtime) if unused else time.time()
                if start and time.time() - used_at > idle_seconds:
                    _shut_down(server)
    finally:  # its folder is gone, or has passed to another server
        _shut_down(server)


def _shut_down(server: Any) -> None:
    server.should_exit = True
    time.sleep(5)
    os._exit(0)


def main() -> None:
    """Serve on the socket whose descriptor is the first argument, until idle for the second argument's seconds."""
    listener = socket.socket(fileno=int(sys.argv[1]))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    os.environ["PREFECT_SERVER_UI_API_URL"] = "/api"
    os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = str(not Path(_MIGRATED).exists())
    os.environ.update(_FORGETTING | _LEFT_OUT)
    own_this_process()
    with heavy_import():
        import uvicorn
        from prefect.server.api.server import create_app

        app = QuickRetries(create_app())
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=2))
    threading.Thread(target=_exit_when_idle, args=(server, Path.cwd(), float(sys.argv[2])), daemon=True).start()
    server.run([listener])
    os._exit(0)


if __name__ == "__main__":
    main()
