"""The outputs of many cases against their references: shared runs of tokens, and the best reference of each."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalstack.stats.intervals import Indices
from evalstack.tasks.lexical.tokens import Tokens

_BLOCK = 30_000  # tokens that are matched together: their arrays stay in the processor's cache


class Comparison:
    """Where the texts of cases stand when each output is followed by its references.

    A pair is a reference with its case's output. Figures are arrays, with an item for each pair or for each case.
    """

    def __init__(self, cases: Sequence[Sequence[str]]) -> None:
        self.texts = [text for case in cases for text in case]
        sizes = np.fromiter(map(len, cases), np.int64)
        self.case_of_text = np.repeat(np.arange(len(cases)), sizes)
        self.outputs = np.cumsum(sizes) - sizes  # for each case, the number of its output among the texts
        self._is_output = np.zeros(len(self.texts), bool)
        self._is_output[self.outputs] = True
        self.wanted = np.flatnonzero(~self._is_output)  # for each pair, its reference
        self.given = self.outputs[self.case_of_text[self.wanted]]  # and its output

    def best(self, *merits: NDArray[Any]) -> Indices:
        """For each case, its first pair with the highest merit. Further merits break ties."""
        ranked = np.lexsort((*(-merit for merit in reversed(merits)), self.given))
        return ranked[self.outputs - np.arange(len(self.outputs))]

    def runs(self, tokens: Tokens, order: int) -> tuple[Indices, Indices]:
        """For each pair, how many runs of `order` tokens its output has, and how many its reference has."""
        runs = np.maximum(tokens.lengths - order + 1, 0)
        return runs[self.given], runs[self.wanted]

    def shared(self, tokens: Tokens, orders: int) -> Indices:
        """By order from 1 and by pair, the runs of tokens that both texts have, each matching once."""
        totals = np.zeros((orders, len(self.texts)), np.int64)
        for order, texts, found in self._matches(tokens, orders):
            totals[order, texts] = np.bincount(found.text, found.times, texts.stop - texts.start)
        return totals[:, self.wanted]

    def clipped(self, tokens: Tokens, orders: int) -> Indices:
        """By order from 1 and by case, the output's runs that match, each at most as often as one reference has it."""
        totals = np.zeros((orders, len(self.texts)), np.int64)
        for order, texts, found in self._matches(tokens, orders):
            firsts = np.flatnonzero(_changes(found.gram))
            most = np.maximum.reduceat(found.times, firsts)
            totals[order, texts] = np.bincount(found.text[firsts], most, texts.stop - texts.start)
        return np.add.reduceat(totals, self.outputs, axis=1)

    def longest_common(self, tokens: Tokens) -> Indices:
        """For each pair, the length of the longest subsequence of tokens that both texts have."""
        from rapidfuzz.distance import LCSseq

        numbers = array("I", tokens.numbers.tobytes())  # RapidFuzz reads this type without a call for each item
        texts = [numbers[start:end] for start, end in pairwise(tokens.bounds.tolist())]
        given, wanted = (map(texts.__getitem__, side.tolist()) for side in (self.given, self.wanted))
        return np.fromiter(map(LCSseq.similarity, given, wanted), np.int64)

    def _matches(self, tokens: Tokens, orders: int) -> Iterator[tuple[int, slice, "_Matches"]]:
        """A block of whole cases at a time, the matches of each order from 0."""
        firsts = self.outputs[_changes(tokens.bounds[self.outputs] // _BLOCK)]
        for start, stop in pairwise([*firsts.tolist(), len(self.texts)]):
            texts, numbers = slice(start, stop), tokens.numbers[tokens.bounds[start] : tokens.bounds[stop]]
            found = _matches(numbers, tokens.lengths[texts], self._is_output[texts])
            for order, matches in zip(range(orders), found, strict=False):
                yield order, texts, matches


@dataclass(frozen=True)
class _Matches:
    """An item for each gram (a run of tokens in one case) and each reference that shares it with the output."""

    gram: Indices  # sorted
    text: Indices
    times: Indices  # the fewer of the output's and the reference's


def _matches(numbers: NDArray[np.int32], lengths: Indices, is_output: NDArray[np.bool_]) -> Iterator[_Matches]:
    """The matches of single tokens, then of two in a row, and so on until there are none.

    Only a run that matched is extended: it gets a number, which with the next token makes the longer run's key.
    """
    text_at, ends = np.repeat(np.arange(len(lengths)), lengths), np.cumsum(lengths)
    places, grams = np.arange(len(numbers)), np.repeat(np.cumsum(is_output), lengths)
    base = int(numbers.max(initial=0)) + 1
    while len(places):
        keys, places = _sorted(grams * base + numbers[places], places, len(numbers))
        texts, is_new_gram = text_at[places], _changes(keys)
        # A group is one gram in one text. A gram's first group is its output's, if the output has it.
        starts = np.flatnonzero(is_new_gram | _changes(texts))
        sizes, is_first, text = np.diff(starts, append=len(keys)), is_new_gram[starts], texts[starts]
        gram, firsts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
        in_output = (sizes[firsts] * is_output[text[firsts]])[gram]
        is_match = ~is_first & (in_output > 0)
        if not len(matches := np.flatnonzero(is_match)):
            return
        yield _Matches(gram[matches], text[matches], np.minimum(sizes[matches], in_output[matches]))
        is_match[matches - 1] = True  # and so the output's group too
        places += 1
        kept = np.flatnonzero(np.repeat(is_match, sizes) & (places < ends[texts]))
        places, grams = places[kept], np.repeat(gram, sizes)[kept]


def _sorted(keys: Indices, places: Indices, size: int) -> tuple[Indices, Indices]:
    """Both by key, and then by place. Where the two fit one integer, sorting those is several times as fast."""
    shift = size.bit_length()
    if int(keys.max()).bit_length() + shift > 63:
        order = np.lexsort((places, keys))
        return keys[order], places[order]
    both = keys << shift | places
    both.sort()
    return both >> shift, both & (1 << shift) - 1


def _changes(values: Indices) -> NDArray[np.bool_]:
    """Which values differ from the one before."""
    changes = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes
