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
    with_labelled: Annotated[
        bool, typer.Option("--with-labelled", help="Also blank labelled outputs, which can then calibrate no judge.")
    ] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Blank, for good, the text that came from cases in old runs, and remove their images.

    Values, versions, prompt templates and the outputs that people have labelled stay."""
    from evalstack.core.durations import duration
    from evalstack.services.store import prune as service

    try:
        age = duration(older_than)
    except ValueError as error:
        raise invalid("--older-than", str(error)) from None
    counts = service.prune(store, age, dry_run=dry_run, with_labelled=with_labelled).counts()
    named = {"labelled outputs" if kind == "labelled" else kind: count for kind, count in counts.items()}
    listed = ", ".join(f"{count:,} {kind}" for kind, count in named.items() if kind not in ("images", "labelled_kept"))
    removed = f" Removed {wording.count(counts['images'], 'image')}." if counts.get("images") else ""
    labelled = counts.get("labelled_kept")
    kept = f" Kept {wording.count(labelled, 'labelled output')}; --with-labelled blanks those too." if labelled else ""
    tell(counts, f"{'Would blank' if dry_run else 'Blanked'} the text of {listed}.{removed}{kept}", as_json)
