"""Where runs are carried out: the store, the Prefect API and the workers. It imports nothing heavy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalstack.registry.connection.location import store_url

if TYPE_CHECKING:
    from evalstack.core.results.progress import StepProgress


@dataclass(frozen=True)
class Started:
    """A run that has begun, as those who show its progress are told of it."""

    run: str
    progress: Callable[[], list["StepProgress"]]
    prefect_api: str | None  # None for the private server


@dataclass(frozen=True)
class Environment:
    """Where runs are stored and computed, and who is told when one starts."""

    store: str | None = None  # by default EVALSTACK_STORE, or else the nearest .evalstack/
    dask: str | None = None  # `dask` for a local cluster, or a scheduler's address
    verbose: bool = False
    on_start: Callable[[Started], None] | None = None

    @property
    def store_url(self) -> str:
        """The store's full address, which names the same store after a change of folder."""
        return store_url(self.store)
