"""Where runs are carried out: the store, the Prefect API and the workers. It imports nothing heavy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalstack.core.progress import StepProgress


@dataclass(frozen=True)
class Started:
    """A run that has begun, as those who show its progress are told of it."""

    run: str
    progress: Callable[[], list["StepProgress"]]
    prefect_api: str | None  # None for the private server


@dataclass(frozen=True)
class Environment:
    store: str | None = None  # by default EVALSTACK_STORE, or else the nearest .evalstack/
    dask: str | None = None  # `dask` for a local cluster, or a scheduler's address
    verbose: bool = False
    on_start: Callable[[Started], None] | None = None
