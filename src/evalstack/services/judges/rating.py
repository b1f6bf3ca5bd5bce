"""One person labels a run's queue, case by case, and looks back over their labels."""

from dataclasses import dataclass
from datetime import datetime

from evalstack.core.errors import invalid
from evalstack.labels import review
from evalstack.labels.review import Item
from evalstack.labels.reviewing.progress import Entry, GivenLabels, Progress
from evalstack.labels.reviewing.sent_prompts import SentPrompts
from evalstack.registry import labels
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import runs
from evalstack.services.judges.queues import Queue

LONGEST_NAME = 100
LONGEST_NOTE = 2000


@dataclass(frozen=True)
class OwnLabel:
    """A label as its rater gave it."""

    score_id: int
    number: int  # the case's place in the queue
    case_id: str
    metric: str
    answer: str  # the start of what was labelled
    level: str
    note: str | None
    given_at: datetime


@dataclass(frozen=True)
class CaseToRate:
    """One output of a queue, with all that the judge saw and nothing that it said."""

    number: int
    item: Item
    prompt: str  # the judge's, where it says more than the rubric
    own: OwnLabel | None
    previous: int | None  # the score id of the one before it in the queue
    next_open: int | None  # and of the next that this person has yet to label


def rater_named(store: Store, name: str) -> str:
    """A person's name as their earlier labels spell it."""
    if not 0 < len(name.strip()) <= LONGEST_NAME:
        raise invalid("Name", f"A rater's name has from 1 to {LONGEST_NAME} characters.")
    return labels.rater_names(store).spelling(name)


class Rating:
    """A run's queue as one person has it now. Its outputs are named by their score ids."""

    def __init__(self, store: Store, run: str, rater: str) -> None:
        self.store, self.run, self.rater = store, runs.find(store, run), rater_named(store, rater)
        self._known = GivenLabels(store)
        self._progress = Progress.of(self.run, self._known)
        self._entries = list(self._progress.given)
        self._numbers = {entry.score_id: number for number, entry in enumerate(self._entries, 1)}
        self.queue = Queue.of(self.run, self._progress)

    @property
    def labelled(self) -> int:
        return self.queue.by_rater.get(self.rater, 0)

    def next_open(self, after: int | None = None) -> int | None:
        """The first output that this person has yet to label, or the first after one."""
        found = self._progress.next_for(self.rater, self._entry(after) if after else None)
        return found.score_id if found else None

    def case(self, score_id: int) -> CaseToRate:
        item, number = self._item(score_id), self._numbers[score_id]
        previous = self._entries[number - 2].score_id if number > 1 else None
        prompt = SentPrompts(self.store).of(item)
        return CaseToRate(number, item, prompt, self._own(item), previous, self.next_open(score_id))

    def own_label(self, score_id: int) -> OwnLabel | None:
        return self._own(self._item(score_id)) if score_id in self._numbers else None

    def own_labels(self) -> list[OwnLabel]:
        """All of this person's labels in this queue, the latest first."""
        ids = [entry.score_id for entry, given in self._progress.given.items() if self.rater in given]
        found = filter(None, map(self._own, review.items_by_id(self.store, ids).values()))
        return sorted(found, key=lambda label: label.given_at, reverse=True)

    def label(self, score_id: int, level: str, note: str = "") -> None:
        """Store a label, which replaces this person's earlier one. The same again changes nothing."""
        item = self._item(score_id)
        try:
            if (given := item.read(level)) is None:
                raise ValueError(f"A label is {item.labelling.scale.form}.")
        except ValueError as error:
            raise invalid(item.case["id"], str(error)) from None
        if len(note.replace("\r\n", "\n")) > LONGEST_NOTE:
            raise invalid(item.case["id"], f"A note has at most {LONGEST_NOTE:,} characters.")
        labels.add(self.store, self.run.spec, [item.label(given._replace(note=note.strip() or None), self.rater)])

    def undo(self, score_id: int) -> None:
        """Take back this person's label of an output, if it has one."""
        for given in self._known.all_of(self.run.spec, self._entry(score_id).asked):
            if given.rater == self.rater:
                labels.withdraw(self.store, self.run.spec, given)

    def _entry(self, score_id: int) -> Entry:
        if score_id not in self._numbers:
            raise invalid(f"run {self.run.id}", "Its queue has no such case, or the case's text was pruned.")
        return self._entries[self._numbers[score_id] - 1]

    def _item(self, score_id: int) -> Item:
        entry = self._entry(score_id)
        if (item := review.items_by_id(self.store, [score_id]).get(score_id)) is None:
            raise invalid(entry.case_id, "This case's text is no longer stored.", "Open the queue again.")
        return item.shuffled()

    def _own(self, item: Item) -> OwnLabel | None:
        if (given := self._progress.given[self._entry(item.score_id)].get(self.rater)) is None:
            return None
        item = item.shuffled()
        texts = item.texts()
        answer = texts.get("output") or texts.get("input") or next(iter(texts.values()), "")
        place = item.score_id, self._numbers[item.score_id], item.case["id"], item.step.metric
        return OwnLabel(*place, answer, item.level_of(given.value), given.note, given.created_at)
