"""The cases of all stored runs for which an expression holds, pruned ones included."""

from collections.abc import Collection, Iterator

from evalstack.core.errors import invalid, suggest
from evalstack.core.templating import templates
from evalstack.core.templating.conditions import truth_of
from evalstack.datasets.columns import plain
from evalstack.registry.connection.store import Store
from evalstack.registry.erasure.own_cases import Place, without_content
from evalstack.registry.run_data import runs
from evalstack.reports.cases.matching_cases import Matches, evaluated, names_in


def matching_places(store: Store, where: str) -> tuple[set[Place], set[Place]]:
    """The places at which the expression holds, and those at which it cannot be decided."""
    names = names_in(where)
    found = set(_among_pruned(store, where, names))
    undecided: set[Place] = set()
    known: set[str] = set()
    for run in runs.selected(store, runs.ALL_RUNS):
        matches = evaluated(store, run, where)
        known |= matches.known
        if matches.unknown(names):  # `customer != 'x'` must not take all the cases of a spec without customers
            undecided.update((run.number, position) for position in range(run.cases))
        else:
            found.update((run.number, position) for position in matches.positions)
            undecided.update((run.number, position) for position in matches.undecided)
    if not found and (unknown := Matches(known=known).unknown(names)):
        fix = f"{suggest(unknown[0], known)} To search all that is stored, use --text."
        raise invalid("--where", f"No stored case has a column `{unknown[0]}`.", fix.strip())
    return found, undecided


def _among_pruned(store: Store, where: str, names: Collection[str]) -> Iterator[Place]:
    """The store does not say which column a cluster is of. One that the expression seeks stands for the missing one."""
    sought = set(templates.texts_sought(templates.condition_tree(where)))
    for case in without_content(store) if sought else ():
        kept = {plain(column): label for column, label in (case.slices or {}).items()} | {"id": case.case_id}
        if case.cluster in sought or sought.intersection(kept.values()):
            variables = {name: kept[plain(name)] for name in names if plain(name) in kept}
            lacking = [name for name in names if name not in variables]
            if len(lacking) == 1 and case.cluster and case.cluster in sought:
                variables[lacking.pop()] = case.cluster
            if truth_of(where, variables, lacking):
                yield case.place
