"""A run's scores, each beside the case that it is about."""

from collections.abc import Iterator

from evalstack.core.cases import Fields
from evalstack.core.overlay import with_output
from evalstack.registry.connection.store import Store, batches
from evalstack.registry.records import target_steps
from evalstack.registry.run_data import cases, results, runs, scores

CASE_COLUMNS = ("input", "output", "reference")
_ROWS = 2000


def with_cases(store: Store, run_id: str) -> Iterator[tuple[object, ...]]:
    """The rows of `score_lineage`, followed by CASE_COLUMNS. `output` is the target's, and None where it failed."""
    run = runs.find(store, run_id).number
    calling = target_steps(runs.steps_of(store, run))
    for rows in batches(scores.lineage(store, run_id), _ROWS):
        position_of = cases.positions_of_scores(store, [row.score_id for row in rows])
        positions = sorted(set(position_of.values()))
        stored = {case.position: case.fields for case in cases.load(store, run, positions)}
        targets = {row.target for row in rows} & calling.keys()
        outputs = {target: results.outputs_in(store, calling[target].id, positions) for target in targets}
        for row in rows:
            position = position_of[row.score_id]
            case: Fields = stored[position]
            if row.target in calling:
                output = outputs[row.target].get((position, row.trial))
                case = with_output(case, output.fields if output else {}, row.trial)
            yield *row, *map(case.get, CASE_COLUMNS)
