"""A screen's signals as numbers: other metrics' scores, and columns."""

import math
from collections.abc import Mapping

from evalstack.core.cases import Case, as_typed
from evalstack.core.overlay import with_output
from evalstack.engine.compiler.plan import Step
from evalstack.engine.steps.run_results import StoredResults
from evalstack.registry.run_data import scores
from evalstack.registry.run_data.results import Slot
from evalstack.tasks.judging.judge import Judge

_LEAST_CHANCE = 1e-6
_LARGEST = 1e100  # its square still is a number


class SignalReader:
    """Reads the signals of one screened step on one chunk."""

    def __init__(self, step: Step, steps: Mapping[str, Step], results: StoredResults, positions: range) -> None:
        self.sources = list(step.signals.values())
        self.scores = {name: _values(steps[name], results, positions) for kind, name in self.sources if kind == "score"}
        reads_output = step.target in step.outputs and len(self.scores) < len(self.sources)
        self.outputs = results.outputs(step.outputs[step.target], positions) if reads_output else {}

    def of(self, case: Case, slot: Slot) -> list[float]:
        """NaN for a signal that the case lacks, which sends it to the judge."""
        output = self.outputs.get(slot)
        fields = with_output(case.fields, output.fields, slot[1]) if output else case.fields
        return [
            self.scores[name].get(slot, math.nan) if kind == "score" else _number(fields.get(name))
            for kind, name in self.sources
        ]


def _values(step: Step, results: StoredResults, positions: range) -> dict[Slot, float]:
    """The local judge's log-odds say more than its yes or no."""
    if not (isinstance(step.work, Judge) and step.work.is_local):
        return {slot: _number(score.value) for slot, score in results.scores(step.name, positions).items()}
    rows = scores.at(results.store, [results.step_ids[step.name]], positions)
    return {(row.position, row.trial): _log_odds((row.details or {}).get("probability", row.value)) for row in rows}


def _log_odds(chance: float | None) -> float:
    return math.nan if chance is None else math.log(max(chance, _LEAST_CHANCE) / max(1 - chance, _LEAST_CHANCE))


def _number(cell: object) -> float:
    value = as_typed(cell)
    return float(value) if isinstance(value, int | float) and abs(value) < _LARGEST else math.nan
