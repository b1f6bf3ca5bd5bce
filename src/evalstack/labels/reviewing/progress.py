"""Which outputs of a run's queue have been labelled, and by whom."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from evalstack.labels import review
from evalstack.labels.review import Asked
from evalstack.registry import labels, queues
from evalstack.registry.connection.store import Store
from evalstack.registry.records import ReviewLabel, StoredRun
from evalstack.registry.run_data import runs


class Entry(NamedTuple):
    """One output of a queue, without its text."""

    score_id: int
    case_id: str
    asked: Asked


class GivenLabels:
    """People's labels from reviews. Those of each judge of a spec are read once."""

    def __init__(self, store: Store) -> None:
        self.store, self.last_removal = store, queues.last_removal(store)
        self._by_judge: dict[tuple[str, str, tuple[str, ...]], dict[Asked, list[ReviewLabel]]] = {}

    def of(self, spec: str, asked: Asked) -> dict[str, ReviewLabel]:
        """By rater, the labels that count for one output."""
        return {label.rater: label for label in self.all_of(spec, asked)}

    def all_of(self, spec: str, asked: Asked) -> list[ReviewLabel]:
        """Oldest first. A rater has several if she labelled it again after the judge came to read other fields."""
        if (judge := (spec, asked.metric, asked.other_fields)) not in self._by_judge:
            given = self._by_judge[judge] = defaultdict(list)
            stored = labels.reviewed(self.store, spec, asked.metric)
            for answered, label in review.answered_by(self.store, stored, asked.other_fields):
                given[answered].append(label)
        return self._by_judge[judge].get(asked, [])


@dataclass(frozen=True)
class Progress:
    """A run's queue in its order, with each output's labels by rater."""

    given: dict[Entry, dict[str, ReviewLabel]]

    @classmethod
    def of(cls, run: StoredRun, known: GivenLabels) -> "Progress":
        store = known.store
        entries = _finished_entries(store, run.number, known.last_removal) if run.report else _entries(store, run)
        return cls({entry: known.of(run.spec, entry.asked) for entry in entries})

    @property
    def size(self) -> int:
        return len(self.given)

    @property
    def labelled(self) -> int:
        """How many outputs have a label by anyone."""
        return sum(map(bool, self.given.values()))

    @property
    def by_rater(self) -> dict[str, int]:
        """How many each person has labelled, the most first."""
        return dict(Counter(rater for given in self.given.values() for rater in given).most_common())

    def next_for(self, rater: str, after: Entry | None = None) -> Entry | None:
        """The first output, or the first after this one, that a person has yet to label."""
        entries = list(self.given)
        rest = entries[entries.index(after) + 1 :] if after else entries
        return next((entry for entry in rest if rater not in self.given[entry]), None)


def _entries(store: Store, run: StoredRun) -> list[Entry]:
    return [Entry(item.score_id, item.case["id"], item.asked) for item in review.queue_of(store, run)]


@lru_cache(maxsize=2000)
def _finished_entries(store: Store, number: int, last_removal: int) -> list[Entry]:
    """They are kept until text is pruned or erased, since finding them reads every queued case."""
    return _entries(store, runs.by_number(store, number))
