"""LLM evaluation stacks in YAML, run as Prefect flows, with the lineage of every score in SQL."""

from evalstack.core.release import VERSION

TYPE_CHECKING = False  # importing `typing` would slow the start of every command
if TYPE_CHECKING:
    from typing import Any

    from evalstack.api import (
        EvalstackError,
        InvalidInput,
        Metric,
        Result,
        Run,
        Score,
        Skip,
        audit,
        calibrate,
        compare,
        load_run,
        run,
        tune,
    )

__version__ = VERSION
__all__ = [
    "EvalstackError",
    "InvalidInput",
    "Metric",
    "Result",
    "Run",
    "Score",
    "Skip",
    "audit",
    "calibrate",
    "compare",
    "load_run",
    "run",
    "tune",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> "Any":
    """Imported on first use, so that the command line pays only for what a command needs."""
    if name not in __all__:
        raise AttributeError(f"module 'evalstack' has no attribute '{name}'")
    from evalstack import api

    return getattr(api, name)
