"""An earlier run's stored outputs, scored with the metrics of today."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from evalstack.core.cases import Fields, has_content
from evalstack.core.errors import Halt, invalid
from evalstack.core.overlay import with_output
from evalstack.engine.compiler.derived_stacks import stack_on_outputs
from evalstack.engine.compiler.own_fields import PRODUCED, awaited_columns
from evalstack.engine.evaluation import RunSettings
from evalstack.registry.connection.store import Store
from evalstack.registry.records import (
    StoredRun,
    StoredStep,
    target_steps,
)
from evalstack.registry.run_data import cases, results, runs
from evalstack.registry.seals.verification import check_run
from evalstack.reports.alterations import refuse_altered
from evalstack.reports.comparisons import comparison
from evalstack.reports.comparisons.comparison import Selection
from evalstack.reports.report import Comparison
from evalstack.services.runtime.runner import Runner
from evalstack.specs.documents.sources import SpecSource
from evalstack.specs.loader import Stack, load

_ROWS = 2000


def compare_rescored(
    runner: Runner, before: Selection, after: Selection, spec: SpecSource | Path | None = None
) -> Comparison:
    """Compare two runs after scoring the first one's outputs with every metric that the second has changed."""
    changed = [(a, b) for a, b in comparison.pairs_of(before, after) if a.version != b.version]
    if not changed:
        return comparison.compare_runs(before, after)
    stack = load(spec or Path(after.run.spec_path))  # the store has the judge, but not its key
    current = {wired.metric.lineage.own.hash for wired in stack.metrics}
    if gone := sorted({b.step.label for _, b in changed if b.version not in current}):
        what = f"This spec no longer has {', '.join(gone)}, with which run {after.run.id} was scored."
        raise invalid(
            str(stack.path), what, "Name the spec as it was with --spec, or run it again and compare with that run."
        )
    return comparison.compare_runs(before, after, rescore(runner, before, stack, {b.version for _, b in changed}))


def rescore(runner: Runner, earlier: Selection, stack: Stack, versions: set[str]) -> dict[str, Selection]:
    """Score a stored run's outputs with these versions of metrics, and return the new run of each target.

    A metric that compares two targets is left out.
    """
    metrics = [w for w in stack.metrics if w.metric.lineage.own.hash in versions and not w.sources("output")]
    if metrics:
        refuse_altered(earlier.run, check_run(earlier.store, earlier.run.number).faults, "scored again")
    rescored, calls = {}, target_steps(runs.steps_of(earlier.store, earlier.run.number))
    for target in earlier.targets if metrics else ():
        again = stack_on_outputs(stack, metrics, target, _outputs(earlier.store, earlier.run, calls.get(target)))
        if target in calls:
            given = {stored for _, stored in calls[target].settings.inputs.values()}
            awaited = {wired.id: awaited_columns(wired, target, given, stack) for wired in again.metrics}
            again = replace(again, awaited_columns=awaited)
        report = runner.execute(again, RunSettings(kind="rescore"))
        if report.stopped:
            raise Halt(report.stopped)
        rescored[target] = Selection(earlier.store, runs.find(earlier.store, report.run))
    return rescored


def _outputs(store: Store, run: StoredRun, calling: StoredStep | None) -> Iterator[tuple[Fields, str | None]]:
    if run.pruned_at:
        raise invalid(run.id, "This run's outputs were pruned, so they cannot be scored again.")
    clusters = {row.position: row.cluster for row in cases.groupings(store, run.number) if row.cluster}
    for start in range(0, run.cases, _ROWS):
        stored = cases.load(store, run.number, range(start, start + _ROWS))
        found = {case.position: case.fields for case in stored if has_content(case.fields)}
        if calling is None:
            yield from ((fields, clusters.get(position)) for position, fields in found.items())
            continue
        for (position, trial), output in results.outputs_in(store, calling.id, range(start, start + _ROWS)).items():
            if output.error is None and position in found:
                answered = with_output(found[position], output.fields, trial)
                yield answered | {PRODUCED: sorted(output.fields)}, clusters.get(position)
