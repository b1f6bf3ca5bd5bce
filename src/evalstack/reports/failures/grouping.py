"""From reasons to kinds: those that a metric knows itself, and groups of like free text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from evalstack.core.cases import excerpt
from evalstack.core.versions import digest
from evalstack.reports.failures.own_kinds import own_kind
from evalstack.reports.failures.saved import SavedKind

if TYPE_CHECKING:
    from evalstack.reports.failures.vectors import Vectorizer

NO_REASON, OTHER, UNASSIGNED = "No reason was given", "Other", "Not assigned"
CATCH_ALLS = frozenset({NO_REASON, OTHER, UNASSIGNED})
SAMPLE = 1000  # distinct reasons that are grouped; the rest are assigned

_SAMPLE_CHARACTERS = 120_000
_READ = 400  # characters of a reason
_NAME = 90
_SAME_KIND = 0.75  # the `likeness` from which a group is a saved kind
_NUMBER = re.compile(r"\d+")


@dataclass
class Group:
    """Reasons that are of one kind."""

    name: str
    description: str = ""
    reasons: list[str] = field(default_factory=list)  # as `gist` gives them, the most typical first


Sorter: TypeAlias = Callable[[list[str], Sequence[SavedKind]], list[Group]]  # of distinct free-text reasons


def gist(reason: str) -> str:
    """The part of a reason that is read."""
    return excerpt(reason, _READ)


def group_reasons(
    reasons: Iterable[str], metric_kind: str, saved: Sequence[SavedKind], sort: Sorter, sample_size: int = SAMPLE
) -> list[Group]:
    """Put each distinct reason in one group. `sort` is called for a sample of the free text, if there is any."""
    counts = Counter(map(gist, reasons))
    renamed = {own_kind(metric_kind, example): kind.name for kind in saved for example in kind.examples}
    pinned = {gist(example): kind.name for kind in saved for example in kind.examples}
    groups = {kind.name: Group(kind.name, kind.description) for kind in saved}
    free = []
    for reason, _ in counts.most_common():
        own = own_kind(metric_kind, reason) if reason else NO_REASON
        if name := pinned.get(reason) or (own and renamed.get(own, own)):
            groups.setdefault(name, Group(name)).reasons.append(reason)
        else:
            free.append(reason)
    for group in _of_free_text(free, counts, saved, sort, sample_size) if free else ():
        groups.setdefault(group.name, Group(group.name, group.description)).reasons += group.reasons
    return [group for group in groups.values() if group.reasons]


def _of_free_text(
    reasons: list[str], counts: Counter[str], saved: Sequence[SavedKind], sort: Sorter, size: int
) -> list[Group]:
    import numpy as np

    from evalstack.reports.failures.vectors import assigned_like

    alike: dict[str, list[str]] = {}  # those that differ only in their numbers are read once
    for reason in sorted(reasons, key=lambda reason: (-counts[reason], digest(reason.encode()))):
        alike.setdefault(_NUMBER.sub("0", reason.casefold()), []).append(reason)
    variants = {same[0]: same for same in alike.values()}
    distinct = list(variants)
    size = int((np.cumsum([len(reason) for reason in distinct[:size]]) <= _SAMPLE_CHARACTERS).sum())
    groups = sort(distinct[:size], saved)
    if rest := distinct[size:]:
        sample = [reason for group in groups for reason in group.reasons]
        numbers = np.repeat(np.arange(len(groups)), [len(group.reasons) for group in groups])
        for reason, number in zip(rest, assigned_like(sample, numbers, rest), strict=True):
            groups[number].reasons.append(reason)
    for group in groups:
        group.reasons += [variant for reason in group.reasons for variant in variants[reason][1:]]
    return groups


def sort_by_words(reasons: list[str], saved: Sequence[SavedKind]) -> list[Group]:
    """Group the reasons by the words that they share, with no model."""
    from evalstack.reports.failures.vectors import by_words

    return sort_by_vectors(by_words, reasons, saved)


def sort_by_vectors(vectorize: "Vectorizer", reasons: list[str], saved: Sequence[SavedKind]) -> list[Group]:
    """Group the reasons. Those in a group that is like a saved kind go to the saved kind that is nearest to each."""
    import numpy as np

    from evalstack.stats.clustering import groups_of, likeness, most_typical_first

    typical = [[*map(gist, kind.examples)] or [f"{kind.name}. {kind.description}"] for kind in saved]
    sizes = np.cumsum([len(reasons), *map(len, typical)])[:-1]
    vectors, *known = np.split(vectorize([*reasons, *(text for texts in typical for text in texts)]), sizes)
    found = groups_of(vectors)
    numbers = found + len(saved)
    if saved:
        centres = np.array([each.mean(axis=0) for each in known])
        nearest = (vectors @ centres.T / np.maximum(np.linalg.norm(centres, axis=1), 1e-12)).argmax(axis=1)
        for members in (found == number for number in range(found.max() + 1)):
            if max(likeness(vectors[members], each) for each in known) >= _SAME_KIND:
                numbers[members] = nearest[members]
    groups = []
    for number in sorted(set(numbers.tolist())):
        rows = np.flatnonzero(numbers == number)
        texts = [reasons[row] for row in rows[most_typical_first(vectors[rows])]]
        groups.append(Group(saved[number].name if number < len(saved) else excerpt(texts[0], _NAME), "", texts))
    return groups
