"""A page as one file, to send to someone who has no access to the store."""

from evalstack.services.browsing.run_overview import load_overview
from evalstack.web import rendering


def run_page(store_url: str | None, run: str, worst_of_each: int | None = None) -> str:
    """The HTML of a run's page, with its styles within it."""
    shown = load_overview(store_url, run, worst_of_each)
    return rendering.standalone("results/run", shown=shown, run=shown.run, report=shown.report)
