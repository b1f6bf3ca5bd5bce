"""A page as one file, to send to someone who has no access to the store."""

from contextlib import closing

from evalstack.registry.store import Store
from evalstack.web import rendering
from evalstack.web.results.run import run_context


def run_page(store_url: str | None, run: str) -> str:
    """The HTML of a run's page, with its styles within it."""
    with closing(Store.read(store_url)) as store:
        return rendering.standalone("results/run", **run_context(store, run))
