"""The cases of a stored run for which an expression holds. It is read as a `when` is."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from evalstack.core.cases import FIELDS, Case, Fields, has_content, is_blank
from evalstack.core.errors import CaseError, invalid, suggest
from evalstack.core.overlay import with_output
from evalstack.core.secrecy.redaction import revealed
from evalstack.core.templating import templates
from evalstack.core.templating.conditions import truth_of
from evalstack.core.templating.operands import operand_column
from evalstack.datasets.columns import plain
from evalstack.registry.connection.store import Store
from evalstack.registry.records import MetricStep, StoredRun, StoredStep, metric_steps, target_steps
from evalstack.registry.run_data import cases, results, runs
from evalstack.registry.run_data.results import Slot
from evalstack.specs.number_uses import operands

_ROWS = 500
_OPTION = "--where"


@dataclass
class Matches:
    """The trials on which an expression holds, and the cases on which it cannot be decided."""

    slots: dict[str, set[Slot]] = field(default_factory=dict)  # by target
    undecided: set[int] = field(default_factory=set)  # positions that lack a score or a value which it reads
    known: set[str] = field(default_factory=set)  # the run's columns and metrics

    def unknown(self, names: Iterable[str]) -> list[str]:
        known = set(map(plain, self.known))
        return sorted(name for name in names if plain(name) not in known)

    @property
    def positions(self) -> list[int]:
        return sorted({position for slots in self.slots.values() for position, _ in slots})


def refuse_if_pruned(run: StoredRun) -> None:
    """Raise InvalidInput for a run that has lost its text."""
    if run.pruned_at:
        raise invalid(run.id, "The text of this run was pruned.", "Run its spec again, and use that run.")


def matching(store: Store, run: StoredRun, where: str, target: str | None = None) -> Matches:
    """Find the trials on which the expression holds, for one target or for each."""
    refuse_if_pruned(run)
    found = evaluated(store, run, where, target)
    if unknown := found.unknown(names_in(where)):
        raise invalid(_OPTION, f"The run has no metric or column `{unknown[0]}`.", suggest(unknown[0], found.known))
    return found


def names_in(where: str) -> frozenset[str]:
    """The names that an expression reads. Raises InvalidInput where it is not one."""
    try:
        return templates.condition_names(where)
    except ValueError as error:
        raise invalid(_OPTION, str(error)) from None


def evaluated(store: Store, run: StoredRun, where: str, target: str | None = None) -> Matches:
    """As `matching`, but a name that the run lacks is read as blank, and a case without content is undecided."""
    names, steps = names_in(where), runs.steps_of(store, run.number)
    metrics = metric_steps(steps)
    _check_thresholds(where, metrics)
    scoring = {step.metric for step in metrics}
    found = Matches(known={*FIELDS, *scoring})
    uses = {use.name: use.use for use in operands(where)}
    for name in dict.fromkeys(step.target for step in metrics if target in (None, step.target)):
        read = [step for step in metrics if step.target == name and step.metric in names]
        for slot, case, values in _trials(store, run, target_steps(steps).get(name), read):
            found.known.update(case)
            if not has_content(case):
                found.undecided.add(slot[0])
                continue
            variables = {each: _column(case, each, uses.get(each, "")) for each in names - scoring}
            variables = revealed(variables, if_known=True) | {each: values.get(each) for each in names & scoring}
            if (truth := _truth(where, variables, scoring, case)) is None:
                found.undecided.add(slot[0])
            elif truth:
                found.slots.setdefault(name, set()).add(slot)
    found.undecided.difference_update(found.positions)
    return found


def _check_thresholds(where: str, metrics: list[MetricStep]) -> None:
    for name, number in templates.thresholds_in(where):
        for settings in (step.settings for step in metrics if step.metric == name):
            if not settings.floor <= number <= 1:
                low, high = settings.scale or (0, 100)
                fix = f"For {number:g} on a scale of {low:g} to {high:g}, write {(number - low) / (high - low):g}."
                raise invalid(_OPTION, f"{number:g} is outside {settings.floor:g}..1, the range of `{name}`.", fix)


def _trials(
    store: Store, run: StoredRun, calling: StoredStep | None, read: list[MetricStep]
) -> Iterator[tuple[Slot, Fields, dict[str, float | None]]]:
    for start in range(0, run.cases, _ROWS):
        positions = range(start, min(start + _ROWS, run.cases))
        scored = {step.metric: results.scores_in(store, step.id, positions) for step in read}
        outputs = results.outputs_in(store, calling.id, positions) if calling else {}
        for case in cases.load(store, run.number, positions):
            for slot in _slots(case, calling):
                produced = outputs[slot].fields if slot in outputs else {}
                fields = (
                    with_output(case.fields, produced, slot[1]) if calling and has_content(case.fields) else case.fields
                )
                yield slot, fields, {name: by_slot[slot].value for name, by_slot in scored.items() if slot in by_slot}


def _slots(case: Case, calling: StoredStep | None) -> list[Slot]:
    trials = calling.settings.trials if calling else 1
    return [(case.position, trial) for trial in (range(trials) if trials > 1 else [case.trial])]


def _column(case: Fields, name: str, use: str) -> object:
    stored = name if name in case else next((column for column in case if plain(column) == plain(name)), name)
    return case.get(operand_column(stored, use), case.get(stored))


def _truth(where: str, variables: Fields, metrics: set[str], case: Fields) -> bool | None:
    if unscored := [name for name in metrics.intersection(variables) if variables[name] is None]:
        return truth_of(where, variables, unscored)
    try:
        return templates.holds(where, variables)
    except CaseError as error:
        if blank := [name for name, value in variables.items() if is_blank(value)]:
            return truth_of(where, variables, blank)
        raise invalid(_OPTION, f"It cannot be decided for the case `{case['id']}`. {error}") from None
