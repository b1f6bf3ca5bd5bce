"""Which Prefect API a run uses: the one that Prefect's own settings name, or else the private local server."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self
from uuid import UUID

from evalstack.core.disk.files import replacing
from evalstack.core.errors import invalid
from evalstack.core.process.startup import heavy_import
from evalstack.core.secrecy import secrets
from evalstack.flows.local_server import SILENT, Address, LocalServer

# Prefect's log level does not reach this logger of its own, which warns whenever a process ends with events to send.
logging.getLogger("EventsWorker").setLevel(logging.ERROR)

_is_preloaded = False


class PrefectApi:
    """The Prefect API that runs report to. While this is entered, the private server is kept alive if it is used."""

    def __init__(self, *, verbose: bool = False) -> None:
        self.verbose, self.local = verbose, LocalServer()
        self.users_api: str | None = None
        self._address: Address | None = None

    def __enter__(self) -> Self:
        if not _may_be_configured():
            self.local.join()  # it starts while we read the data and import Prefect
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.local.leave()

    def connect(self, *, private: bool = True) -> dict[str, Any]:
        """Import Prefect, and return the settings under which flows run."""
        import_prefect()
        import prefect.context
        from prefect.settings import get_current_settings

        if _is_preloaded and _may_have_settings():
            prefect.context.refresh_global_settings_context()
        logging.getLogger(prefect.__name__).setLevel(logging.INFO if self.verbose else logging.CRITICAL + 1)
        # This one ignores its level, and prints each event that a dead server did not take.
        logging.getLogger("prefect._internal.concurrency").disabled = not self.verbose
        settings: dict[str, Any] = {"PREFECT_LOGGING_TO_API_ENABLED": False}
        if url := get_current_settings().api.url:
            secrets.remember_url(url)
            self.users_api = secrets.without_credentials(url)
            self._check_reachable()
            return settings
        if not private:
            raise invalid(
                "PREFECT_API_URL",
                "Prefect's settings name no server.",
                "Set it, or run the flows here with `evalstack serve`.",
            )
        address = self._address = self.local.ready()
        for name in ("NO_PROXY", "no_proxy"):
            exempt = os.environ.get(name) or os.environ.get(name.swapcase()) or ""
            os.environ[name] = exempt if "127.0.0.1" in exempt or exempt == "*" else f"{exempt},127.0.0.1".lstrip(",")
        return settings | {
            "PREFECT_API_URL": f"{address.url}/api",
            "PREFECT_API_AUTH_STRING": address.auth,
            "PREFECT_API_KEY": None,
            "PREFECT_API_SSL_CERT_FILE": str(self._one_certificate()),
            "PREFECT_CLIENT_CSRF_SUPPORT_ENABLED": False,
            "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": False,
        }

    def has_lost_its_server(self) -> bool:
        """Whether the private server that `connect` found has died since."""
        return self._address is not None and self.local.address() != self._address

    def _one_certificate(self) -> Path:
        """The private server speaks plain HTTP, yet each of a run's four clients would load all authorities' keys."""
        file, end = self.local.folder / "unused-certificate.pem", b"-----END CERTIFICATE-----"
        if not file.exists():
            import certifi

            with replacing(file) as draft:
                draft.write(Path(certifi.where()).read_bytes().partition(end)[0] + end + b"\n")
        return file

    def _check_reachable(self) -> None:
        from prefect.client.orchestration import get_client

        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                what = f"Prefect's settings name this API, but it does not answer ({secrets.scrub(str(error))})."
                raise invalid(self.users_api or "", what, "Start it, or unset PREFECT_API_URL to use a private one.")


def import_prefect() -> None:
    """Import what a flow needs, without telemetry and without a change to the program's logging."""
    for name, value in SILENT.items():
        os.environ.setdefault(name, value)
    with heavy_import(), _logging_kept():
        import prefect.flow_engine
        import prefect.task_engine  # noqa: F401


def preload_prefect() -> None:
    """Import Prefect in a launcher. The user's profile may hold a key, so only the forks read it."""
    global _is_preloaded
    _is_preloaded = True
    os.environ["PREFECT_PROFILES_PATH"] = str(Path("no-profiles.toml").absolute())
    import_prefect()


def _may_have_settings() -> bool:
    """Whether this process may have settings that its launcher did not see. Reading them all takes a while."""
    has_variables = any(name.startswith("PREFECT_API_") for name in os.environ)
    return has_variables or _profiles().exists() or _may_be_configured()


def _profiles() -> Path:
    return Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser() / "profiles.toml"


@contextmanager
def _logging_kept() -> Iterator[None]:
    """Prefect's import closes every log handler and takes over the root logger, which are the calling program's."""
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    to_be_closed: list[object] = logging._handlerList  # type: ignore[attr-defined]  # there is no public way to it
    hidden, to_be_closed[:] = list(to_be_closed), []
    try:
        yield
    finally:
        to_be_closed[:0] = hidden
        for console in root.handlers if not handlers else ():
            logging.getLogger("prefect").addHandler(console)
        root.handlers[:] = handlers
        root.setLevel(level)


@contextmanager
def applied(settings: dict[str, Any]) -> Iterator[None]:
    """Apply Prefect settings in this thread only, so that a program around us keeps its own."""
    import prefect.settings
    from prefect.context import SettingsContext, get_settings_context

    context = get_settings_context()
    changed = context.settings  # Prefect's `temporary_settings` would read all of its settings anew, for 0.1 s
    for name, value in settings.items():
        changed = _copy_with(changed, getattr(prefect.settings, name).accessor.split("."), value)
    with SettingsContext(profile=context.profile, settings=changed):
        yield


def _copy_with(settings: Any, path: list[str], value: object) -> Any:
    from pydantic import TypeAdapter

    name, *rest = path
    if rest:
        return settings.model_copy(update={name: _copy_with(getattr(settings, name), rest, value)})
    kind = type(settings).model_fields[name].annotation
    return settings.model_copy(update={name: TypeAdapter(kind).validate_python(value)})


def mark_crashed(flow_runs: Iterable[str]) -> None:
    """Tell Prefect that these flow runs were killed, since it would show them as running for ever."""
    from prefect.client.orchestration import get_client
    from prefect.states import Crashed

    for flow_run in flow_runs:
        with suppress(Exception), get_client(sync_client=True) as client:  # it may have run on another server
            if not (state := client.read_flow_run(UUID(flow_run)).state) or not state.is_final():
                client.set_flow_run_state(flow_run, Crashed(message="Its process was killed."), force=True)


def send_remaining_events(seconds: float) -> None:
    """Wait up to `seconds` for the last task states to be sent. They travel as events, from a thread of Prefect's."""
    from prefect.events.worker import EventsWorker

    with suppress(Exception):
        EventsWorker.drain_all(timeout=seconds)


def _may_be_configured() -> bool:
    """Cheap, and only ever too careful: Prefect's own settings decide, once it is imported."""
    if os.environ.get("PREFECT_API_URL") or os.environ.get("PREFECT_PROFILES_PATH") or Path("prefect.toml").exists():
        return True
    for file, mark in (
        (_profiles(), b"PREFECT_API_URL"),
        (Path(".env"), b"PREFECT_"),
        (Path("pyproject.toml"), b"tool.prefect"),
    ):
        with suppress(OSError):
            if mark in file.read_bytes():
                return True
    return False


def notify_by_block(name: str, subject: str, text: str) -> None:
    """Send a message through one of the user's notification blocks."""
    from prefect.blocks.core import Block

    block: Any = Block.load(name)
    block.notify(text, subject=subject)
