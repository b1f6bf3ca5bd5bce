"""What an erasure will change, worked out without changing anything, so that it can be shown first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Table, func, select

from evalstack.core.images import names_in
from evalstack.core.phrases import Phrases
from evalstack.registry.connection.store import Store, among, batches
from evalstack.registry.erasure.mentions import Mentions
from evalstack.registry.erasure.own_cases import PLACED, PlacedCase, placed, positions_by_run
from evalstack.registry.erasure.stand_ins import COUNTS_QUOTE_OUTPUTS, StandIns, labels_in
from evalstack.registry.run_data import cases as stored_cases
from evalstack.registry.run_data import runs as run_records
from evalstack.registry.tables import (
    announcements,
    batch_rows,
    calibrations,
    calls,
    cases,
    failure_kinds,
    labels,
    metric_reads,
    outputs,
    run_cases,
    runs,
    scores,
    seals,
    steps,
)
from evalstack.registry.tables import batches as provider_batches

_QUOTING_RUNS = ("failures", "tuning")  # their calls quote the cases of their spec's other runs
_REDACTED = (outputs, scores, calls, labels)


@dataclass
class Plan:
    """The rows that an erasure changes, and what it does to each."""

    phrases: Phrases
    cases: list[PlacedCase]
    state: tuple[int | None, ...]  # of the store, as `state_of` gave it before the search
    stand_ins: StandIns = field(default_factory=StandIns)
    contents: set[bytes] = field(default_factory=set)  # keys of the `cases` that no other person's case has
    images: set[str] = field(default_factory=set)  # named in those
    own: dict[Table, set[int]] = field(default_factory=lambda: defaultdict(set))  # her outputs and scores
    blanked: dict[Table, set[int]] = field(default_factory=lambda: defaultdict(set))  # these lose all their text
    redacted: dict[Table, set[Any]] = field(default_factory=lambda: defaultdict(set))  # these only the phrases
    runs: dict[int, str] = field(default_factory=dict)  # the specs of the runs that are rewritten, by number
    shared: int = 0  # her records whose text stays, because it is another case's too
    models: set[str] = field(default_factory=set)  # the versions of those that were sent her text

    def covers(self, table: Table, key: tuple[Any, ...], places: set[tuple[int, int]]) -> bool:
        """Whether a row that mentions her is dealt with."""
        if table in _REDACTED or table is announcements:
            return key[0] in self.blanked[table] or key[0] in self.redacted[table]
        if table is cases or table is run_cases:
            return key[0] in self.contents or key in places
        return table in (runs, calibrations, failure_kinds, metric_reads, batch_rows)


def state_of(connection: Connection) -> tuple[int | None, ...]:
    """Changes whenever a run, a label or a calibration is added."""
    return tuple(connection.scalar(select(func.max(table.c.number))) for table in (runs, seals))


def complete(store: Store, plan: Plan, mentions: Mentions, *, everywhere: bool) -> Plan:
    """Fill a plan that has her cases. With `everywhere`, the phrases also go from other people's records."""
    _add_cases(store, plan)
    _add_runs(store, plan, mentions if everywhere else Mentions())
    _add_results_and_calls(store, plan, mentions)
    _add_labels(store, plan)
    _add_counted_labels(store, plan)
    for table in (*_REDACTED, announcements) if everywhere else (announcements,):
        plan.redacted[table] = mentions.ids(table) - plan.blanked[table]
    for part in among(calls.c.id, [*plan.blanked[calls], *plan.redacted[calls]]):
        plan.models.update(row[0] for row in store.rows(select(calls.c.model_version).where(part).distinct()))
    return plan


def _add_cases(store: Store, plan: Plan) -> None:
    places = {case.place for case in plan.cases}
    plan.contents = {case.case_key for case in plan.cases}
    for case in plan.cases:
        plan.stand_ins.ids[case.run].add(case.case_id)
        plan.stand_ins.labels |= case.labels
    keys = len(plan.contents)
    for other in placed(store, PLACED) if places else ():
        if other.place not in places:
            plan.contents.discard(other.case_key)
            plan.stand_ins.labels.difference_update(other.labels)
    plan.shared += keys - len(plan.contents)
    for batch in batches(plan.contents):
        plan.images.update(name for text in stored_cases.contents(store, batch).values() for name in names_in(text))


def _add_runs(store: Store, plan: Plan, mentions: Mentions) -> None:
    """Those with her cases, and those that mention her in their report or in what is kept beside it."""
    numbers = {case.run for case in plan.cases} | mentions.ids(runs)
    runs_of: dict[Table, Any] = {
        calibrations: select(calibrations.c.id, calibrations.c.run),
        metric_reads: select(metric_reads.c.id, metric_reads.c.run),
        failure_kinds: select(steps.c.id, steps.c.run),
        batch_rows: select(provider_batches.c.name, provider_batches.c.run),
    }
    for table, query in runs_of.items():
        if ids := mentions.ids(table):
            numbers.update(run for key, run in store.stream(query) if key in ids)
    every = store.rows(select(runs.c.number, runs.c.spec, runs.c.kind))
    specs = {run.spec for run in every if run.number in plan.stand_ins.ids}
    plan.runs = {
        run.number: run.spec
        for run in every
        if run.number in numbers or (run.kind in _QUOTING_RUNS and run.spec in specs)
    }


def _add_results_and_calls(store: Store, plan: Plan, mentions: Mentions) -> None:
    """A reused result is one row with the text, and others that point to it. It stays while one is not hers."""
    of_pruned_run = select(steps.c.id).join(runs).where(runs.c.pruned_at.is_not(None))
    pruned = {row.id for row in store.rows(of_pruned_run)}
    her_calls: set[int] = set()
    needed_calls: set[int] = set()
    owned_calls: set[int] = set()
    for table in (outputs, scores):
        own = plan.own[table] = set(_own_results(store, plan, table))
        her_origins: set[int] = set()
        needed: set[int] = set()
        reusing = select(table.c.id, table.c.step, table.c.origin).where(table.c.origin.is_not(None))
        for number, step, origin in store.stream(reusing):
            if number in own:
                her_origins.add(origin)
            elif step not in pruned:
                needed.add(origin)
        for part in among(table.c.id, list(her_origins - own)):
            needed.update(
                row.id for row in store.rows(select(table.c.id, table.c.step).where(part)) if row.step not in pruned
            )
        going = plan.blanked[table] = (own | her_origins) - needed
        plan.shared += len((own | her_origins) & needed)
        calling = select(table.c.id, table.c.step, table.c.calls).where(table.c.calls.is_not(None))
        for number, step, ids in store.stream(calling):
            owned_calls.update(ids)
            if number in going:
                her_calls.update(ids)
            elif step not in pruned or number in needed:
                needed_calls.update(ids)
    # A call that no result rests on, as after a kill or in `failures`, cannot be told to be anyone's.
    in_her_runs = (store.rows(select(calls.c.id).where(part)) for part in among(calls.c.run, list(plan.runs)))
    unowned = ({row.id for rows in in_her_runs for row in rows} | mentions.ids(calls)) - owned_calls
    plan.blanked[calls] = (her_calls - needed_calls) | unowned


def _own_results(store: Store, plan: Plan, table: Table) -> Iterator[int]:
    for run, positions in positions_by_run(case.place for case in plan.cases).items():
        of_run = table.c.step.in_(select(steps.c.id).where(steps.c.run == run))
        for part in among(table.c.position, positions):
            yield from (row.id for row in store.rows(select(table.c.id).where(of_run, part)))


def _add_labels(store: Store, plan: Plan) -> None:
    given = store.rows(select(labels.c.id, labels.c.score, labels.c.subject))
    subjects = {label.subject for label in given if label.score in plan.own[scores]}
    plan.blanked[labels] = {label.id for label in given if label.subject in subjects}


def _add_counted_labels(store: Store, plan: Plan) -> None:
    for batch in batches(plan.stand_ins.ids):
        for step in run_records.steps_of(store, *batch):
            if step.settings.kind in COUNTS_QUOTE_OUTPUTS:
                hers: set[str] = set()
                others: set[str] = set()
                for row in store.stream(select(scores.c.id, scores.c.counts).where(scores.c.step == step.id)):
                    (hers if row.id in plan.own[scores] else others).update(row.counts or ())
                plan.stand_ins.counted[step.id] = labels_in(hers) - labels_in(others)
