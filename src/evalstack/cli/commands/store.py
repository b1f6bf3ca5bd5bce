"""Commands that look after the store."""

from typing import Annotated

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import tell
from evalstack.core import wording
from evalstack.core.errors import invalid

commands = typer.Typer()


@commands.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 90d.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the runs.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Blank, for good, the text that came from cases in old runs, and remove their images.

    Values, versions and prompt templates stay."""
    from evalstack.core.durations import duration
    from evalstack.services.store import prune as service

    try:
        age = duration(older_than)
    except ValueError as error:
        raise invalid("--older-than", str(error)) from None
    counts = service.prune(store, age, dry_run=dry_run).counts()
    listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if kind != "images")
    removed = f" Removed {wording.count(counts['images'], 'image')}." if counts.get("images") else ""
    tell(counts, f"{'Would blank' if dry_run else 'Blanked'} the text of {listed}.{removed}", as_json)
