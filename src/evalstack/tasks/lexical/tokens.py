"""Many texts as one array of token numbers.

Texts are split at white space once, for all metrics. A metric's tokenizer then sees each distinct word once.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import Self, TypeAlias

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from evalstack.stats.intervals import Indices

Tokenizer: TypeAlias = Callable[[str], Sequence[str]]  # of one word; none of its rules may look past white space

_KEPT_BYTES = 80_000_000  # enough that the tokens of a chunk outlast its steps
_BYTES_A_WORD = 64


@dataclass(frozen=True)
class Tokens:
    """The tokens of several texts, end to end. Equal tokens have equal numbers."""

    numbers: NDArray[np.int32]
    lengths: Indices  # of each text
    vocabulary: Sequence[str] = ()  # by number

    @classmethod
    def of(cls, texts: Iterable[Sequence[str]]) -> Self:
        """Number the tokens of texts that are split already."""
        index: dict[str, int] = defaultdict(count().__next__)
        lengths: list[int] = []

        def measured(tokens: Sequence[str]) -> Sequence[str]:
            lengths.append(len(tokens))
            return tokens

        numbers = np.fromiter(map(index.__getitem__, chain.from_iterable(map(measured, texts))), np.int32)
        return cls(numbers, np.array(lengths, np.int64), list(index))

    @classmethod
    def characters(cls, texts: Sequence[str]) -> Self:
        """Each character as a token."""
        numbers = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4")
        return cls(numbers, np.fromiter(map(len, texts), np.int64))

    @cached_property
    def bounds(self) -> Indices:
        """Where each text starts, and where the last one ends."""
        return _bounds(self.lengths)

    def split(self, tokenizer: Tokenizer, but_for: NDArray[np.bool_] | None = None) -> "Tokens":
        """Each token replaced by what the tokenizer makes of it, but for those of the texts that are marked."""
        parts, numbers = map(tokenizer, self.vocabulary), self.numbers
        if but_for is None or not but_for.any():
            table = Tokens.of(parts)
        else:
            table = Tokens.of(chain(parts, zip(self.vocabulary)))
            numbers = numbers + np.repeat(but_for * len(self.vocabulary), self.lengths).astype(np.int32)
        sizes = table.lengths[numbers]
        bounds = _bounds(sizes)
        places = np.repeat(table.bounds[numbers] - bounds[:-1], sizes)
        places += np.arange(bounds[-1])
        return Tokens(table.numbers[places], np.diff(bounds[self.bounds]), table.vocabulary)


def _bounds(lengths: Indices) -> Indices:
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


@dataclass(frozen=True)
class _Kept:
    tokens: Tokens
    size_bytes: int  # with the texts, which its key keeps alive


def tokenized(texts: Iterable[str], tokenizer: Tokenizer | None = None) -> Tokens:
    """The texts split at white space, and then by the tokenizer. Metrics that ask for the same share the work."""
    return _kept(tuple(map(str.rstrip, texts)), tokenizer).tokens


@cached(LRUCache(_KEPT_BYTES, getsizeof=lambda kept: kept.size_bytes), lock=threading.Lock())
def _kept(texts: tuple[str, ...], tokenizer: Tokenizer | None) -> _Kept:
    tokens = _kept(texts, None).tokens.split(tokenizer) if tokenizer else Tokens.of(map(str.split, texts))
    words = len(texts) + len(tokens.vocabulary)
    return _Kept(tokens, sum(map(len, texts)) + tokens.numbers.nbytes + _BYTES_A_WORD * words)
