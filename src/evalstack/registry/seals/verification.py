"""Checking the whole store, one run, or all that one score rests on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Table, func, select, true

from evalstack.registry import rewriting
from evalstack.registry.connection.store import Store, batches, one_of
from evalstack.registry.seals import chain, packs
from evalstack.registry.seals.checker import Checker, Fault, RunSeals
from evalstack.registry.seals.fingerprints import (
    BY_TABLE,
    CALIBRATIONS,
    CALLS,
    LABELS,
    OUTPUTS,
    RUN_CASES,
    RUNS,
    SCORES,
    SCREENS,
    STEPS,
    Sealed,
    as_stored,
    place_name,
)
from evalstack.registry.tables import (
    calibrations,
    calls,
    images,
    outputs,
    run_cases,
    runs,
    scores,
    screened_cases,
    screens,
    seal_parts,
    seals,
    steps,
    versions,
)

_NAMING_A_VERSION = ("judge", "prompt", "model", "simulator")
_VERSION_COLUMNS = steps.c.version, steps.c.judge_version, steps.c.prompt_version, steps.c.model_version


@dataclass(frozen=True)
class Receipt:
    """A seal under which text was removed."""

    number: int
    kind: str
    created_at: datetime
    content: dict[str, object]


@dataclass(frozen=True)
class Unsealed:
    """A run that has no seal, and need not have one."""

    run: str
    why: str


@dataclass(frozen=True)
class Checked:
    """What the check of some records found."""

    faults: list[Fault]
    seal: str | None  # of their run
    receipts: list[Receipt]  # under which some of their text was removed


@dataclass(frozen=True)
class Verification:
    """What the check of a whole store found."""

    faults: list[Fault]
    seal: str | None  # the newest, which stands for all before it
    seals: int
    records: int
    sealed_runs: int
    unsealed: list[Unsealed]
    unchecked_versions: list[str]  # unsealed, and with a secret in their place
    receipts: list[Receipt]
    kept_seal: int | None = None  # the place in the chain of the seal that was kept elsewhere
    unfinished_removals: list[Receipt] = field(default_factory=list)  # their text may linger in the database's files


def verify(store: Store, kept_seal: str | None = None) -> Verification:
    """Check the chain and every record. A `kept_seal` must be in the chain, and vouches for all up to its place."""
    with store.snapshot() as connection:
        checker = Checker(connection)
        links = dict(connection.execute(select(seals.c.number, seals.c.hash).order_by(seals.c.number)).all())
        named = set(connection.scalars(select(seal_parts.c.seal).where(seal_parts.c.seal.is_not(None)).distinct()))
        for number in sorted({*links, *named, *(number - 1 for number in links if number > 1)}):
            checker.seal(number)
        kept = next((number for number, hashed in links.items() if hashed == kept_seal), None)
        if kept_seal and kept is None:
            checker.report(f"seal {kept_seal}", "missing")
        numbers = {*connection.scalars(select(runs.c.number)), *connection.scalars(select(seals.c.run).distinct())}
        numbers |= set(range(1, checker.last_before_seals(runs) + 1)) if store.is_sqlite else set()
        all_runs = [checker.run(number) for number in sorted(numbers - {None})]
        for run in all_runs:
            _run_itself(checker, run)
            _contents(checker, run)
        _strays(checker)
        for number in packs.altered(connection):
            checker.report(f"pack of run number {number}", "altered")
        for sealed in (LABELS, CALIBRATIONS):
            checker.rows(sealed, true(), unsealed_until=checker.last_before_seals(sealed.table))
        checker.versions()
        checker.versions(_versions_behind(checker, steps.c.run <= checker.last_before_seals(runs)))
        checker.images(connection.scalars(select(images.c.name)).all())
        why = {"older": "from before seals, with only cases and versions checked", "unfinished": "not ended yet"}
        return Verification(
            checker.faults,
            seal=next(reversed(links.values()), None),
            seals=len(links),
            records=checker.records,
            sealed_runs=sum(run.state not in why for run in all_runs),
            unsealed=[Unsealed(run.id, why[run.state]) for run in all_runs if run.state in why],
            unchecked_versions=sorted(checker.unchecked),
            receipts=_receipts(checker, seals.c.kind.in_(chain.RECEIPT_KINDS)),
            kept_seal=kept,
            unfinished_removals=_receipts(checker, rewriting.IS_PENDING),
        )


def check_run(
    store: Store, number: int, *, only_scores: Sequence[int] | None = None, with_reused: bool = True
) -> Checked:
    """Check a run with the results that it reused. With `only_scores`, its report, its versions and those scores."""
    with store.snapshot() as connection:
        checker = Checker(connection)
        run = checker.run(number)
        _run_itself(checker, run)
        checker.versions(_versions_behind(checker, steps.c.run == number))
        if only_scores is not None:
            _with_origins(checker, SCORES, only_scores)
            return _checked(checker, run)
        _contents(checker, run)
        if with_reused:
            _reused(checker, run)
        return _checked(checker, run)


def check_reused(store: Store, number: int) -> Checked:
    """Check only the results that a run reused, which hold the text of its own."""
    with store.snapshot() as connection:
        checker = Checker(connection)
        run = checker.run(number)
        _reused(checker, run)
        return _checked(checker, run)


def check_figures(store: Store, number: int) -> Checked:
    """Check what a comparison with a run rests on: its report, its steps, the ids of its cases and its scores."""
    with store.snapshot() as connection:
        checker = Checker(connection)
        run = checker.run(number)
        _run_itself(checker, run)
        checker.rows(RUN_CASES, run_cases.c.run == number, run)
        _results(checker, run, SCORES)
        return _checked(checker, run)


def check_score(store: Store, score_id: int) -> Checked | None:
    """Check a score with its case, output, calls, versions and calibrations. None if there never was such a score."""
    with store.snapshot() as connection:
        checker = Checker(connection)
        place = select(steps.c.run, steps.c.target, steps.c.judge_version, scores.c.step, scores.c.position)
        query = place.add_columns(scores.c.trial).join_from(scores, steps, steps.c.id == scores.c.step)
        if (score := connection.execute(query.where(scores.c.id == score_id)).first()) is None:
            checker.rows(SCORES, scores.c.id == score_id, names=[score_id])
            return Checked(checker.faults, None, []) if checker.faults else None
        run = checker.run(score.run)
        _run_itself(checker, run)
        checker.receipts.clear()  # another case's erasure rewrites the report too
        of_target = (steps.c.run == score.run) & (steps.c.target == score.target) & steps.c.metric.is_(None)
        checker.versions(_versions_behind(checker, of_target | (steps.c.id == score.step)))
        with suppress(TypeError):  # a position that is no number is a fault of the score
            here = (run_cases.c.run == score.run) & (run_cases.c.position == score.position)
            checker.rows(RUN_CASES, here, run, names=[place_name(score.run, score.position)])
            checker.cases(run, here)
        _calls_behind(checker, scores, _with_origins(checker, SCORES, [score_id]))
        for step in connection.scalars(select(steps.c.id).where(of_target)).all():
            slot = outputs.c.step == step, outputs.c.position == score.position, outputs.c.trial == score.trial
            if ids := connection.scalars(select(outputs.c.id).where(*slot)).all():
                _calls_behind(checker, outputs, _with_origins(checker, OUTPUTS, ids))
            else:  # it was never made, or it is missing
                checker.rows(OUTPUTS, outputs.c.step == step, run, step=step)
        if score.judge_version and connection.scalar(select(func.count()).where(seals.c.kind == "calibrations")):
            own_receipts = set(checker.receipts)
            checker.rows(CALIBRATIONS, true(), unsealed_until=checker.last_before_seals(calibrations))
            checker.receipts = own_receipts
        return _checked(checker, run)


def _checked(checker: Checker, run: RunSeals) -> Checked:
    own = select(seals.c.hash).where(seals.c.number == (run.seal or 0))
    return Checked(
        checker.faults, checker.connection.scalar(own), _receipts(checker, seals.c.number.in_(checker.receipts))
    )


def _receipts(checker: Checker, where: ColumnElement[bool]) -> list[Receipt]:
    try:
        found = chain.seals(checker.connection, where)
    except (ValueError, TypeError):  # one was altered, which is among the faults
        return []
    return [Receipt(seal.number, seal.kind, seal.created_at, seal.content) for seal in found]


def _unlisted_until(run: RunSeals) -> float:
    """Steps, screens and calls are listed only as their run ends."""
    return float("inf") if run.state == "unfinished" else 0


def _run_itself(checker: Checker, run: RunSeals) -> None:
    if run.state == "sealed":
        checker.rows(RUNS, runs.c.number == run.number, run)
    own = steps.c.run == run.number
    checker.rows(STEPS, own, run, unsealed_until=_unlisted_until(run))
    checker.rows(SCREENS, screens.c.step.in_(select(steps.c.id).where(own)), run, unsealed_until=_unlisted_until(run))
    _cases_without_a_screen(checker, screened_cases.c.step.in_(select(steps.c.id).where(own)))


def _contents(checker: Checker, run: RunSeals) -> None:
    checker.rows(RUN_CASES, run_cases.c.run == run.number, run)
    checker.cases(run)
    checker.rows(CALLS, calls.c.run == run.number, run, unsealed_until=_unlisted_until(run))
    _results(checker, run, OUTPUTS, SCORES)


def _results(checker: Checker, run: RunSeals, *kinds: Sealed) -> None:
    listed = select(seal_parts.c.step).where(seal_parts.c.run == run.number, seal_parts.c.step.is_not(None))
    for step in sorted(checker.connection.scalars(listed.union(select(steps.c.id).where(steps.c.run == run.number)))):
        for sealed in kinds:
            checker.rows(sealed, sealed.table.c.step == step, run, step=step)


def _reused(checker: Checker, run: RunSeals) -> None:
    for sealed in (OUTPUTS, SCORES):
        own = sealed.table.c.step.in_(select(steps.c.id).where(steps.c.run == run.number))
        reused = select(sealed.table.c.origin).where(own, sealed.table.c.origin.is_not(None))
        _by_ids(checker, sealed, checker.connection.scalars(reused).all())


def _strays(checker: Checker) -> None:
    """Rows that belong to no run or step that the store knows."""
    known_runs = select(runs.c.number).union(select(seals.c.run).where(seals.c.run.is_not(None)))
    known_steps = select(steps.c.id).union(select(seal_parts.c.step).where(seal_parts.c.step.is_not(None)))
    strays = [(table, table.c.run.not_in(known_runs)) for table in (steps, run_cases, calls)]
    for table, is_stray in strays + [(table, table.c.step.not_in(known_steps)) for table in (outputs, scores, screens)]:
        for key in checker.connection.execute(select(*table.primary_key).where(is_stray)):
            checker.report(BY_TABLE[table].describe(BY_TABLE[table].name_of(*key)), "added")
    _cases_without_a_screen(checker, true())


def _cases_without_a_screen(checker: Checker, which: ColumnElement[bool]) -> None:
    """They are sealed with their screen, and each would pass a judge's score off as a screen's."""
    unscreened = select(screened_cases.c.step).where(which, screened_cases.c.step.not_in(select(screens.c.step)))
    for step in checker.connection.scalars(unscreened.distinct()):
        checker.report(f"screened case of step {step}", "added")


def _by_ids(checker: Checker, sealed: Sealed, ids: Iterable[int]) -> None:
    """Check results or calls, whichever runs they belong to."""
    table = sealed.table
    if table is calls:
        owners = select(calls.c.id, calls.c.run)
    else:
        owners = select(table.c.id, steps.c.run, steps.c.id).join_from(table, steps, steps.c.id == table.c.step)
    for batch in batches(sorted({number for number in ids if isinstance(number, int)}), 5000):
        groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for number, *owner in checker.connection.execute(owners.where(one_of(table.c.id, batch))):
            groups[tuple(owner)].append(number)
        for (run_number, *step), names in groups.items():
            run = checker.run(run_number)
            unlisted = _unlisted_until(run) if table is calls else 0
            here = one_of(table.c.id, names)
            checker.rows(sealed, here, run, step=step[0] if step else None, names=names, unsealed_until=unlisted)
        for number in sorted(set(batch).difference(*groups.values())):
            checker.report(sealed.describe(number), "missing")


def _with_origins(checker: Checker, sealed: Sealed, ids: Sequence[int]) -> list[int]:
    """Check results with those that hold their text, and return the ids of both."""
    table = sealed.table
    origins = select(table.c.origin).where(table.c.id.in_(ids), table.c.origin.is_not(None))
    both = [*ids, *checker.connection.scalars(origins)]
    _by_ids(checker, sealed, both)
    return both


def _calls_behind(checker: Checker, table: Table, ids: Sequence[int]) -> None:
    lists = checker.connection.scalars(select(as_stored(table.c.calls)).where(table.c.id.in_(ids))).all()
    _by_ids(checker, CALLS, [call for stored in lists for call in _decoded(stored, list)])


def _versions_behind(checker: Checker, which_steps: ColumnElement[bool]) -> set[str]:
    """The versions of some steps, with those that their content names."""
    found = {
        version for row in checker.connection.execute(select(*_VERSION_COLUMNS).where(which_steps)) for version in row
    }
    found |= set(checker.connection.scalars(select(screens.c.version).join(steps).where(which_steps)))
    known: set[str] = set()
    while new := {version for version in found if isinstance(version, str)} - known:
        known |= new
        contents = checker.connection.scalars(select(as_stored(versions.c.content)).where(versions.c.hash.in_(new)))
        parts = (_decoded(stored, dict).get(name) for stored in contents.all() for name in _NAMING_A_VERSION)
        found = set(checker.connection.scalars(select(versions.c.hash).where(versions.c.hash.in_(_texts(parts)))))
    return known


def _texts(values: Iterable[object]) -> list[str]:
    return [value for value in values if isinstance(value, str)]


def _decoded(stored: Any, kind: type[Any]) -> Any:
    """JSON of the expected kind, or an empty one where it was altered."""
    with suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(stored or "null"), kind):
            return value
    return kind()
