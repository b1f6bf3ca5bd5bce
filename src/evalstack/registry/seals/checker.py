"""Holding stored rows against the seals that list them, and content against its own hash."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, TypeAlias

import orjson
from sqlalchemy import ColumnElement, Connection, Table, select

from evalstack.core.images import NAME_START, names_in
from evalstack.core.versions import Version, digest
from evalstack.registry.connection.store import batches
from evalstack.registry.seals import chain, parts
from evalstack.registry.seals.fingerprints import VERSIONS, Sealed, as_stored, moment_text, place_name, version_name
from evalstack.registry.seals.listings import Listing
from evalstack.registry.seals.parts import Part
from evalstack.registry.tables import calls, cases, images, run_cases, runs, seal_parts, seals, versions

FaultKind: TypeAlias = Literal["altered", "missing", "added"]
_IN_PLACE_OF_SECRETS = ("[secret", "${")  # a version's hash covers the values themselves
_FAULTS_NAMED = 3
_IS_RECEIPT = seals.c.kind.in_(chain.RECEIPT_KINDS)
_IN_A_RECEIPT = seal_parts.c.run.is_(None)


@dataclass(frozen=True)
class Fault:
    """A record that is not as it was sealed."""

    record: str  # such as `score 17`
    fault: FaultKind
    run: str | None = None

    def __str__(self) -> str:
        verb = "is" if self.fault == "missing" else "was"
        return f"{self.record}{f' (run {self.run})' if self.run else ''} {verb} {self.fault}"


def in_brief(faults: Sequence[Fault]) -> str:
    """The first few faults, and how many more there are."""
    rest = f"; and {len(faults) - _FAULTS_NAMED:,} more" if len(faults) > _FAULTS_NAMED else ""
    return "; ".join(map(str, faults[:_FAULTS_NAMED])) + rest


@dataclass(frozen=True)
class RunSeals:
    """How far a run is sealed."""

    number: int
    id: str
    pruned_at: object  # as stored
    state: Literal["sealed", "crashed", "unfinished", "older"]  # `older` is from before there were seals
    seal: int | None = None  # the last that may list its results


class Checker:
    """Collects the faults of the records that it is asked about. Its connection must see one moment of the store.

    Without `follows_chain`, rows are held against their fingerprints, and the seals over those are taken on trust.
    """

    def __init__(self, connection: Connection, *, follows_chain: bool = True) -> None:
        self.connection, self._follows_chain = connection, follows_chain
        self.receipts: set[int] = set()  # the seals under which text of these records was removed
        self.unchecked: set[str] = set()  # versions that have no seal, and that a secret keeps from being hashed
        self.records = 0
        self._faults: dict[Fault, None] = {}
        self._seen_seals: set[int] = set()
        self._seen_images: set[str] = set()
        self._runs: dict[int, RunSeals] = {}

    @property
    def faults(self) -> list[Fault]:
        return list(self._faults)

    def report(self, record: str, fault: FaultKind, run: RunSeals | None = None) -> None:
        self._faults[Fault(record, fault, run.id if run else None)] = None

    def seal(self, number: int) -> None:
        """Check one link of the chain."""
        if number not in self._seen_seals:
            self._seen_seals.add(number)
            stored = self.connection.scalar(select(seals.c.hash).where(seals.c.number == number))
            if stored is None or stored != chain.computed_hash(self.connection, number):
                self.report(f"seal {number}", "missing" if stored is None else "altered")

    def last_before_seals(self, table: Table) -> int:
        """The highest id in a table at the upgrade from a release that had no seals."""
        return int(self._before_seals.get(table.name, 0))

    def run(self, number: int) -> RunSeals:
        """How far a run is sealed. One that has ended without a seal is a fault."""
        if number not in self._runs:
            self._runs[number] = self._run(number)
            self._date_of_pruning(self._runs[number])
        return self._runs[number]

    def parts(self, table: Table, *where: ColumnElement[bool]) -> list[Part]:
        """Parts about a table, each of which is checked with its seal."""
        found = parts.selected(self.connection, table, *where)
        for part in found:
            if part.seal is not None and self._follows_chain:
                self.seal(part.seal)
            if part.computed_hash() != part.hash:
                self.report(f"seal {part.seal}" if part.seal else f"list of {table.name} to be sealed", "altered")
        return found

    def rows(
        self,
        sealed: Sealed,
        where: ColumnElement[bool],
        run: RunSeals | None = None,
        *,
        step: int | None = None,
        names: Sequence[int] | None = None,
        unsealed_until: float = 0,
    ) -> None:
        """Check the rows that `where` selects: all that a run or a step has, or else those with these `names`.

        A row that no seal lists was added, unless its name is at most `unsealed_until`.
        """
        if run and run.state == "older":
            self._added_to_older(sealed, where, run)
            return
        listing = self._listing(sealed.table, run, step, names)
        for page in sealed.read(self.connection, where):
            self.records += len(page.names)
            for name, figures, text in zip(*page, strict=True):
                expected = listing.hashes.pop(name, None)
                if expected is None and name > unsealed_until:
                    self.report(sealed.describe(name), "added", run)
                elif expected is not None and expected != (figures, text):
                    self.report(sealed.describe(name), "altered", run)
        for name in sorted(listing.hashes):
            self.report(sealed.describe(name), "missing", run)
        self.receipts.update(listing.receipts.values())

    def cases(self, run: RunSeals, *where: ColumnElement[bool]) -> None:
        """Check the content of a run's cases against their keys, and their images against their names."""
        columns = run_cases.c.position, cases.c.key, cases.c.fields
        query = select(*map(as_stored, columns)).outerjoin_from(run_cases, cases, cases.c.key == run_cases.c.case_key)
        query = query.where(run_cases.c.run == run.number, *where).execution_options(yield_per=5000)
        for position, key, fields in self.connection.execute(query):
            record = f"content of the case at position {position}"
            if key is None:
                self.report(record, "missing", run)
            elif fields is None:
                self._blank_case(run, position, record)
            elif not isinstance(fields, str) or digest(fields.encode()) != key:
                self.report(record, "altered", run)
            elif NAME_START in fields:
                case = orjson.loads(fields)
                self.images(names_in([case.get("images"), case.get("messages")]))

    def images(self, names: Iterable[str]) -> None:
        for name in sorted(set(names) - self._seen_images):
            self._seen_images.add(name)
            content = self.connection.scalar(select(as_stored(images.c.content)).where(images.c.name == name))
            if not isinstance(content, bytes) or not name.startswith(
                f"{NAME_START}{sha256(content).hexdigest()[:32]}-"
            ):
                self.report(name, "missing" if content is None else "altered")

    def versions(self, wanted: Collection[str] | None = None) -> None:
        """Check versions, or all of them, against their seals and their hashes."""
        where = versions.c.hash.is_not(None) if wanted is None else versions.c.hash.in_(wanted)
        names = None if wanted is None else list(map(version_name, wanted))
        if names == []:
            return
        self.rows(VERSIONS, where, names=names, unsealed_until=float("inf"))  # those of a run that is going on
        sealed = self._listing(versions, None, None, names).hashes
        columns = versions.c.hash, versions.c.kind, versions.c.content
        stored = self.connection.execute(select(*map(as_stored, columns)).where(where)).all()
        for version, kind, content in stored:
            try:
                is_right = Version(kind, orjson.loads(content)).hash == version
            except orjson.JSONDecodeError:
                is_right = False
            if not is_right and not any(marker in str(content) for marker in _IN_PLACE_OF_SECRETS):
                self.report(VERSIONS.describe(version_name(version)), "altered")
            elif not is_right and version_name(version) not in sealed:
                self.unchecked.add(version)
        for version in set(wanted or ()) - {row[0] for row in stored}:
            self.report(VERSIONS.describe(version_name(version)), "missing")

    def _listing(self, table: Table, run: RunSeals | None, step: int | None, names: Sequence[int] | None) -> Listing:
        where = [parts.spanning(names)] if names else []
        where += [seal_parts.c.run == run.number] if run else []
        where += [seal_parts.c.step == step] if step is not None else []
        own = [part for part in self.parts(table, *where) if _counts(part, run)]
        listing = Listing.of(own, names or None)
        for batch in batches(sorted(listing.hashes), 100_000):
            removals = self.parts(table, _IN_A_RECEIPT, parts.spanning(batch))
            listing.apply(part for part in removals if part.seal in self._receipt_dates)
        return listing

    def _run(self, number: int) -> RunSeals:
        columns = runs.c.id, runs.c.pruned_at, runs.c.status
        query = select(*map(as_stored, columns), runs.c.report.is_not(None)).where(runs.c.number == number)
        row = self.connection.execute(query).first()
        absent = [f"number {number}", None, None, False]
        run_id, pruned_at, status, has_report = list(row or absent)
        own = select(seals.c.kind, seals.c.number).where(seals.c.run == number).order_by(seals.c.number.desc())
        first = dict(self.connection.execute(own).all())
        facts = number, str(run_id), moment_text(pruned_at)
        if number <= self.last_before_seals(runs):
            run = RunSeals(*facts, "older")
        elif "run" in first:
            return RunSeals(*facts, "sealed", first["run"])
        else:
            run = RunSeals(*facts, "crashed" if "crash" in first else "unfinished", first.get("crash"))
            if row and (has_report or status != ("crashed" if run.seal else "running")):
                self.report("seal", "missing", run)
        if row is None:
            self.report(f"run number {number}", "missing")
        return run

    def _added_to_older(self, sealed: Sealed, where: ColumnElement[bool], run: RunSeals) -> None:
        table = sealed.table
        if table is not runs and table.name in self._before_seals:
            later = select(table.c.id).where(where, table.c.id > self.last_before_seals(table))
            for name in self.connection.scalars(later):
                self.report(sealed.describe(name), "added", run)

    def _date_of_pruning(self, run: RunSeals) -> None:
        """It is that of the receipt which names the run. A false one would keep `prune` from the run's text."""
        if self._was_pruned_before_seals(run):
            is_right = run.pruned_at is not None
        elif receipt := self._prunings.get(run.number):
            self.seal(receipt)
            is_right = run.pruned_at == self._receipt_dates[receipt]
        else:
            is_right = run.pruned_at is None
        if not is_right:
            self.report("date of pruning", "altered", run)

    def _was_pruned_before_seals(self, run: RunSeals) -> bool:
        return run.state == "older" and run.number in self._before_seals.get(chain.PRUNED_RUNS, ())

    def _blank_case(self, run: RunSeals, position: int, record: str) -> None:
        if isinstance(position, int) and (receipt := self._blanked_cases.get(place_name(run.number, position))):
            self.receipts.add(receipt)
        elif not self._was_pruned_before_seals(run):
            self.report(record, "missing", run)

    @cached_property
    def _blanked_cases(self) -> dict[int, int]:
        """By the name of each one's place, the last receipt that lists it."""
        listed = self.parts(cases, seal_parts.c.seal.in_(select(seals.c.number).where(_IS_RECEIPT)))
        return {name: part.seal for part in listed if part.seal for name, _ in part.rows()}

    @cached_property
    def _prunings(self) -> dict[int, int]:
        """By the number of each pruned run, its receipt."""
        found: dict[int, int] = {}
        query = select(seals.c.number, as_stored(seals.c.content)).where(seals.c.kind == "prune")
        for number, content in self.connection.execute(query.order_by(seals.c.number)):
            with suppress(ValueError, TypeError, KeyError):  # it pruned no run, or was altered
                found |= dict.fromkeys(orjson.loads(content)[chain.PRUNED_RUNS], number)
        return found

    @cached_property
    def _receipt_dates(self) -> dict[int, object]:
        query = select(seals.c.number, as_stored(seals.c.created_at)).where(_IS_RECEIPT)
        return {number: moment_text(moment) for number, moment in self.connection.execute(query)}

    @cached_property
    def _before_seals(self) -> dict[str, Any]:
        first = select(as_stored(seals.c.content)).where(seals.c.number == 1, seals.c.kind == "upgrade")
        if (content := self.connection.scalar(first)) is None:
            return {}
        self.seal(1)
        return {} if Fault("seal 1", "altered") in self._faults else dict(orjson.loads(content))


def _counts(part: Part, run: RunSeals | None) -> bool:
    """Nothing joins a run after its seal but a late reply, and the cases of one that was taken for crashed."""
    if run is None:
        return part.seal is not None
    if part.seal is None:
        return run.state == "unfinished" or (run.state == "crashed" and part.table_name == run_cases.name)
    return part.table_name == calls.name or run.seal is None or part.seal <= run.seal
