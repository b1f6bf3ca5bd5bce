"""The cases of the person to be erased, in every run that has them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import orjson
from sqlalchemy import select

from evalstack.registry.connection.store import Store, among, batches
from evalstack.registry.erasure.mentions import Mentions
from evalstack.registry.run_data import cases as stored_cases
from evalstack.registry.tables import cases, outputs, run_cases, runs, steps
from evalstack.registry.types import Query

Place: TypeAlias = tuple[int, int]  # a run's number, and a position in it

STAND_IN_START = "erased-"


class PlacedCase(NamedTuple):
    """A row of `run_cases`."""

    run: int
    position: int
    case_id: str
    cluster: str | None
    slices: dict[str, str] | None
    case_key: bytes

    @property
    def place(self) -> Place:
        return self.run, self.position

    @property
    def labels(self) -> set[tuple[str | None, str]]:
        """Its slices as column and label, and its cluster, which has None for a column."""
        return {*(self.slices or {}).items(), *([] if self.cluster is None else [(None, self.cluster)])}


def placed(store: Store, query: Query) -> Iterator[PlacedCase]:
    """The cases of a query that narrows `PLACED`."""
    return (PlacedCase(*row) for row in store.stream(query))


PLACED = select(*(run_cases.c[name] for name in PlacedCase._fields))


def mentioning(store: Store, mentions: Mentions) -> set[Place]:
    """The places of the cases that mention her: in their content, id, cluster or slices, or in a target's output."""
    found: set[Place] = {(run, position) for run, position in mentions.standing[run_cases]}
    if keys := mentions.ids(cases):
        rows = store.stream(select(run_cases.c.run, run_cases.c.position, run_cases.c.case_key))
        found.update((run, position) for run, position, key in rows if key in keys)
    if said := mentions.ids(outputs):
        query = select(steps.c.run, outputs.c.position, outputs.c.id, outputs.c.origin)
        rows = store.stream(query.join_from(outputs, steps, steps.c.id == outputs.c.step))
        found.update((run, position) for run, position, own, origin in rows if own in said or origin in said)
    return found


def without_content(store: Store) -> Iterator[PlacedCase]:
    """The cases that were pruned, and so are known only by their id, cluster and slices."""
    return placed(store, PLACED.join(cases, cases.c.key == run_cases.c.case_key).where(cases.c.fields.is_(None)))


def with_their_copies(store: Store, found: Collection[Place], undecided: Collection[Place] = ()) -> list[PlacedCase]:
    """The cases at these places, with their other trials and the same cases in other runs.

    A case is the same if its id and content are. An `undecided` one needs only the same id and input, or, where its
    content was pruned, the same id and spec.
    """
    ids = {case.case_id for case in _at(store, found) if not case.case_id.startswith(STAND_IN_START)}
    specs = {run.number: run.spec for run in store.rows(select(runs.c.number, runs.c.spec))}
    own: list[PlacedCase] = []
    for batch in batches(ids):
        namesakes = list(placed(store, PLACED.where(run_cases.c.case_id.in_(batch))))
        contents = stored_cases.contents(store, {case.case_key for case in namesakes} if undecided else ())
        inputs = {key: orjson.dumps(orjson.loads(text).get("input")) for key, text in contents.items() if text}
        sure = [case for case in namesakes if case.place in found]
        signs = {(case.case_id, sign) for case in sure for sign in (case.case_key, case.run)}
        weak = {(case.case_id, sign) for case in sure for sign in (inputs.get(case.case_key), specs[case.run])}
        signs.update(
            (case.case_id, case.run)
            for case in namesakes
            if (case.case_id, case.case_key) in signs
            or (case.place in undecided and (case.case_id, inputs.get(case.case_key, specs[case.run])) in weak)
        )
        own += [case for case in namesakes if (case.case_id, case.run) in signs]
    return sorted(own, key=lambda case: case.place)


def positions_by_run(places: Iterable[Place]) -> Mapping[int, list[int]]:
    """The positions of some places, under each run's number."""
    positions: dict[int, list[int]] = defaultdict(list)
    for run, position in places:
        positions[run].append(position)
    return dict(positions)


def _at(store: Store, places: Iterable[Place]) -> Iterator[PlacedCase]:
    for run, positions in positions_by_run(places).items():
        for part in among(run_cases.c.position, positions):
            yield from placed(store, PLACED.where(run_cases.c.run == run, part))
