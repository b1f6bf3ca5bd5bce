"""A run's cases as a list: searched, filtered, sorted, and cut into pages."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property

from evalstack.core.errors import invalid
from evalstack.registry.connection.store import Store
from evalstack.registry.records import StoredRun, StoredStep, metric_steps
from evalstack.registry.run_data import browsing, runs
from evalstack.registry.run_data.results import Slot
from evalstack.reports.cases import search
from evalstack.reports.comparisons.comparison import Selection, moved_cases
from evalstack.reports.report import Report, Slice
from evalstack.services.browsing.case_rows import CaseRow, case_rows

PAGE = 50
_MOVES = ("fell", "rose")


@dataclass(frozen=True)
class CaseQuery:
    """Which cases to list. All is text, as an address holds it, and what is blank has no effect."""

    q: str = ""  # a text to search for
    step: str = ""  # the id of the step whose scores `show` and `order` are about; by default, the first
    show: str = ""  # as in `browsing.Filter`; or `fell` or `rose`, with `against`
    order: str = ""
    slice: str = ""  # column=label
    against: str = ""  # RUN or RUN:TARGET

    @property
    def given(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}


class Listing:
    """The cases of a run that a query keeps, in its order."""

    def __init__(self, store: Store, run_name: str, query: CaseQuery) -> None:
        self.store, self.query, self.run = store, query, runs.find(store, run_name)
        self.steps = runs.steps_of(store, self.run.number)
        self.metrics = metric_steps(self.steps)
        if not self.metrics:
            raise invalid(run_name, "This run only served another command, and scored no case.")
        self.chosen = next((step for step in self.metrics if str(step.id) == query.step), self.metrics[0])
        column, _, label = query.slice.partition("=")
        self._filter = browsing.Filter(self.chosen, query.show, query.order, (column, label) if column else None)

    @cached_property
    def earlier_values(self) -> dict[int, float] | None:
        """Where the query is about moves: by position, what each such case had before, the largest moves first."""
        if not (self.query.against and self.query.show in _MOVES):
            return None
        before, after = Selection.named(self.store, self.query.against), Selection(self.store, self.run)
        return moved_cases(before, after, self.chosen, rose=self.query.show == "rose")

    def slots(self) -> Iterable[Slot]:
        """All of them. Where SQL alone decides, they are read only as far as they are used."""
        slots: Iterable[Slot] = browsing.slots(self.store, self._filter)
        if (moved := self.earlier_values) is not None:
            slots = [slot for slot in slots if slot[0] in moved]
            if not self.query.order:
                places = {position: place for place, position in enumerate(moved)}
                slots.sort(key=lambda slot: places[slot[0]])
        if text := self.query.q.strip():
            return filter(search.holding(self.store, self.run, self.steps, text), slots)
        return slots

    def page(self, offset: int, limit: int) -> tuple[list[Slot], int]:
        """Some of the slots, and how many there are in all."""
        if self.query.q.strip() or self.earlier_values is not None:
            slots = list(self.slots())
            return slots[offset : offset + limit], len(slots)
        return list(browsing.slots(self.store, self._filter, offset, limit)), browsing.count(self.store, self._filter)


@dataclass(frozen=True)
class CaseList:
    """One page of the list."""

    run: StoredRun
    query: CaseQuery
    metrics: list[StoredStep]
    chosen: StoredStep
    slices: list[Slice]
    rows: list[CaseRow]
    earlier_values: dict[int, float]
    page: int  # from 1
    matches: int
    total: int  # what the run would list if it had reached every case

    @property
    def first(self) -> int:
        return (self.page - 1) * PAGE + 1

    @property
    def has_more(self) -> bool:
        return self.page * PAGE < self.matches


def list_cases(store: Store, run_name: str, query: CaseQuery, page: int = 1) -> CaseList:
    """A page of the cases that the query keeps, with a row for each trial."""
    listing = Listing(store, run_name, query)
    slots, matches = listing.page((page - 1) * PAGE, PAGE)
    report = Report.frozen_in(listing.run)
    return CaseList(
        run=listing.run,
        query=query,
        metrics=list(listing.metrics),
        chosen=listing.chosen,
        slices=next((result.slices for result in report.results if result.slices), []) if report else [],
        rows=case_rows(store, listing.run, listing.steps, slots),
        earlier_values=listing.earlier_values or {},
        page=page,
        matches=matches,
        total=listing.run.cases * listing.chosen.settings.trials,
    )
