"""Commands that look after the store."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from evalstack.cli.options import JsonOption, StoreOption
from evalstack.cli.terminal import tell
from evalstack.core import wording
from evalstack.core.errors import invalid

if TYPE_CHECKING:
    from evalstack.services.store.prune import Pruned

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
    pruned = service.prune(store, age, dry_run=dry_run, with_labelled=with_labelled)
    tell(pruned.counts(), " ".join(_sentences(pruned, dry_run)), as_json)


def _sentences(pruned: "Pruned", is_dry_run: bool) -> Iterator[str]:
    blanked = {
        "runs": pruned.runs,
        "outputs": pruned.outputs,
        "scores": pruned.scores,
        "calls": pruned.calls,
        "cases": pruned.cases,
        "labelled outputs": pruned.labelled,
    }
    listed = ", ".join(f"{n:,} {kind}" for kind, n in blanked.items() if n is not None)
    yield f"{'Would blank' if is_dry_run else 'Blanked'} the text of {listed}."
    if pruned.images:
        yield f"Removed {wording.count(pruned.images, 'image')}."
    if pruned.labelled_kept:
        yield f"Kept {wording.count(pruned.labelled_kept, 'labelled output')}; --with-labelled blanks those too."
