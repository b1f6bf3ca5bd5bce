"""Which passages cases are written from, and which are near to a text. No model is called for either."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from evalstack.core.versions import digest
from evalstack.datasets.corpus.passages import Passage
from evalstack.tasks.text.words import words

if TYPE_CHECKING:
    from bm25s import BM25

_FEWEST_CHARACTERS = 150
_CODE_OR_MARKUP = re.compile(r"^ *```.*?(?:^ *```|\Z)|^(?:[#|]| {4})[^\n]*|\]\([^()\s]*\)", re.MULTILINE | re.DOTALL)
_NEIGHBOURS = 30
_COMMON_IN = 1000  # passages. A word in more of them says little about which are related, and takes long to look up


def evenly_over_documents(passages: Sequence[Passage], seed: int) -> list[Passage]:
    """Every distinct passage, in an order that takes one from each document in turn, its prose first.

    The order comes from hashes, so a new document moves no other, and their stored replies still serve.
    """

    def rank(text: str) -> bytes:
        return digest(f"{seed}:{text}".encode())

    by_source: dict[str, list[Passage]] = defaultdict(list)
    for passage in {passage.text: passage for passage in reversed(passages)}.values():
        by_source[passage.source].append(passage)
    documents = [
        sorted(by_source[source], key=lambda passage: (not _is_prose(passage.text), rank(passage.text)))
        for source in sorted(by_source, key=rank)
    ]
    turns = sorted((turn, number) for number, own in enumerate(documents) for turn in range(len(own)))
    return [documents[number][turn] for turn, number in turns]


def _is_prose(text: str) -> bool:
    """Whether it has sentences to quote. A heading, a piece of code or some rows of a table make poorer questions."""
    return len(_CODE_OR_MARKUP.sub("", text).strip()) >= max(_FEWEST_CHARACTERS, len(text) / 2)


class PassageIndex:
    """Finds passages by the words that they share with a text (BM25). It is built when first asked."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.passages = passages

    def nearest(self, text: str, count: int) -> list[Passage]:
        """The nearest first. Equally near ones keep their order."""
        return self._nearest(_words(text), count)

    def partners(self, passage: Passage) -> list[Passage]:
        """Related passages that say something else, those under another id first, so that retrieval must find two."""
        own = _words(passage.text)
        near = self._nearest([word for word in own if word not in self._common_words] or own, _NEIGHBOURS)
        others = [other for other in near if other.text not in passage.text and passage.text not in other.text]
        return sorted(others, key=lambda other: other.id == passage.id)

    def _nearest(self, wanted: list[str], count: int) -> list[Passage]:
        import numpy as np

        distances, last = -self._index.get_scores(wanted), min(count, len(self.passages)) - 1
        close = np.flatnonzero(distances <= np.partition(distances, last)[last])  # so that not all have to be sorted
        return [self.passages[number] for number in close[distances[close].argsort(kind="stable")[:count]]]

    @cached_property
    def _common_words(self) -> set[str]:
        """A sample of the passages shows them."""
        step = max(1, len(self.passages) // _COMMON_IN)
        counts = Counter(word for passage in self.passages[::step] for word in set(words(passage.text)))
        return {word for word, count in counts.items() if count * step > _COMMON_IN}

    @cached_property
    def _index(self) -> "BM25":
        from bm25s import BM25

        index = BM25()
        index.index([_words(f"{passage.title} {passage.text}") for passage in self.passages], show_progress=False)
        return index


def _words(text: str) -> list[str]:
    """Interned, so that a large corpus holds each word once. The index needs at least one."""
    return [sys.intern(word) for word in words(text)] or ["-"]
