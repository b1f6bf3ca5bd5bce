"""Imported labels in the terminal."""

from typing import Any

from evalstack.cli.terminal import heading, print_table, say
from evalstack.core import wording
from evalstack.core.wording import count


def show_import(imported: dict[str, Any]) -> None:
    by = f" by {', '.join(imported['raters'])}" if imported["raters"] else ""
    say(
        f"Added {count(imported['added'], 'label')}{by}; {imported['known']:,} known already, "
        f"{count(imported['blank'], 'row')} left open."
    )
    for judge in imported["judges"]:
        if judge["agreement"]:
            heading(f"Agreement of {judge['version']} with people")
            rows = [
                (wording.moment(p["at"]), p["source"], f"{p['n']:,}", f"{p['accuracy']:.0%}")
                for p in judge["agreement"][-8:]
            ]
            print_table("When", "From", ">Labels", ">Agreement", rows=rows)
        if judge["drift"]:
            say(f"Drift: {judge['drift']}.", "red")
