"""Reasons as vectors: by their words, which needs no model, or by a local model's embeddings."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from evalstack.registry.connection.store import batches
from evalstack.stats.intervals import Floats, Indices

Vectorizer: TypeAlias = Callable[[Sequence[str]], Floats]  # rows of unit length, comparable within one call

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts without spaces are read in pairs of letters
_TERM = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W\d_{_UNSPACED}]+)")
_STEM = 5  # letters
_COMMON = frozenset(
    re.findall(r"\w+", "a an and are as at be but by for i in is it its me my of on or s that the this to was with")
)
_MOST_TERMS = 4000


def _terms(text: str) -> set[str]:
    return {pair or word[:_STEM] for pair, word in _TERM.findall(text.casefold()) if word not in _COMMON}


class Vocabulary:
    """The terms of some texts, weighted by their rarity."""

    def __init__(self, texts: Sequence[str]) -> None:
        counts = Counter(term for text in texts for term in sorted(_terms(text))).most_common(_MOST_TERMS)
        self._columns = {term: column for column, (term, _) in enumerate(counts)}
        # A term that one text alone has joins it to no other, and would only drown those that do.
        self._weights = np.array([math.log(1 + len(texts) / n) * (1 if n > 1 else 0.3) for _, n in counts])

    def vectors(self, texts: Sequence[str]) -> Floats:
        vectors = np.zeros((len(texts), len(self._columns)))
        for row, text in zip(vectors, texts, strict=True):
            columns = [self._columns[term] for term in _terms(text) if term in self._columns]
            row[columns] = self._weights[columns]
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def by_words(texts: Sequence[str]) -> Floats:
    """Vectors of the texts' own vocabulary."""
    return Vocabulary(texts).vectors(texts)


def by_embeddings(name: str, some_texts: Sequence[str]) -> Vectorizer:
    """A local model as a vectorizer. Raises ValueError or Halt where it is not to be had, or cannot read the texts."""
    from evalstack.models.local import encoders
    from evalstack.models.local.readability import unreadable
    from evalstack.models.model import Model

    model = Model(model=name)
    tokenizer = encoders.sentence_tokenizer(model)
    faults = [fault for text in some_texts if (fault := unreadable(tokenizer, text))]
    if 10 * len(faults) > len(some_texts):
        raise ValueError(f"The model {name} cannot read {faults[0]}. Name one that can with --embeddings.")

    def vectorize(texts: Sequence[str]) -> Floats:
        embedded = encoders.sentence_vectors(model, texts)
        return np.array([embedded[text].vectors for text in texts], dtype=float)

    return vectorize


def assigned_like(sample: Sequence[str], groups: Indices, others: Sequence[str]) -> list[int]:
    """The group of each of `others`, by a ridge regression on the sample's words. No model reads them."""
    vocabulary = Vocabulary(sample)
    known = vocabulary.vectors(sample)
    members = np.eye(groups.max() + 1)[groups]
    weights = known.T @ np.linalg.solve(known @ known.T + np.eye(len(known)), members)
    prior = members.mean(axis=0) * 1e-9  # a text with no known word goes to the largest group
    return [int(at) for part in batches(others, 500) for at in (vocabulary.vectors(part) @ weights + prior).argmax(1)]
