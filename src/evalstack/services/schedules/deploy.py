"""`serve` and `deploy`: handing recurring flows to Prefect, to be run here or by a pool's workers."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from evalstack.flows.placement import Placement
from evalstack.flows.prefect_api import PrefectApi
from evalstack.registry.connection.location import shared_store_url
from evalstack.registry.connection.store import Store
from evalstack.specs.loader import read_settings
from evalstack.specs.schedules import CheckedFlow, read_flows

__all__ = ["Placement", "Serving", "Upcoming", "check_flows", "deploy", "serve"]


@dataclass(frozen=True)
class Upcoming:
    """The next times at which a flow runs."""

    flow: str
    next: list[datetime]


@dataclass(frozen=True)
class Serving:
    """Flows that are being served, and where."""

    flows: list[Upcoming]
    prefect_api: str | None  # None for the private server


def check_flows(paths: list[Path]) -> list[CheckedFlow]:
    """Read flows and check their specs. The data is not read: it may lie only where the runs will be."""
    return [CheckedFlow(flow, read_settings(flow.spec_path).name) for flow in read_flows(paths)]


def serve(
    flows: Sequence[CheckedFlow], store_url: str | None, on_ready: Callable[[Serving], None], *, verbose: bool = False
) -> None:
    """Run flows on their schedules, in this process's children, until it is interrupted."""
    with closing(Store.open(store_url)) as store:
        url = store.url
    with PrefectApi(verbose=verbose) as prefect, suppress(KeyboardInterrupt):
        prefect.connect()
        from evalstack.flows import deployments  # only now, since `connect` prepares Prefect's import

        deployments.serve(flows, url, prefect, ready=lambda: on_ready(Serving(_upcoming(flows), prefect.users_api)))


def deploy(paths: list[Path], store_url: str | None, placement: Placement) -> list[Upcoming]:
    """Register flows on a work pool of the Prefect server that Prefect's own settings name."""
    url = shared_store_url(store_url, "A pool's workers")
    flows, prefect = check_flows(paths), PrefectApi()
    prefect.connect(private=False)
    from evalstack.flows import deployments  # only now, since `connect` prepares Prefect's import

    deployments.deploy(flows, url, prefect, placement)
    return _upcoming(flows)


def _upcoming(flows: Sequence[CheckedFlow]) -> list[Upcoming]:
    return [Upcoming(flow.name, flow.schedule.next_times()) for flow, _ in flows]
