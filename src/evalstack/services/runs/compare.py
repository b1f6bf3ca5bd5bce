"""`compare`: two runs, or the two targets of one, case by case."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from evalstack.registry.connection.store import Store
from evalstack.reports.comparisons.comparison import compare_runs, selections
from evalstack.reports.report import Comparison
from evalstack.services.runtime.environment import Environment

if TYPE_CHECKING:
    from evalstack.specs.documents.sources import SpecSource


def compare(
    environment: Environment,
    first: str,
    second: str | None,
    *,
    rescore: bool = False,
    spec: "SpecSource | Path | None" = None,
) -> Comparison:
    """Compare two sides, each named as `RUN` or `RUN:TARGET`.

    With `rescore`, the first side's outputs are judged again wherever the second has another judge. That judge is
    read from `spec`, or else from the file that the second run was made from.
    """
    with closing(Store.read(environment.store)) as store:
        before, after = selections(store, first, second)
        if not rescore:
            return compare_runs(before, after)
        from evalstack.services.runtime.runner import Runner

        with Runner(environment) as runner:
            from evalstack.services.runs.rescore import compare_rescored

            return compare_rescored(runner, before, after, spec)
