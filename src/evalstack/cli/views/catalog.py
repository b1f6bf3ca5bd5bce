"""The list of metrics, and one metric's manual, in the terminal."""

from evalstack.authoring.manual import MetricManual
from evalstack.cli.terminal import heading, print_table, say
from evalstack.services.authoring.catalog import Catalog


def show_catalog(catalog: Catalog) -> None:
    """Print a line for each metric, and the names of the ready judges."""
    rows = [(manual.layer, manual.name, manual.summary) for manual in catalog.metrics]
    print_table("Layer", "Metric", "What it tells", rows=rows)
    say(f"\nJudges for `use:`: {', '.join(catalog.judges)}")
    say("`evalstack metrics NAME` explains one metric.")


def show_manual(manual: MetricManual) -> None:
    """Print what a metric tells, what it reads and its options."""
    say(f"{manual.name} ({manual.layer})", "bold")
    say(f"{manual.description}\n\nIt reads {manual.reads}.")
    if manual.options:
        heading("Options")
        rows = [(option.name, option.takes, option.default, option.description) for option in manual.options]
        print_table("Option", "Takes", "Default", "Meaning", rows=rows)
