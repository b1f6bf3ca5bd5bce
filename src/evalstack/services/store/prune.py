"""`prune`: blanking the text of old runs."""

from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

from evalstack.registry import pruning
from evalstack.registry.connection.store import Store
from evalstack.registry.types import now


@dataclass(frozen=True)
class Pruned:
    """How many records lost their text. A dry run counts only the runs, and the labelled outputs that would go."""

    runs: int
    outputs: int | None = None
    scores: int | None = None
    calls: int | None = None
    cases: int | None = None
    images: int | None = None  # which are removed
    labelled: int | None = None
    labelled_kept: int | None = None  # outputs of pruned runs that people have labelled

    def counts(self) -> dict[str, int]:
        """What was counted, by kind."""
        return {kind: count for kind, count in vars(self).items() if count is not None}


def prune(
    store_url: str | None, older_than: timedelta, *, dry_run: bool = False, with_labelled: bool = False
) -> Pruned:
    """Blank, for good, the text that came from cases in the runs older than this.

    What people have labelled stays, unless `with_labelled` is set.
    """
    with closing(Store.read(store_url)) as store:
        return Pruned(**pruning.prune(store, now() - older_than, dry_run=dry_run, with_labelled=with_labelled))
