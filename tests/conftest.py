import os
import shutil
import signal
import tempfile
from contextlib import nullcontext, suppress

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support import postgres  # noqa: E402
from support.engine import without_prefect  # noqa: E402
from support.provider import KEY, Provider  # noqa: E402
from support.workspace import Workspace  # noqa: E402

from evalstack.flows.local_server import SILENT, all_servers  # noqa: E402
from evalstack.launcher.control import stop_all  # noqa: E402

# In these folders runs go through a real Prefect server. In the others, the engine walks them by itself.
ON_PREFECT = ("tests", "flows", "cli", "targets")

settings.register_profile(
    "seeded", derandomize=True, max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """One local Prefect server for the session, and none of the developer's settings."""
    config.addinivalue_line("markers", "both_stores: run on SQLite and on PostgreSQL")
    config.addinivalue_line("markers", "on_prefect: runs go through a Prefect server, whatever the folder")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its children
    for name in list(os.environ):
        if name in ("CI", "EVALSTACK_STORE", "EVALSTACK_DEBUG") or name.startswith(
            ("PREFECT_", "OPENAI_", "ANTHROPIC_")
        ):
            del os.environ[name]
    home = tempfile.mkdtemp(prefix="evalstack-tests-")
    os.environ.update(SILENT, EVALSTACK_HOME=home, PREFECT_HOME=f"{home}/client", LOOPBACK_KEY=KEY)
    # Prefect's import closes the streams of all log handlers. After rouge-score's import, one of them is pytest's.
    import prefect.main  # noqa: F401


def pytest_unconfigure(config):
    stop_all()
    for server in all_servers():
        server.stop()
    shutil.rmtree(os.environ["EVALSTACK_HOME"], ignore_errors=True)


@pytest.fixture(scope="session")
def postgres_server():
    given = os.environ.get("EVALSTACK_TEST_POSTGRES")
    if not given and not postgres.is_installed():
        pytest.skip("PostgreSQL is not installed")
    with nullcontext() if given else postgres.Cluster() as cluster:
        yield given or cluster.url


@pytest.fixture
def store_url(request, tmp_path):
    """SQLite, unless the test is marked `both_stores`."""
    if getattr(request, "param", None) == "postgresql":
        return postgres.new_database(request.getfixturevalue("postgres_server"))
    return f"sqlite:///{tmp_path}/store.db"


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_stores") and "store_url" in metafunc.fixturenames:
        metafunc.parametrize("store_url", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def ws(request, tmp_path, store_url, monkeypatch, capfd):
    if request.path.parent.name not in ON_PREFECT and not request.node.get_closest_marker("on_prefect"):
        without_prefect(monkeypatch)
    environment = dict(os.environ)
    monkeypatch.chdir(tmp_path)
    os.environ["EVALSTACK_STORE"] = store_url
    workspace = Workspace(tmp_path, store_url, capfd)
    yield workspace
    for process in workspace.processes:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    os.environ.clear()  # a workspace's .env has been loaded into it
    os.environ.update(environment)


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
        server.shutdown()
