"""The private Prefect server, as its clients see it.

Three file locks say all there is to know, and a kill releases them: `start` is held to start or end a server, `alive`
by the server itself, and `clients` is shared by every run that uses it.
"""

import fcntl
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from secrets import token_urlsafe
from typing import IO

from evalstack.core.disk.files import locked
from evalstack.core.errors import EvalstackError, invalid
from evalstack.core.process.home import home_folder, idle_seconds, is_ci
from evalstack.core.secrecy import secrets

SILENT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "PYTHONPATH", "LD_LIBRARY_PATH")
_MOST_HISTORY_BYTES = 256 * 2**20
_START_SECONDS = 180
_STOP_SECONDS = 10


@dataclass(frozen=True)
class Address:
    """Where a running server listens, with its password and its process."""

    port: int
    password: str
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def auth(self) -> str:
        return f"evalstack:{self.password}"


class LocalServer:
    """Finds, starts and stops the private server that all of a user's runs share."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(
            home_folder(), _prefect_release()
        )  # no release of Prefect meets another's database
        self._lease: IO[str] | None = None

    def join(self) -> Address:
        """Keep the server alive until `leave`, starting it if need be. Returns before it is ready."""
        idle = idle_seconds()
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(self.folder / "start.lock"):
                address = self.address()
                if address and (self.folder / "ready").exists() and not (self.folder / "prefect.db").exists():
                    self._end(address)
                    address = None
                address = address or self._spawn(idle)
                if not self._lease:
                    self._lease = (self.folder / "clients.lock").open("a")
                    fcntl.flock(self._lease, fcntl.LOCK_SH)
        except OSError as error:
            what = f"The local Prefect server cannot keep its state here: {error.strerror}."
            raise invalid(str(self.folder), what, "Set EVALSTACK_HOME to a folder that you can write to.") from None
        secrets.remember(address.password)
        return address

    def ready(self) -> Address:
        """Wait until the server answers.

        Its database holds only the history of flow runs, so one that stops it starting is replaced. One failure
        does not show that: the server that was found may have been just ending.
        """
        for attempt in range(3):
            if _answers(address := self.join()):
                return address
            with locked(self.folder / "start.lock"):
                if self.address() in (None, address):
                    self._end(self.address())
                    for file in self.folder.glob("prefect.db*") if attempt else ():
                        file.unlink()
        raise EvalstackError(f"The local Prefect server did not start. Its log is {self.folder / 'server.log'}.")

    def leave(self) -> None:
        """Stop keeping the server alive. In CI, the last to leave stops it."""
        if self._lease:
            os.utime(self._lease.fileno())  # idleness counts from here
            self._lease.close()
            self._lease = None
            if is_ci():
                self.stop(only_if_unused=True)

    def address(self) -> Address | None:
        """Where the server listens, or None where it is not running."""
        if not (self.folder / "server.json").exists():
            return None
        with locked(self.folder / "alive.lock", wait=False) as free:
            return None if free else Address(**json.loads((self.folder / "server.json").read_text()))

    def stop(self, *, only_if_unused: bool = False) -> bool:
        """End the server, and say whether there was one to end."""
        with locked(self.folder / "start.lock"), locked(self.folder / "clients.lock", wait=False) as unused:
            address = self.address() if unused or not only_if_unused else None
            self._end(address)
        return address is not None

    def _end(self, address: Address | None) -> None:
        if address is None:
            return
        for how in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + _STOP_SECONDS
            if self.address():
                with suppress(ProcessLookupError):
                    os.kill(address.pid, how)
            while self.address() and time.monotonic() < deadline:
                time.sleep(0.01)

    def _spawn(self, idle: float) -> Address:
        """The socket is bound here and handed over, so that early requests queue while the server imports."""
        password = token_urlsafe(18)
        for stale in ("alive.lock", "ready", "server.json"):  # a server that lost its files may still hold the lock
            (self.folder / stale).unlink(missing_ok=True)
        database = self.folder / "prefect.db"  # it holds no scores, only the history that Prefect's UI shows
        if not database.exists() or database.stat().st_size > _MOST_HISTORY_BYTES:
            for file in self.folder.glob("prefect.db*"):
                file.unlink()
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | SILENT
        environment |= {"PREFECT_HOME": str(self.folder), "PREFECT_SERVER_API_AUTH_STRING": f"evalstack:{password}"}
        with (
            socket.create_server(("127.0.0.1", 0), backlog=1024) as listener,
            locked(self.folder / "alive.lock") as alive,
            (self.folder / "server.log").open("w") as log,
        ):
            assert alive
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "evalstack.flows.local_server_process", str(listener.fileno()), str(idle)],
                pass_fds=[listener.fileno(), alive.fileno()],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            process.returncode = 0  # it is meant to outlive us, so Popen need not warn of that
            address = Address(listener.getsockname()[1], password, process.pid)
            (self.folder / "server.tmp").write_text(json.dumps(asdict(address)))
            (self.folder / "server.tmp").replace(self.folder / "server.json")
        return address


def all_servers() -> list[LocalServer]:
    """This user's private servers: there is one for each release of Prefect that has been used."""
    return [LocalServer(folder) for folder in sorted(Path(home_folder()).glob("prefect-*"))]


def _prefect_release() -> str:
    package = find_spec("prefect")
    assert package and package.origin
    installed = next(Path(package.origin).parent.parent.glob("prefect-*.dist-info"), None)
    return installed.name.removesuffix(".dist-info") if installed else "prefect-source"


def _answers(address: Address) -> bool:
    """Asks for something that takes the password and the database, which proves the server ours and whole.

    The server prepares its routes in order as it looks for one, and this is among the first.
    """
    headers = {"Authorization": f"Basic {b64encode(address.auth.encode()).decode()}"}
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        connection = http.client.HTTPConnection("127.0.0.1", address.port, timeout=_START_SECONDS)
        try:
            connection.request("POST", "/api/flows/count", headers=headers)
            status = connection.getresponse().status
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()
        if status != 503:
            return status == 200
        time.sleep(0.05)
    return False
