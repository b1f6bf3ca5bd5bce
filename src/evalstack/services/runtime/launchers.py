"""What the launcher of commands does ahead of them, and when it is started."""

import os
from importlib import import_module
from pkgutil import walk_packages

from evalstack.launcher import control
from evalstack.launcher.identity import Identity

_ROOMS = (
    *("core", "stats", "tasks.metrics", "tasks.lexical", "tasks.targets", "specs", "reports", "engine"),
    *("services.runs", "services.runtime", "services.authoring", "services.judges", "services.failures"),
)
# What a run imports only as it goes. None of them starts a thread.
_LATE_IMPORTS = (
    "anyio._backends._asyncio",
    "cloudpickle",
    "encodings.idna",
    "encodings.utf_8_sig",
    "evalstack.flows.flow_thread",
    "httpcore",
    "multiprocessing.popen_fork",
    "numpy.ma",
    "numpy.random",
    "prefect.utilities.visualization",
    "psutil",
    "rapidfuzz.distance",
    "regex",
    "rich.table",
    "sqlalchemy.dialects.sqlite",
    "sqlite3",
)


def start(identity: Identity) -> None:
    """Start the launchers of commands and of LiteLLM, unless they are there."""
    from evalstack.models.calls.litellm_client import start_litellm_launcher
    from evalstack.models.local.loading import has_loaded_any

    control.start(identity, with_extras=has_loaded_any())
    start_litellm_launcher()


def preload() -> None:
    """Import and build all that is the same for every run."""
    os.environ["JE_ARROW_MALLOC_CONF"] = "background_thread:false"  # should anything import Arrow
    from evalstack.flows.prefect_api import preload_prefect
    from evalstack.stats import bootstrap

    preload_prefect()
    for room in _ROOMS:
        import_package(f"evalstack.{room}")
    for module in _LATE_IMPORTS:
        import_module(module)
    bootstrap.weights(bootstrap.BUCKETS)
    _build_models()


def preload_local_models() -> None:
    """Import PyTorch and the libraries that run local models. No model is loaded."""
    from evalstack.models.local.loading import preload_libraries

    os.environ["JE_ARROW_MALLOC_CONF"] = "background_thread:false"
    preload_libraries()


def import_package(name: str) -> None:
    """Import every module of a package."""
    for module in walk_packages(import_module(name).__path__, f"{name}."):
        import_module(module.name)


def _build_models() -> None:
    """Many Pydantic models, ours and Prefect's, put off building their validators until their first use."""
    from pydantic import BaseModel

    waiting = BaseModel.__subclasses__()
    while waiting:
        waiting += (model := waiting.pop()).__subclasses__()
        if model.__module__.startswith(("evalstack.", "prefect.client.schemas", "prefect.events", "prefect.context")):
            model.model_rebuild(raise_errors=False)
